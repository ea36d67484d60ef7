package tcp

import (
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"tutti/transport"
)

func frameBytes(f *transport.Frame) []byte {
	return (*[transport.FrameBytes]byte)(unsafe.Pointer(f))[:]
}

func slotBytes(slots transport.Slots, offset int, f *transport.Frame) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, slots.Address+uintptr(offset))), f.Bytes)
}

// parcel is what is left to move of a frame and its message, or of two other buffers.
type parcel [2][]byte

func (p *parcel) isDone() bool { return len(p[0])+len(p[1]) == 0 }

// move makes one system call, which never blocks, and takes what has moved off the parcel.
func (p *parcel) move(call uintptr, fd int, flags uintptr) (int, unix.Errno) {
	var vectors [len(p)]unix.Iovec
	for i, buffer := range p {
		vectors[i].Base = unsafe.SliceData(buffer)
		vectors[i].SetLen(len(buffer))
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(vectors))
	moved, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags|unix.MSG_NOSIGNAL)
	if errno != 0 {
		return 0, errno
	}
	first := min(int(moved), len(p[0]))
	p[0], p[1] = p[0][first:], p[1][int(moved)-first:]
	return int(moved), 0
}

// write writes what the socket takes. A socket that has failed takes all, as its reader reports why.
func (p *parcel) write(fd int) (hasMoved bool) {
	_, errno := p.move(unix.SYS_SENDMSG, fd, 0)
	if isTransient(errno) {
		return false
	}
	if errno != 0 {
		*p = parcel{}
	}
	return true
}

// read reads what the socket holds, which may be nothing.
func (p *parcel) read(fd int) (int, error) {
	switch bytes, errno := p.move(unix.SYS_RECVMSG, fd, 0); {
	case bytes > 0 || isTransient(errno):
		return bytes, nil
	case errno == 0:
		return 0, io.EOF
	default:
		return 0, ending(errno)
	}
}

func isTransient(errno unix.Errno) bool {
	return errno == unix.EAGAIN || errno == unix.EINTR || errno == unix.ENOBUFS || errno == unix.ENOMEM
}

// ending turns the ways in which a peer closes a socket into io.EOF.
func ending(err error) error {
	if errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) || errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	return err
}

// isAcknowledged reports whether the peer's machine has all that was written.
func isAcknowledged(fd int) bool {
	queued, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	return err != nil || int32(queued) == 0
}
