package comm

import (
	"sync"
	"sync/atomic"

	"tutti/core/fault"
)

// windows is the memory that the application has registered.
type windows struct {
	registrations sync.Map
}

func (w *windows) close() { w.registrations.Clear() }

// registrationsMade numbers registrations across communicators.
var registrationsMade atomic.Uintptr

// Register records a buffer, and returns its handle. Calls stage all buffers alike, so nothing is mapped.
func (c *Comm) Register(address uintptr, bytes uint64) (uintptr, error) {
	q, err := c.Queue()
	if err != nil || address == 0 || bytes == 0 {
		return 0, err
	}
	if err := q.CheckBuffer("buff", address); err != nil {
		return 0, err
	}
	handle := registrationsMade.Add(1) << 12
	c.parts.Load().windows.registrations.Store(handle, nil)
	return handle, nil
}

// Deregister forgets a registration. It waits for nothing, and works on a failed communicator.
func (c *Comm) Deregister(argument string, handle uintptr) error {
	if handle == 0 {
		return nil
	}
	if p := c.parts.Load(); p != nil {
		if _, isKnown := p.windows.registrations.LoadAndDelete(handle); isKnown {
			return nil
		}
	}
	return fault.InvalidUsage.Errorf("%s %#x is not registered with this communicator", argument, handle)
}
