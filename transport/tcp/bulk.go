package tcp

import (
	"errors"
	"io"
	"slices"
	"sync"

	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/transport"
	"tutti/transport/fifo"
)

// event is a frame that was sent or has arrived, or the end of a socket.
type event struct {
	transport.Frame
	hasArrived bool
	failure    error
}

// bulk is the sockets that goroutines read and write.
type bulk struct {
	streams     []transport.Stream
	descriptors []int
	end         transport.End
	// Writers take frames from queue. Closing stop ends them all, and the readers with their sockets.
	queue   chan transport.Frame
	events  chan event
	stop    chan struct{}
	workers sync.WaitGroup

	// The link's own: the latest event, the frames not yet reported as sent, and the sockets that have ended.
	event         event
	unsent, ended int
	// failure is set once nothing more can arrive.
	failure error
}

// startBulk takes over the streams that are not nil.
func startBulk(streams []transport.Stream, end transport.End) *bulk {
	slots := end.Slots.Lanes * fifo.SimpleDepth
	b := &bulk{
		streams: slices.DeleteFunc(streams, func(s transport.Stream) bool { return s == nil }), end: end,
		queue: make(chan transport.Frame, slots), events: make(chan event, 2*slots), stop: make(chan struct{}),
	}
	for _, stream := range b.streams {
		b.descriptors = append(b.descriptors, descriptorOf(stream))
		for _, work := range []func(transport.Stream) error{b.read, b.write} {
			b.workers.Go(func() {
				if err := fault.Guard(func() error { return work(stream) }); err != nil {
					b.report(event{failure: ending(err)})
				}
			})
		}
	}
	return b
}

func (b *bulk) report(e event) {
	select {
	case b.events <- e:
		b.end.Wake()
	case <-b.stop:
	}
}

func (b *bulk) read(stream transport.Stream) error {
	for f, slots := new(transport.Frame), b.end.Slots; ; {
		if _, err := io.ReadFull(stream, frameBytes(f)); err != nil {
			return err
		}
		if err := slots.Check(f); err != nil {
			return err
		}
		if _, err := io.ReadFull(stream, slotBytes(slots, slots.Incoming(f), f)); err != nil {
			return err
		}
		b.report(event{Frame: *f, hasArrived: true})
	}
}

func (b *bulk) write(stream transport.Stream) error {
	raw, err := stream.SyscallConn()
	if err != nil {
		return err
	}
	f, slots := new(transport.Frame), b.end.Slots
	var unwritten parcel
	writeSome := func(fd uintptr) bool {
		for !unwritten.isDone() && unwritten.write(int(fd)) {
		}
		return unwritten.isDone()
	}
	for {
		select {
		case *f = <-b.queue:
		case <-b.stop:
			return nil
		}
		unwritten = parcel{frameBytes(f), slotBytes(slots, slots.Outgoing(f), f)}
		if err := raw.Write(writeSome); err != nil {
			return err
		}
		b.report(event{Frame: *f})
	}
}

func (b *bulk) send(f *transport.Frame) bool {
	select {
	case b.queue <- *f:
		b.unsent++
		return true
	default:
		return false
	}
}

func (b *bulk) progress(sink transport.Sink) (hasMoved bool) {
	for ; len(b.events) > 0; hasMoved = true {
		switch b.event = <-b.events; {
		case b.event.hasArrived:
			sink.Arrived(&b.event.Frame)
		case b.event.failure == nil:
			b.unsent--
			sink.Sent(&b.event.Frame)
		default:
			if b.ended++; b.ended == len(b.streams) || !errors.Is(b.event.failure, io.EOF) {
				b.failure = b.event.failure
			}
		}
	}
	return hasMoved
}

func (b *bulk) isDrained() bool {
	return b.unsent == 0 && !slices.ContainsFunc(b.descriptors, func(fd int) bool { return !isAcknowledged(fd) })
}

func (b *bulk) close() {
	close(b.stop)
	for _, stream := range b.streams {
		inherit.Close(stream)
	}
	b.workers.Wait()
}
