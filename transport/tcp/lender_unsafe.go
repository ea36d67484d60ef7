package tcp

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// leastLentBytes is the shortest message for which two more system calls cost less than a copy.
const leastLentBytes = 32 << 10

// lender gives sockets the pages of a message in place of a copy. That is safe because a slot is not
// written again until the peer has consumed its message. It serves one thread, which must not take SIGPIPE.
type lender struct {
	// pipe is empty between calls. null takes what a socket has left in it.
	pipe [2]int
	null int
}

// newLender returns nil where the system has no room for one.
func newLender() *lender {
	const pipeBytes = 512 << 10
	l := &lender{pipe: [2]int{-1, -1}}
	var err error
	if l.null, err = unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		err = unix.Pipe2(l.pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(l.pipe[1]), unix.F_SETPIPE_SZ, pipeBytes)
	}
	if err != nil {
		l.close()
		return nil
	}
	return l
}

func (l *lender) close() {
	if l != nil {
		_, _, _ = unix.Close(l.pipe[0]), unix.Close(l.pipe[1]), unix.Close(l.null)
	}
}

// lend sends as much of a frame and its message as it can at once. A plain write takes the rest, or finds the error.
func (l *lender) lend(p *parcel, fd int) {
	frame := parcel{p[0]}
	frame.move(unix.SYS_SENDMSG, fd, unix.MSG_MORE)
	if p[0] = frame[0]; !frame.isDone() {
		return
	}
	pages := unix.Iovec{Base: unsafe.SliceData(p[1])}
	pages.SetLen(len(p[1]))
	queued, _, errno := unix.RawSyscall6(unix.SYS_VMSPLICE, uintptr(l.pipe[1]), uintptr(unsafe.Pointer(&pages)), 1, unix.SPLICE_F_NONBLOCK, 0, 0)
	if errno != 0 {
		return
	}
	sent := l.drain(fd, queued)
	if p[1] = p[1][sent:]; sent < queued && l.drain(l.null, queued-sent) < queued-sent {
		panic("a pipe cannot be emptied")
	}
}

func (l *lender) drain(fd int, bytes uintptr) uintptr {
	for {
		moved, _, errno := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(l.pipe[0]), 0, uintptr(fd), 0, bytes, unix.SPLICE_F_NONBLOCK)
		if errno == 0 {
			return moved
		} else if errno != unix.EINTR {
			return 0
		}
	}
}
