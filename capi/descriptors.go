package main

import "golang.org/x/sys/unix"

// growDescriptorTable runs ahead of need. In a process with threads, Linux stalls whoever makes the
// table double for tens of milliseconds, and the peers of a rank that connects would wait too.
func growDescriptorTable() {
	const descriptors = 1 << 10
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	low, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return
	}
	defer unix.Close(low)
	if high, err := unix.FcntlInt(uintptr(low), unix.F_DUPFD_CLOEXEC, int(min(limit.Cur, descriptors))-1); err == nil {
		_ = unix.Close(high)
	}
}
