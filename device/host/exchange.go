package host

import (
	"tutti/device"
	"tutti/transport/fifo"
)

// queue is the transfers of one peer and direction that a batch has left.
type queue struct {
	transfers []*device.Transfer
	// done counts the finished transfers, and position the moved bytes of the next.
	done     int
	position uint64
	// pending is the message of the next slice, once it has been taken.
	pending message
	stall   stall
}

// exchange moves a slice of whichever queues are ready until all are done, so none holds up another.
func (e *executor) exchange(transfers []device.Transfer) bool {
	queues := e.queues[:2*len(e.links)]
	for i := range queues {
		queues[i] = queue{transfers: queues[i].transfers[:0]}
	}
	for i := range transfers {
		q := &queues[transfers[i].Queue()]
		q.transfers = append(q.transfers, &transfers[i])
	}
	for polls, isStalled := 0, false; ; {
		isDone, hasMoved := true, false
		for i := range queues {
			q := &queues[i]
			if q.done == len(q.transfers) {
				continue
			}
			isDone = false
			if q.advance(&e.links[i/2], i%2) {
				hasMoved, q.stall = true, stall{}
			} else if isStalled && !e.persist(&q.stall, &e.links[i/2]) {
				return false
			}
		}
		if isDone {
			return true
		}
		if polls++; hasMoved {
			polls = 0
		}
		isStalled = backOff(polls)
	}
}

// advance moves the next slice if its slot is ready.
func (q *queue) advance(l *link, direction int) bool {
	t := q.transfers[q.done]
	if q.pending.pipe == nil {
		number, notes := &l.receives, &l.receiveNotes
		if t.IsSend {
			number, notes = &l.sends, &l.outbox.Sends
		}
		if q.position == 0 {
			*number++
			notes[*number%fifo.NoteDepth].Store(*number, t.Signature())
		}
		q.pending = l.exchange[direction].take(t.Signature().Hash(), *number)
	}
	if !q.pending.isReady() {
		return false
	}
	bytes := int(min(t.Bytes-q.position, uint64(t.SliceBytes)))
	if buffer := bytesAt(t.Buffer+uintptr(q.position), bytes); t.IsSend {
		copy(q.pending.slot(bytes), buffer)
	} else {
		copy(buffer, q.pending.slot(bytes))
	}
	q.pending.signal()
	q.pending = message{}
	if q.position += uint64(bytes); q.position == t.Bytes {
		q.done, q.position = q.done+1, 0
	}
	return true
}
