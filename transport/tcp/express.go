package tcp

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"tutti/core/inherit"
	"tutti/transport"
)

// stagingBytes lets one read take a frame with a small message. Of a longer one, only so much is copied twice.
const stagingBytes = 8 << 10

// express is a socket that the caller's thread reads and writes.
type express struct {
	socket inherit.Socket
	fd     int
	slots  transport.Slots
	// failure is set once nothing more can arrive.
	failure error

	// unwritten is what is left of the last frame in sent, which lists those not yet reported.
	sent      []transport.Frame
	outgoing  transport.Frame
	unwritten parcel

	// unread is what is left of the incoming frame or, once hasFrame is set, of its message.
	incoming transport.Frame
	hasFrame bool
	unread   []byte
	staging  [stagingBytes]byte
}

// newExpress takes over a stream.
func newExpress(stream transport.Stream, slots transport.Slots) (_ *express, err error) {
	e := &express{socket: stream, fd: descriptorOf(stream), slots: slots, sent: make([]transport.Frame, 0, slots.Bytes()/slots.SlotBytes)}
	e.unread = frameBytes(&e.incoming)
	if _, isPlain := stream.(*net.TCPConn); !isPlain {
		return e, nil
	}
	// Go's poller would wake a thread for each frame. It does not watch a copy that is set to block.
	defer inherit.Close(stream)
	if e.fd, err = unix.FcntlInt(uintptr(e.fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("copying a socket's descriptor: %w", err)
	}
	_ = unix.SetNonblock(e.fd, false)
	e.socket = os.NewFile(uintptr(e.fd), "socket")
	inherit.Deny(e.socket)
	return e, nil
}

func (e *express) send(f *transport.Frame) bool {
	if !e.unwritten.isDone() {
		return false
	}
	e.outgoing = *f
	e.unwritten = parcel{frameBytes(&e.outgoing), slotBytes(e.slots, e.slots.Outgoing(f), f)}
	e.write()
	return true
}

func (e *express) write() bool {
	hasMoved := e.unwritten.write(e.fd)
	if e.unwritten.isDone() && e.outgoing.HasMessage != 0 {
		e.sent = append(e.sent, e.outgoing)
	}
	return hasMoved
}

func (e *express) progress(sink transport.Sink) (hasMoved bool) {
	hasMoved = !e.unwritten.isDone() && e.write()
	for i := range e.sent {
		sink.Sent(&e.sent[i])
	}
	hasMoved, e.sent = hasMoved || len(e.sent) > 0, e.sent[:0]
	if e.failure != nil {
		return hasMoved
	}
	buffers := parcel{e.unread, e.staging[:]}
	bytes, err := buffers.read(e.fd)
	if e.unread, e.failure = buffers[0], err; bytes > 0 {
		e.failure = e.parse(e.staging[:stagingBytes-len(buffers[1])], sink)
	}
	return hasMoved || bytes > 0
}

// parse reports what is complete, and deals out the bytes that were read beyond it.
func (e *express) parse(staged []byte, sink transport.Sink) error {
	for len(e.unread) == 0 {
		if e.hasFrame = !e.hasFrame; !e.hasFrame {
			sink.Arrived(&e.incoming)
			e.unread = frameBytes(&e.incoming)
		} else if err := e.slots.Check(&e.incoming); err != nil {
			return err
		} else {
			e.unread = slotBytes(e.slots, e.slots.Incoming(&e.incoming), &e.incoming)
		}
		copied := copy(e.unread, staged)
		e.unread, staged = e.unread[copied:], staged[copied:]
	}
	return nil
}

func (e *express) isDrained() bool { return e.unwritten.isDone() && isAcknowledged(e.fd) }
