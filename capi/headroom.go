package main

import "tutti/core/fault"

// withHeadroom is fault.Guard for a thread of the host's. A signal handler that lacks SA_ONSTACK runs on
// whatever stack it interrupts, so f gets one with about 90 KiB to spare.
//
// The two frames make the stack 128 KiB. The first stays beneath f, and keeps a quarter of the stack
// in use, which is what stops the collector from shrinking it. Neither is ever written.
//
//go:noinline
func withHeadroom(f func() error) error {
	if isFilling {
		var frame [32 << 10]byte
		fill(frame[:])
	}
	growStack()
	return fault.Guard(f)
}

//go:noinline
func growStack() {
	if isFilling {
		var frame [64 << 10]byte
		fill(frame[:])
	}
}

// isFilling stays false, which the compiler does not know.
var isFilling bool

//go:noinline
func fill(frame []byte) { clear(frame) }
