package inherit

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// Pair returns the two ends of a local stream, both kept from forked children.
func Pair() (one, other *net.UnixConn, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	var ends []*net.UnixConn
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "socketpair")
		end, failure := net.FileConn(file)
		if err = errors.Join(err, failure, file.Close()); failure == nil {
			ends = append(ends, end.(*net.UnixConn))
		}
	}
	if err != nil {
		for _, end := range ends {
			Close(end)
		}
		return nil, nil, err
	}
	Deny(ends[0])
	Deny(ends[1])
	return ends[0], ends[1], nil
}
