package proxy

import (
	"testing"

	"tutti/core/status"
	"tutti/device/host"
	"tutti/transport"
	"tutti/transport/fifo"
)

// echo is a way whose frames come back.
type echo struct {
	transport.Link
	frame  transport.Frame
	isFull bool
}

func (e *echo) Send(f *transport.Frame) bool {
	e.frame, e.isFull = *f, true
	return true
}

func (e *echo) Progress(sink transport.Sink) (hasMoved bool, err error) {
	if hasMoved, e.isFull = e.isFull, false; hasMoved {
		sink.Sent(&e.frame)
		sink.Arrived(&e.frame)
	}
	return hasMoved, nil
}

func TestMessageAllocatesNothing(t *testing.T) {
	pinned, err := host.Memory{}.Pin(fifo.Remote{Lanes: 1}.HeadersBytes())
	if err != nil {
		t.Fatal(err)
	}
	defer pinned.Unmap()
	l := &link{Lanes: 1, ways: []*way{{Link: new(echo)}}}
	l.attach(&memory{pinned: pinned})
	l.record.Store(new(status.Record))
	p, n, number := &Proxy{connected: []*link{l}, ways: l.ways}, &l.lanes[0], uint32(0)
	allocations := testing.AllocsPerRun(100, func() {
		flag := uint64(number+1) << 32
		n.outbox.Ready[fifo.RemoteClass][number%fifo.SimpleDepth].Flag.Store(flag)
		if !p.Poll() || n.inbox.Ready[fifo.RemoteClass][number%fifo.SimpleDepth].Flag.Load() != flag {
			t.Fatalf("message %d has not come back", number)
		}
		number++
		n.outbox.Consumed[fifo.RemoteClass].Store(uint64(number))
	})
	if allocations > 0 {
		t.Errorf("a message takes %v allocations", allocations)
	}
}
