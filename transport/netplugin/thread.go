package netplugin

import (
	"runtime"

	"tutti/core/fault"
)

// thread runs jobs in turn on a thread of its own. AWS's plugin has an endpoint for each thread that
// connects, which communicators must not share, since one that aborts takes the endpoint with it.
type thread struct {
	jobs  chan func() error
	ended chan error
}

func startThread(enter func() (leave func())) thread {
	t := thread{make(chan func() error), make(chan error)}
	go func() {
		defer close(t.ended)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for job := range t.jobs {
			t.ended <- fault.Guard(func() error {
				if enter != nil {
					defer enter()()
				}
				return job()
			})
		}
	}()
	return t
}

// do may be called by several goroutines. The next job is not taken until this one's result has been.
func (t thread) do(job func() error) error {
	t.jobs <- job
	return <-t.ended
}

// run is do for a job whose failure would change nothing.
func (t thread) run(job func()) {
	_ = t.do(func() error {
		job()
		return nil
	})
}

func (t thread) stop() {
	close(t.jobs)
	for range t.ended { // until the thread closes it
	}
}
