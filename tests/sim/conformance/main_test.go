// Package conformance holds the simulated driver to the real one. It makes driver calls only, on the
// libcuda.so.1 that it finds. Where there is none, it runs on the simulated one.
package conformance

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"tutti/tests/sim"
	"tutti/tests/sim/cu"
)

const onSimulator = "TUTTI_SIM_GPUS=1"

func TestMain(m *testing.M) {
	// The simulator must return the real driver's errors, not end the process.
	os.Setenv("TUTTI_SIM_VIOLATIONS", "report")
	err := cu.Load()
	if err == nil {
		os.Exit(m.Run())
	}
	if os.Getenv("TUTTI_SIM_GPUS") == "" {
		var libraries string
		if libraries, err = sim.Build(); err == nil {
			os.Setenv("LD_LIBRARY_PATH", libraries)
			err = syscall.Exec("/proc/self/exe", os.Args, append(os.Environ(), onSimulator))
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// settle gives work that should not run the time to do so.
func settle() { time.Sleep(30 * time.Millisecond) }

// hold makes a stream wait until the result is called. A stuck test is let go after a while.
func hold(d cu.Driver, stream uintptr) (release func()) {
	d.Helper()
	gate := d.Word()
	d.Do("cuStreamWaitValue32", stream, gate, 1, 0)
	release = func() { gate.Host().Store(1) }
	time.AfterFunc(5*time.Second, release)
	d.Cleanup(release)
	return release
}

// set makes a stream write a word.
func set(d cu.Driver, stream uintptr, word cu.Word, value uint32) {
	d.Helper()
	d.Do("cuMemsetD32Async", word, value, 1, stream)
}

func newEvent(d cu.Driver) uintptr {
	d.Helper()
	const disableTiming = 2
	return d.Get("cuEventCreate", disableTiming)
}

// onNewThread runs body on a thread that no test has left a context or a capture mode on.
func onNewThread(body func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		body()
	}()
	<-done
}
