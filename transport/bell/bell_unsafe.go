// Package bell lets a thread that polls for work sleep until there is some.
package bell

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Bell is what the thread sleeps on: some descriptors, and a counter that any thread can raise.
type Bell struct {
	poller, counter  int
	isRung, isAsleep atomic.Bool
	events           [64]unix.EpollEvent
}

// New returns a Bell that watches nothing.
func New() (*Bell, error) {
	b := new(Bell)
	var pollerErr, counterErr error
	b.poller, pollerErr = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	b.counter, counterErr = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err := errors.Join(pollerErr, counterErr, b.Watch(b.counter, -1)); err != nil {
		b.Close()
		return nil, fmt.Errorf("starting a network thread: %w", err)
	}
	return b, nil
}

// Close frees its descriptors.
func (b *Bell) Close() { _, _ = unix.Close(b.poller), unix.Close(b.counter) }

// Watch adds a descriptor. Its events have the key as their Fd.
func (b *Bell) Watch(fd, key int) error {
	return unix.EpollCtl(b.poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(key)})
}

// Ignore undoes Watch.
func (b *Bell) Ignore(fd int) { _ = unix.EpollCtl(b.poller, unix.EPOLL_CTL_DEL, fd, nil) }

// Readable never blocks. Its result lasts until the next call.
func (b *Bell) Readable() []unix.EpollEvent {
	count, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(b.poller), uintptr(unsafe.Pointer(&b.events)), uintptr(len(b.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return b.events[:count]
}

// Ring makes a system call only for a sleeper. Each side writes its flag and then reads the other's,
// so at least one sees the other.
func (b *Bell) Ring() {
	if !b.isRung.Swap(true) && b.isAsleep.Load() {
		one := uint64(1)
		_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(b.counter), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
	}
}

// Take reports whether the bell has been rung since it was last taken.
func (b *Bell) Take() bool { return b.isRung.Load() && b.isRung.Swap(false) }

// Await sleeps, and reports whether it was woken before the limit.
func (b *Bell) Await(limit time.Duration) bool {
	b.isAsleep.Store(true)
	defer b.isAsleep.Store(false)
	if b.Take() {
		return true
	}
	watched, timeout := [1]unix.PollFd{{Fd: int32(b.poller), Events: unix.POLLIN}}, unix.NsecToTimespec(int64(limit))
	ready, _ := unix.Ppoll(watched[:], &timeout, nil)
	if ready > 0 {
		var count [8]byte
		_, _ = unix.Read(b.counter, count[:])
	}
	return ready > 0
}

// OwnThread gives the calling goroutine its thread for good, and keeps SIGPIPE from that thread, since
// splice cannot be told not to raise it.
func OwnThread() {
	runtime.LockOSThread()
	blocked := unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGPIPE - 1)}}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil)
}

// Yield lets another thread have the processor.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
