package verbs

import (
	"tutti/core/fault"
	"tutti/transport"
	"tutti/transport/verbs/ibv"
)

const (
	// minPartBytes keeps the parts of a split message at about a packet or more.
	minPartBytes = 4096
	// partAlignment keeps two parts out of one cache line, and out of one line of LL128.
	partAlignment = 128
)

// queue is a queue pair with its frames: depth places for those that it receives, then a ring of those that it sends.
type queue struct {
	*ibv.QP
	index, depth      int
	frames            []transport.Frame
	posted, completed int
}

type kind uint8

const (
	sending kind = iota
	receiving
	flushing
)

var kindNames = [...]string{"send", "receive", "flush"}

// work is what a completion is for.
type work struct {
	kind kind
	// place is among the queue's frames, and parts is how many a message that is sent has.
	queue, place, parts int
}

func (w work) id() uint64 { return uint64(int(w.kind) | w.queue<<8 | w.parts<<16 | w.place<<24) }

func workOf(id uint64) work {
	return work{kind: kind(id), queue: int(uint8(id >> 8)), parts: int(uint8(id >> 16)), place: int(id >> 24)}
}

// Send gives each part of a message to the next queue in turn, with a copy of the frame.
func (l *link) Send(f *transport.Frame) bool {
	if l.failure != nil {
		return false
	}
	if l.control != nil && f.HasMessage == 0 {
		return l.control.hasRoom() && l.post(l.control, f, 0, 1)
	}
	parts := 1
	if l.splits {
		parts = max(1, min(len(l.data), int(f.Bytes)/minPartBytes))
	}
	for part := range parts {
		if !l.data[(l.turn+part)%len(l.data)].hasRoom() {
			return false
		}
	}
	if parts > 1 {
		// The peer may free a slot before all the parts of its last message have completed here.
		left := l.partsAt(l.slots.Outgoing(f))
		if *left > 0 {
			return false
		}
		*left = uint8(parts)
	}
	for part := range parts {
		if !l.post(l.data[l.turn], f, part, parts) {
			return false
		}
		l.turn = (l.turn + 1) % len(l.data)
	}
	return true
}

func (q *queue) hasRoom() bool { return q.posted-q.completed < q.depth }

func startOfPart(bytes uint32, part, parts int) int {
	if part == parts {
		return int(bytes)
	}
	return (int(bytes) * part / parts) &^ (partAlignment - 1)
}

func (l *link) post(q *queue, f *transport.Frame, part, parts int) bool {
	w := work{kind: sending, queue: q.index, place: q.depth + q.posted%q.depth, parts: parts}
	q.frames[w.place] = *f
	start, end := startOfPart(f.Bytes, part, parts), startOfPart(f.Bytes, part+1, parts)
	data := ibv.SGE{Addr: l.slots.Address + uintptr(l.slots.Outgoing(f)+start), Length: uint32(end - start), LKey: l.region.LKey}
	to := l.peerSlots
	to.RemoteAddr += uint64(l.slots.Incoming(f) + start)
	l.fail(q.Send(w.id(), data, to, l.frames.piece(&q.frames[w.place]), uint32(parts)))
	q.posted++
	l.posted++
	return l.failure == nil
}

func (l *link) endSend(w work, sink transport.Sink) {
	q := l.queues[w.queue]
	q.completed++
	l.completed++
	if f := &q.frames[w.place]; f.HasMessage == 1 && l.isWhole(l.slots.Outgoing(f), w.parts) {
		sink.Sent(f)
	}
}

// expect gives a place to the queue pair for a frame to come.
func (l *link) expect(q *queue, place int) error {
	return q.Receive(work{kind: receiving, queue: q.index, place: place}.id(), l.frames.piece(&q.frames[place]))
}

func (l *link) receive(w work, c *ibv.WC, sink transport.Sink) {
	q := l.queues[w.queue]
	err := l.take(&q.frames[w.place], int(c.ByteLen), int(c.ImmData), sink)
	if err == nil {
		err = l.expect(q, w.place)
	}
	l.fail(err)
}

// take acts on a frame that has come in so many bytes, with one of the parts of its message.
func (l *link) take(f *transport.Frame, bytes, parts int, sink transport.Sink) error {
	if err := l.slots.Check(f); err != nil {
		return fault.Remote.Errorf("%v", err)
	}
	if bytes != transport.FrameBytes || parts < 1 || parts > len(l.data) {
		return fault.Remote.Errorf("the peer sent a frame of %d bytes in %d parts", bytes, parts)
	}
	l.received++
	switch {
	case !l.isWhole(l.slots.Incoming(f), parts):
	case l.flush.qp != nil && f.Bytes > 0:
		l.holdForFlush(f)
	default:
		sink.Arrived(f)
	}
	return nil
}
