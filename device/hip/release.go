package hip

import (
	"sync"
	"sync/atomic"
	"time"
)

// HIP waits for all of a GPU's streams before it frees, closes or unregisters memory, and for a stream
// before it destroys it. Another communicator's kernel may wait for the very thread that ends this one.
var releases struct {
	pending atomic.Int32
	// running is held for reading by each release, and for writing from the exit on.
	running sync.RWMutex
}

// patience is what a release may take on an idle GPU.
const patience = 100 * time.Millisecond

// Release implements accel.Vendor. It waits a little, unless an earlier release shows that the GPU is busy.
func (*Device) Release(free func()) {
	isFirst, done := releases.pending.Add(1) == 1, make(chan struct{})
	go func() {
		defer close(done)
		defer releases.pending.Add(-1)
		if releases.running.TryRLock() {
			defer releases.running.RUnlock()
			free()
		}
	}()
	if isFirst {
		await(done)
	}
}

// BeforeExit ends the releases, which must not run while HIP's exit handlers do.
var BeforeExit = sync.OnceFunc(func() {
	done := make(chan struct{})
	go func() {
		releases.running.Lock()
		close(done)
	}()
	await(done)
})

func await(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(patience):
	}
}
