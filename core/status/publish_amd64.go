package status

import "sync/atomic"

// Publish stores a word with release order, which lets later loads pass it. Store would wait here for each
// cache line that another processor holds.
//
//go:noescape
func Publish(word *atomic.Uint64, value uint64)
