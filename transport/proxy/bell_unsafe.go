package proxy

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bell is what the polling thread sleeps on: the links' descriptors, and a counter that any thread can raise.
type bell struct {
	poller, counter  int
	isRung, isAsleep atomic.Bool
	events           [64]unix.EpollEvent
}

func newBell() (*bell, error) {
	b := new(bell)
	var pollerErr, counterErr error
	b.poller, pollerErr = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	b.counter, counterErr = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err := errors.Join(pollerErr, counterErr, b.watch(b.counter, -1)); err != nil {
		b.close()
		return nil, fmt.Errorf("starting the network proxy: %w", err)
	}
	return b, nil
}

func (b *bell) close() { _, _ = unix.Close(b.poller), unix.Close(b.counter) }

// watch adds a descriptor. Its events have the key as their Fd.
func (b *bell) watch(fd, key int) error {
	return unix.EpollCtl(b.poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(key)})
}

func (b *bell) ignore(fd int) { _ = unix.EpollCtl(b.poller, unix.EPOLL_CTL_DEL, fd, nil) }

// readable never blocks. Its result lasts until the next call.
func (b *bell) readable() []unix.EpollEvent {
	count, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(b.poller), uintptr(unsafe.Pointer(&b.events)), uintptr(len(b.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return b.events[:count]
}

// ring makes a system call only for a sleeper. Each side writes its flag and then reads the other's,
// so at least one sees the other.
func (b *bell) ring() {
	if !b.isRung.Swap(true) && b.isAsleep.Load() {
		one := uint64(1)
		_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(b.counter), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
	}
}

// take reports whether the bell has been rung since it was last taken.
func (b *bell) take() bool { return b.isRung.Load() && b.isRung.Swap(false) }

// await sleeps, and reports whether it was woken before the limit.
func (b *bell) await(limit time.Duration) bool {
	b.isAsleep.Store(true)
	defer b.isAsleep.Store(false)
	if b.take() {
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
