package bootstrap

import (
	"crypto/hmac"
	"crypto/rand"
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

const (
	network = "unixpacket"
	// maxPacketBytes is below the default size of a socket's buffer.
	maxPacketBytes = 192 << 10
	handshakeLimit = 30 * time.Second
)

// conn carries JSON packets, each with at most one descriptor.
type conn struct {
	*net.UnixConn
	peer hello
}

// hello is the first packet in each direction.
type hello struct {
	Rank, Ranks, Process int
	Nonce                string
}

func (c *conn) close() { inherit.Close(c.UnixConn) }

func (c *conn) send(packet any, file *os.File) error {
	data, err := json.Marshal(packet)
	if err != nil {
		return err
	}
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	return c.control(syscall.RawConn.Write, func(fd int) error {
		return unix.Sendmsg(fd, data, rights, nil, unix.MSG_NOSIGNAL)
	})
}

// control makes a system call when the socket is ready for it.
func (c *conn) control(when func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = when(raw, func(fd uintptr) bool {
		result = call(int(fd))
		return !errors.Is(result, unix.EAGAIN)
	})
	if err != nil {
		return err
	}
	return result
}

var errNoDescriptor = errors.New("a descriptor from another rank was lost: this process has too many open files")

func (c *conn) receive(packet any) (*os.File, error) {
	// A peer that closed with unread packets resets the connection once; what it sent follows.
	size := 0
	err := c.control(syscall.RawConn.Read, func(fd int) (err error) {
		for err = unix.ECONNRESET; errors.Is(err, unix.ECONNRESET); {
			size, _, err = unix.Recvfrom(fd, nil, unix.MSG_PEEK|unix.MSG_TRUNC)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if size == 0 || size > maxPacketBytes {
		return nil, io.EOF
	}
	data, control := make([]byte, size), make([]byte, unix.CmsgSpace(4))
	var controlBytes, flags int
	for err = unix.ECONNRESET; errors.Is(err, unix.ECONNRESET); {
		_, controlBytes, flags, _, err = c.ReadMsgUnix(data, control)
	}
	if err != nil {
		return nil, err
	}
	if flags&unix.MSG_CTRUNC != 0 {
		return nil, errNoDescriptor
	}
	var file *os.File
	if messages, _ := unix.ParseSocketControlMessage(control[:controlBytes]); len(messages) > 0 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) > 0 {
			file = os.NewFile(uintptr(fds[0]), "a peer's memory")
		}
	}
	if err := json.Unmarshal(data, packet); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// handshake tells the other end who we are, and proves it without sending the secret.
func (c *conn) handshake(id *ID, me hello) error {
	me.Nonce = rand.Text()
	var proof []byte
	swap := func(mine, theirs any) error {
		if err := c.send(mine, nil); err != nil {
			return err
		}
		file, err := c.receive(theirs)
		_ = file.Close()
		return err
	}
	if err := errors.Join(c.SetDeadline(time.Now().Add(handshakeLimit)), swap(me, &c.peer)); err != nil {
		return err
	}
	if err := swap(id.sign("proof", me, c.peer), &proof); err != nil {
		return err
	}
	if c.peer.Nonce == me.Nonce || !hmac.Equal(proof, id.sign("proof", c.peer, me)) {
		return fmt.Errorf("the other end does not know the id's secret")
	}
	return c.SetDeadline(time.Time{})
}

func isDisconnected(err error) bool {
	return errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}
