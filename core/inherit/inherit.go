// Package inherit lists the descriptors that a forked child must close. A child that kept a
// rank's sockets open would hide that rank's death from its peers.
package inherit

import (
	"sync/atomic"
	"syscall"
)

// Descriptors has bit fd%64 of word fd/64 set for each listed descriptor. The C front reads it in
// the child, where no Go code may run.
var Descriptors [1 << 14]atomic.Uint64

// Socket is a connection or a listener.
type Socket interface {
	syscall.Conn
	Close() error
}

// Deny keeps a socket from forked children until it is given to Close.
func Deny(socket Socket) {
	withBit(socket, func(word *atomic.Uint64, bit uint64) { word.Or(bit) })
}

// Close takes a socket off the list and closes it.
func Close(socket Socket) {
	withBit(socket, func(word *atomic.Uint64, bit uint64) { word.And(^bit) })
	_ = socket.Close()
}

// withBit does nothing for a socket that is closed already.
func withBit(socket Socket, change func(word *atomic.Uint64, bit uint64)) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		if fd/64 < uintptr(len(Descriptors)) {
			change(&Descriptors[fd/64], 1<<(fd%64))
		}
	})
}
