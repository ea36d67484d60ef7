package tcp

import (
	"errors"
	"io"
	"slices"

	"tutti/core/inherit"
	"tutti/transport"
)

type link struct {
	expressBytes int
	// sockets holds the express one, and then those of bulk.
	sockets []*socket
	express *socket
	bulk    []*bulk
	// turn is the socket that takes the next long message if none has less to send.
	turn int

	// The carriers report in events until stop is closed.
	events chan event
	stop   chan struct{}
	wake   func()
	// event is the latest one. ended counts the bulk sockets that have, and failure is the first but an EOF.
	event   event
	ended   int
	failure error
}

func (l *link) Send(f *transport.Frame) bool {
	if b := l.choose(f); b != nil {
		select {
		case b.queue <- *f:
			b.unsent++
			b.carrier.bell.Ring()
			return true
		default:
			return false
		}
	}
	if !l.express.isFree() {
		return false
	}
	l.express.send(f)
	return true
}

// choose returns nil for the express socket.
func (l *link) choose(f *transport.Frame) (best *bulk) {
	if int(f.Bytes) <= l.expressBytes {
		return nil
	}
	if l.turn = (l.turn + 1) % len(l.sockets); l.turn == len(l.bulk) && l.express.isFree() {
		return nil
	}
	for i := range l.bulk {
		if b := l.bulk[(l.turn+i)%len(l.bulk)]; best == nil || b.unsent+1 < best.unsent {
			best = b
		}
	}
	return best
}

func (l *link) Progress(sink transport.Sink) (hasMoved bool, err error) {
	for ; len(l.events) > 0; hasMoved = true {
		switch l.event = <-l.events; {
		case l.event.hasArrived:
			sink.Arrived(&l.event.Frame)
		case l.event.failure == nil:
			l.event.from.unsent--
			sink.Sent(&l.event.Frame)
		case errors.Is(l.event.failure, io.EOF):
			l.ended++
		case l.failure == nil:
			l.failure = l.event.failure
		}
	}
	hasMoved = l.express.flush(sink) || hasMoved
	hasMoved = l.express.read(sink) || hasMoved
	if l.failure == nil && (l.ended == len(l.bulk) || !errors.Is(l.express.failure, io.EOF)) {
		return hasMoved, l.express.failure
	}
	return hasMoved, l.failure
}

func (l *link) IsDrained() bool {
	return l.express.isFree() && !slices.ContainsFunc(l.bulk, func(b *bulk) bool { return b.unsent > 0 }) &&
		!slices.ContainsFunc(l.sockets, func(s *socket) bool { return !isAcknowledged(s.fd) })
}

func (l *link) Descriptor() int { return l.express.fd }

func (l *link) Close() {
	close(l.stop)
	for _, b := range l.bulk {
		b.carrier.remove(b)
	}
	for _, s := range l.sockets {
		if s != nil {
			inherit.Close(s.stream)
		}
	}
}
