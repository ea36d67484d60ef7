// Package platform gives a rank what an application would have: buffers and streams, in host
// memory or on a GPU.
package platform

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// Stream is a CUDA stream. Zero is the NULL stream.
type Stream = uintptr

// Device is where a rank's buffers live. Its memory lasts as long as the process.
type Device interface {
	fmt.Stringer
	// Alloc returns memory of the kind that applications pass to collectives.
	Alloc(size int) (uintptr, error)
	// AllocPinned returns host memory that the device can copy to and from asynchronously.
	AllocPinned(size int) ([]byte, error)
	// NewStream returns a stream that does not synchronise with the NULL stream.
	NewStream() (Stream, error)
	// Copy queues a copy between any two places that Alloc or AllocPinned gave.
	Copy(dst, src uintptr, size int, stream Stream) error
	// Sync waits for all that is queued on the stream.
	Sync(stream Stream) error
}

// Machine describes the devices that TUTTI_DEVICE selects.
type Machine struct {
	GPUs  int  // zero means host memory
	MPS   bool // processes that share a GPU run at once instead of taking turns
	IsAMD bool
}

// Probe finds the devices. It creates no CUDA context.
var Probe = sync.OnceValues(func() (Machine, error) {
	switch choice := os.Getenv("TUTTI_DEVICE"); choice {
	case "host":
		return Machine{}, nil
	case "cuda":
		return probeCUDA()
	case "hip":
		return probeHIP()
	case "":
		machine, err := probeCUDA()
		if errors.Is(err, errNoGPU) {
			machine, err = probeHIP()
		}
		if errors.Is(err, errNoGPU) {
			return Machine{}, nil
		}
		return machine, err
	default:
		return Machine{}, fmt.Errorf("TUTTI_DEVICE is %q: want cuda, hip or host", choice)
	}
})

// Open returns the device of a rank: Host, or GPU number rank modulo the count, which it makes
// current. The calling goroutine must be locked to its thread.
func Open(rank int) (Device, error) {
	machine, err := Probe()
	if err != nil {
		return nil, err
	}
	if machine.GPUs == 0 {
		return Host{}, nil
	}
	return openGPU(rank % machine.GPUs)
}
