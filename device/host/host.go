// Package host is the device for buffers in ordinary memory. It runs plans on the calling thread.
package host

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/device"
)

// Memory is both the driver and the device. Its ordinal is only a label.
type Memory struct{ ordinal int }

// Current implements device.Driver.
func (Memory) Current() (device.Device, error) { return Memory{}, nil }

// Open implements device.Driver.
func (Memory) Open(ordinal int) (device.Device, error) {
	if ordinal < 0 {
		return nil, fault.InvalidArgument.Errorf("there is no device %d", ordinal)
	}
	return Memory{ordinal}, nil
}

// Info implements device.Device.
func (m Memory) Info() device.Info {
	return device.Info{Ordinal: m.ordinal, BusID: "0", Name: "host memory", Lanes: 1, IsConcurrent: true}
}

// Share implements device.Device. The memory has no name, so it needs no room in /dev/shm and
// leaves nothing behind.
func (Memory) Share(_ device.Place, bytes int) (*os.File, error) {
	fd, err := unix.MemfdCreate("tutti", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating shared memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	// The pages come now, from the caller's NUMA node, and not as a fault in the middle of a call.
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fallocate(fd, 0, 0, int64(bytes))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("allocating %d bytes of shared memory: %w", bytes, err), file.Close())
	}
	return file, nil
}

// Map implements device.Device.
func (Memory) Map(_ device.Place, file *os.File, _, offset, bytes int) (device.Mapping, error) {
	memory, err := unix.Mmap(int(file.Fd()), int64(offset), bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return device.Mapping{}, fmt.Errorf("mapping %d bytes of shared memory: %w", bytes, err)
	}
	// A forked child would keep the memory alive. It is only wasteful if this fails.
	_ = unix.Madvise(memory, unix.MADV_DONTFORK)
	return mappingOf(memory), nil
}

// Allocate implements device.Device.
func (Memory) Allocate(bytes uint64) (device.Mapping, error) {
	memory, err := unix.Mmap(-1, 0, int(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return device.Mapping{}, fmt.Errorf("allocating %d bytes: %w", bytes, err)
	}
	return mappingOf(memory), nil
}

// Pin implements device.Device.
func (m Memory) Pin(bytes int) (device.Pinned, error) {
	mapping, err := m.Allocate(uint64(bytes))
	if err != nil {
		return device.Pinned{}, err
	}
	// After a fork, a write would otherwise move the parent to a copy that no GPU or NIC sees.
	if err := unix.Madvise(bytesAt(mapping.Address, bytes), unix.MADV_DONTFORK); err != nil {
		mapping.Unmap()
		return device.Pinned{}, fmt.Errorf("keeping memory from forked children: %w", err)
	}
	// Large pages speed up sockets and the GPU's reads. A small mapping would mostly waste them.
	if bytes >= 4<<20 {
		_ = unix.Madvise(bytesAt(mapping.Address, bytes), unix.MADV_HUGEPAGE)
	}
	return device.Pinned{OnHost: mapping.Address, Mapping: mapping}, nil
}

// Enter implements device.Device.
func (Memory) Enter() (func(), error) { return func() {}, nil }

func mappingOf(memory []byte) device.Mapping {
	return device.Mapping{Address: addressOf(memory), Unmap: func() { _ = unix.Munmap(memory) }}
}

// Write implements device.Device.
func (Memory) Write(address uintptr, data []byte) error {
	copy(bytesAt(address, len(data)), data)
	return nil
}

// Read implements device.Device.
func (Memory) Read(data []byte, address uintptr) error {
	copy(data, bytesAt(address, len(data)))
	return nil
}

// CheckPointer implements device.Device.
func (Memory) CheckPointer(address uintptr) error {
	page := address &^ uintptr(os.Getpagesize()-1)
	if _, _, errno := unix.Syscall(unix.SYS_MSYNC, page, 1, unix.MS_ASYNC); errno != 0 {
		return errors.New("is not mapped")
	}
	return nil
}
