package status

import (
	"sync/atomic"

	"tutti/core/coll"
)

// Turnstile is host memory that all ranks share where processes take turns on a GPU. Between the
// ticks of a call each rank's stream waits for its gate to be 1. See device/kernels/turnstile.h.
type Turnstile struct {
	Arrivals, Gates [coll.MaxRanks]atomic.Uint64
}
