package switchboard

import (
	"context"
	"sync"
	"time"

	"tutti/core/diag"
	"tutti/core/fault"
)

// Workers is a group of goroutines whose panics are logged, and do not end the host program.
type Workers struct{ group sync.WaitGroup }

// Go starts one.
func (w *Workers) Go(work func()) {
	w.group.Go(func() {
		if err := fault.Guard(func() error { work(); return nil }); err != nil {
			diag.Log(0).Alert("in the bootstrap: %v", err)
		}
	})
}

// Wait returns when all have ended.
func (w *Workers) Wait() { w.group.Wait() }

// Pause sleeps, unless ctx ends first.
func Pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
