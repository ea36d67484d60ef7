package switchboard

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/inherit"
)

// Stream is a connection whose descriptor may also be used directly. It is closed by inherit.Close.
type Stream interface {
	net.Conn
	SyscallConn() (syscall.RawConn, error)
}

// socket is a stream whose writes raise no SIGPIPE, which the host program may have left fatal.
type socket struct{ Stream }

func (s socket) Write(data []byte) (int, error) { return s.send(data, nil) }

// send writes all of data, with the control message on its first byte.
func (s socket) send(data, control []byte) (sent int, err error) {
	raw, err := s.SyscallConn()
	if err != nil {
		return 0, err
	}
	var failure error
	err = raw.Write(func(fd uintptr) bool {
		for sent < len(data) && failure == nil {
			switch n, err := unix.SendmsgN(int(fd), data[sent:], control, nil, unix.MSG_NOSIGNAL); {
			case err == nil:
				sent, control = sent+n, nil
			case errors.Is(err, unix.EAGAIN):
				return false
			case !errors.Is(err, unix.EINTR):
				failure = err
			}
		}
		return true
	})
	return sent, errors.Join(err, failure)
}

// SilenceLimit is how long a connection outlasts the last sign of life from the other machine.
const SilenceLimit = 20 * time.Second

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: SilenceLimit / 2, Interval: SilenceLimit / 10, Count: 5}

// Conn carries frames, and reads nothing ahead. One goroutine may read while another writes.
type Conn struct {
	socket socket
	secure *tls.Conn // nil without TLS
}

// NewConn takes over a TCP or Unix connection.
func NewConn(accepted net.Conn) *Conn {
	c := &Conn{socket: socket{accepted.(Stream)}}
	inherit.Deny(c.socket)
	if tcp, isTCP := accepted.(*net.TCPConn); isTCP {
		_ = tcp.SetKeepAliveConfig(keepAlive)
		c.limitUnacknowledged(SilenceLimit)
	}
	return c
}

// limitUnacknowledged covers the time when data is in flight, in which TCP sends no keep-alive.
func (c *Conn) limitUnacknowledged(limit time.Duration) {
	if raw, err := c.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
		})
	}
}

// IsLocal reports whether the connection is a Unix socket, and so can carry descriptors.
func (c *Conn) IsLocal() bool {
	_, isUnix := c.socket.Stream.(*net.UnixConn)
	return isUnix
}

// Close ends the connection, and any read or write on it.
func (c *Conn) Close() { inherit.Close(c.socket) }

func (c *Conn) wire() io.ReadWriter {
	if c.secure != nil {
		return c.secure
	}
	return c.socket
}

// Frame is one message.
type Frame struct {
	// Kind is the caller's to define.
	Kind byte
	Body []byte
	// File is nil unless the connection is local.
	File *os.File
}

// headerBytes is the size of what precedes a frame's body: its kind and its length.
const headerBytes = 5

// Write sends a frame. The caller still closes its file.
func (c *Conn) Write(f Frame) (err error) {
	data := append(make([]byte, 0, headerBytes+len(f.Body)), f.Kind)
	data = append(binary.BigEndian.AppendUint32(data, uint32(len(f.Body))), f.Body...)
	if f.File != nil {
		_, err = c.socket.send(data, unix.UnixRights(int(f.File.Fd())))
	} else {
		_, err = c.wire().Write(data)
	}
	return err
}

// Errors of Read that do not mean that the other end has gone.
var (
	ErrNoDescriptor = errors.New("a descriptor from another rank was lost: this process has too many open files")
	ErrMalformed    = errors.New("a message is malformed")
)

// Read returns the next frame, whose body may have up to limit bytes. The caller closes its file.
func (c *Conn) Read(limit int) (f Frame, err error) {
	defer func() {
		if err != nil {
			_ = f.File.Close()
			f = Frame{}
		}
	}()
	var header [headerBytes]byte
	got := 0
	if local, isLocal := c.socket.Stream.(*net.UnixConn); isLocal {
		if got, f.File, err = readWithFile(local, header[:]); err != nil {
			return f, err
		}
	}
	if _, err := io.ReadFull(c.wire(), header[got:]); err != nil {
		return f, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > int64(limit) {
		return f, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrMalformed, size, limit)
	}
	// Past this, memory is taken as the bytes come, and not on the header's word.
	const trusted = 4 << 20
	body := bytes.NewBuffer(make([]byte, 0, min(size, trusted)+bytes.MinRead))
	_, err = io.CopyN(body, c.wire(), size)
	f.Kind, f.Body = header[0], body.Bytes()
	return f, err
}

func readWithFile(from *net.UnixConn, into []byte) (int, *os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	got, controlBytes, flags, _, err := from.ReadMsgUnix(into, control)
	if err != nil {
		return 0, nil, err
	}
	var file *os.File
	if messages, _ := unix.ParseSocketControlMessage(control[:controlBytes]); len(messages) > 0 {
		fds, _ := unix.ParseUnixRights(&messages[0])
		for _, fd := range fds {
			_ = file.Close()
			file = os.NewFile(uintptr(fd), "a peer's memory")
		}
	}
	if flags&unix.MSG_CTRUNC != 0 {
		err = ErrNoDescriptor
	}
	return got, file, err
}

// MaxValueBytes bounds the JSON of a request, of a reply, and of what Receive takes.
const MaxValueBytes = 16 << 10

// Send sends a small value as JSON.
func (c *Conn) Send(value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.Write(Frame{Body: body})
}

// Receive reads what Send sent.
func (c *Conn) Receive(value any) error {
	f, err := c.Read(MaxValueBytes)
	if err != nil {
		return err
	}
	_ = f.File.Close()
	if err := json.Unmarshal(f.Body, value); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}

// StopReading ends any read, now or later. Writing goes on.
func (c *Conn) StopReading() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }
