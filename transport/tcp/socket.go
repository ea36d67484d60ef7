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

// socket is read and written by one thread, which never blocks on it.
type socket struct {
	stream inherit.Socket
	fd     int
	slots  transport.Slots
	// lender, if not nil, sends long messages without copying them.
	lender *lender
	// failure is set once nothing more can arrive.
	failure error

	// unwritten is what is left of the outgoing frame. sent lists those written and not yet reported.
	sent      []transport.Frame
	outgoing  transport.Frame
	unwritten parcel

	// unread is what is left of the incoming frame or, once hasFrame is set, of its message.
	incoming transport.Frame
	hasFrame bool
	unread   []byte
	staging  [stagingBytes]byte
}

// newSocket takes over a stream.
func newSocket(stream transport.Stream, slots transport.Slots) (_ *socket, err error) {
	s := &socket{stream: stream, fd: descriptorOf(stream), slots: slots, sent: make([]transport.Frame, 0, slots.Bytes()/slots.SlotBytes)}
	s.unread = frameBytes(&s.incoming)
	if _, isPlain := stream.(*net.TCPConn); !isPlain {
		return s, nil
	}
	// Go's poller would wake a thread for each frame. It does not watch a copy that blocks when it is adopted.
	defer inherit.Close(stream)
	if s.fd, err = unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("copying a socket's descriptor: %w", err)
	}
	_ = unix.SetNonblock(s.fd, false)
	s.stream = os.NewFile(uintptr(s.fd), "socket")
	inherit.Deny(s.stream)
	return s, unix.SetNonblock(s.fd, true)
}

// descriptorOf returns -1 for a stream that is closed.
func descriptorOf(stream transport.Stream) int {
	descriptor := -1
	if raw, err := stream.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { descriptor = int(fd) })
	}
	return descriptor
}

func (s *socket) isFree() bool { return s.unwritten.isDone() }

// send needs a free socket.
func (s *socket) send(f *transport.Frame) {
	s.outgoing = *f
	s.unwritten = parcel{frameBytes(&s.outgoing), slotBytes(s.slots, s.slots.Outgoing(f), f)}
	if s.lender != nil && int(f.Bytes) >= leastLentBytes {
		s.lender.lend(&s.unwritten, s.fd)
	}
	s.write()
}

func (s *socket) write() bool {
	hasMoved := s.isFree() || s.unwritten.write(s.fd)
	if s.isFree() && s.outgoing.HasMessage != 0 {
		s.sent = append(s.sent, s.outgoing)
	}
	return hasMoved
}

func (s *socket) flush(sink transport.Sink) (hasMoved bool) {
	hasMoved = !s.isFree() && s.write()
	for i := range s.sent {
		sink.Sent(&s.sent[i])
	}
	hasMoved, s.sent = hasMoved || len(s.sent) > 0, s.sent[:0]
	return hasMoved
}

func (s *socket) read(sink transport.Sink) (hasMoved bool) {
	if s.failure != nil {
		return false
	}
	buffers := parcel{s.unread, s.staging[:]}
	bytes, err := buffers.read(s.fd)
	if s.unread, s.failure = buffers[0], err; bytes > 0 {
		s.failure = s.parse(s.staging[:stagingBytes-len(buffers[1])], sink)
	}
	return bytes > 0
}

// parse reports what is complete, and deals out the bytes that were read beyond it.
func (s *socket) parse(staged []byte, sink transport.Sink) error {
	for len(s.unread) == 0 {
		if s.hasFrame = !s.hasFrame; !s.hasFrame {
			sink.Arrived(&s.incoming)
			s.unread = frameBytes(&s.incoming)
		} else if err := s.slots.Check(&s.incoming); err != nil {
			return err
		} else {
			s.unread = slotBytes(s.slots, s.slots.Incoming(&s.incoming), &s.incoming)
		}
		copied := copy(s.unread, staged)
		s.unread, staged = s.unread[copied:], staged[copied:]
	}
	return nil
}
