package host

import (
	"tutti/device"
	"tutti/transport/fifo"
)

// queue is the transfers of one peer and direction that a batch has left.
type queue struct {
	link      *link
	transfers []device.Transfer
	// done counts the finished transfers, and position the moved bytes of the next.
	done     int
	position uint64
	// pending is the message of the next slice, once it has been taken.
	pending message
	stall   stall
}

// exchange moves a slice of whichever queues are ready until all are done, so none holds up another.
func (e *executor) exchange(transfers []device.Transfer) bool {
	e.queues = e.queues[:0]
	for len(transfers) > 0 {
		length := device.FirstQueue(transfers)
		e.queues, transfers = append(e.queues, queue{link: e.links[transfers[0].Seat], transfers: transfers[:length], stall: stall{isTransfer: true}}), transfers[length:]
	}
	var pace pacer
	for isStalled := false; ; isStalled = e.pause(&pace) {
		isDone := true
		for i := range e.queues {
			q := &e.queues[i]
			if q.done == len(q.transfers) {
				continue
			}
			if e.advance(q) {
				pace, q.stall = pacer{}, stall{isTransfer: true}
			} else if isStalled && !e.persist(&q.stall, q.link) {
				return false
			}
			isDone = isDone && q.done == len(q.transfers)
		}
		if isDone {
			return true
		}
	}
}

// advance moves the next slice if its slot is ready.
func (e *executor) advance(q *queue) bool {
	t := &q.transfers[q.done]
	if l := q.link; q.pending.pipe == nil {
		number, notes := &l.receives, l.receiveNotes
		if t.IsSend {
			number, notes = &l.sends, &l.outbox.Sends
		}
		if q.position == 0 {
			*number++
			notes.At(*number).Store(*number, t.Signature())
		}
		q.pending = l.exchange[t.Queue()%2].take(t.Signature().Hash(), *number)
	}
	if !q.pending.isReady() {
		return false
	}
	bytes := int(min(t.Bytes-q.position, uint64(t.SliceBytes)))
	if buffer := bytesAt(t.Buffer+uintptr(q.position), bytes); t.IsSend {
		q.pending.fill(buffer)
	} else {
		copy(buffer, q.pending.slot(bytes))
	}
	e.signal(q.pending, fifo.MakeLabel(bytes, fifo.Simple, 0, 0, 0))
	q.pending = message{}
	if q.position += uint64(bytes); q.position == t.Bytes {
		q.done, q.position = q.done+1, 0
	}
	return true
}
