package platform

import (
	"fmt"

	"golang.org/x/sys/unix"

	"tutti/client/native"
)

// Host is ordinary private memory. It has no queue: work is complete when its call returns.
type Host struct{}

func (Host) String() string { return "host memory" }

// Alloc implements Device.
func (h Host) Alloc(size int) (uintptr, error) {
	memory, err := h.AllocPinned(size)
	if err != nil {
		return 0, err
	}
	return native.Address(&memory[0]), nil
}

// AllocPinned implements Device.
func (Host) AllocPinned(size int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only a hint, which makes the first touch cheaper
	return memory, nil
}

// NewStream implements Device.
func (Host) NewStream() (Stream, error) { return 0, nil }

// Copy implements Device.
func (Host) Copy(dst, src uintptr, size int, _ Stream) error {
	native.Move(dst, src, size)
	return nil
}

// Sync implements Device.
func (Host) Sync(Stream) error { return nil }
