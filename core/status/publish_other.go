//go:build !amd64

package status

import "sync/atomic"

// Publish stores a word with release order.
func Publish(word *atomic.Uint64, value uint64) { word.Store(value) }
