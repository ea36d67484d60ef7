package verbs

import (
	"slices"

	"tutti/core/fault"
	"tutti/transport"
	"tutti/transport/verbs/ibv"
)

// flush makes messages visible to the GPU. A completion is written to host memory, and so may overtake its message
// on PCIe. But a read pushes all earlier writes ahead of it, so the card reads from the slots through a queue pair
// that is connected to itself. One read serves all messages that landed before it.
type flush struct {
	// qp is nil if the link needs no flush.
	qp     *ibv.QP
	landed []transport.Frame
	// covered is how many of those the read in flight serves.
	covered int
}

func (l *link) holdForFlush(f *transport.Frame) {
	if len(l.flush.landed) == cap(l.flush.landed) {
		l.fail(fault.Remote.Errorf("the peer sent more messages than there are slots"))
		return
	}
	l.flush.landed = append(l.flush.landed, *f)
}

func (l *link) startFlush() {
	f := &l.flush
	if f.covered > 0 || len(f.landed) == 0 {
		return
	}
	into := l.frames.piece(&l.frames.all[len(l.frames.all)-1])
	into.Length = 1
	from := ibv.Remote{RemoteAddr: uint64(l.slots.Address) + uint64(l.slots.Incoming(&f.landed[len(f.landed)-1])), RKey: l.region.RKey}
	err := f.qp.Read(work{kind: flushing}.id(), into, from)
	if l.fail(err); err == nil {
		f.covered = len(f.landed)
	}
}

func (l *link) endFlush(hasSucceeded bool, sink transport.Sink) {
	f := &l.flush
	for i := 0; hasSucceeded && i < f.covered; i++ {
		sink.Arrived(&f.landed[i])
	}
	f.landed, f.covered = slices.Delete(f.landed, 0, f.covered), 0
}
