package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"tutti/device"
)

// exportable is a file that the application has mapped. The file is open while it has holders.
type exportable struct {
	file    *os.File
	address uintptr
	bytes   uint64
	holders atomic.Int32
}

// exportables has each mapped *exportable as a key.
var exportables sync.Map

// AllocateExportable implements device.Exporter. Pages come as they are touched.
func (m Memory) AllocateExportable(bytes uint64) (device.Mapping, error) {
	if capacity, err := m.Capacity(); err != nil || bytes > capacity {
		return device.Mapping{}, errors.Join(fmt.Errorf("allocating %d bytes: the machine has %d", bytes, capacity), err)
	}
	page := os.Getpagesize()
	size := (int(bytes) + page - 1) &^ (page - 1)
	file, err := m.Share(device.OnHost, page)
	if err != nil {
		return device.Mapping{}, err
	}
	var mapping device.Mapping
	if err = file.Truncate(int64(size)); err == nil {
		mapping, err = m.Map(device.OnHost, file, size, 0, size)
	}
	if err != nil {
		return device.Mapping{}, errors.Join(err, file.Close())
	}
	e := &exportable{file: file, address: mapping.Address, bytes: uint64(size)}
	e.holders.Store(1)
	exportables.Store(e, nil)
	return device.Mapping{Address: e.address, Unmap: func() {
		exportables.Delete(e)
		mapping.Unmap()
		e.Release()
	}}, nil
}

// Capacity implements device.Exporter.
func (Memory) Capacity() (uint64, error) {
	var info unix.Sysinfo_t
	err := unix.Sysinfo(&info)
	return (info.Totalram + info.Totalswap) * uint64(info.Unit), err
}

// Retain implements device.Exporter.
func (Memory) Retain(address uintptr) (device.Allocation, error) {
	for key := range exportables.Range {
		if e := key.(*exportable); uint64(address-e.address) < e.bytes {
			e.holders.Add(1)
			return e, nil
		}
	}
	return nil, errors.New("it is not from ncclMemAlloc")
}

func (e *exportable) Extent() (uintptr, uint64) { return e.address, e.bytes }

func (e *exportable) IsMapped() bool {
	_, isMapped := exportables.Load(e)
	return isMapped
}

func (e *exportable) Export() (*os.File, error) {
	fd, err := unix.FcntlInt(e.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("exporting shared memory: %w", err)
	}
	return os.NewFile(uintptr(fd), e.file.Name()), nil
}

func (e *exportable) Release() {
	if e.holders.Add(-1) == 0 {
		_ = e.file.Close()
	}
}

const noMemory = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE

// Reserve implements device.Exporter.
func (Memory) Reserve(bytes uint64) (device.Mapping, error) {
	memory, err := unix.Mmap(-1, 0, int(bytes), unix.PROT_NONE, noMemory)
	if err != nil {
		return device.Mapping{}, fmt.Errorf("reserving %d bytes of addresses: %w", bytes, err)
	}
	_ = unix.Madvise(memory, unix.MADV_DONTFORK)
	return mappingOf(memory), nil
}

// MapAt implements device.Exporter.
func (Memory) MapAt(address uintptr, file *os.File, bytes uint64) (func(), error) {
	replace := func(protection, flags, fd uintptr) error {
		if _, _, errno := unix.Syscall6(unix.SYS_MMAP, address, uintptr(bytes), protection, flags|unix.MAP_FIXED, fd, 0); errno != 0 {
			return fmt.Errorf("mapping %d bytes of another rank's memory: %w", bytes, errno)
		}
		return unix.Madvise(bytesAt(address, int(bytes)), unix.MADV_DONTFORK)
	}
	unmap := func() { _ = replace(unix.PROT_NONE, noMemory, ^uintptr(0)) }
	return unmap, replace(unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED, file.Fd())
}

// Inspect implements device.Exporter. All streams are one.
func (Memory) Inspect(device.Stream) (id uint64, isCaptured bool, err error) { return 0, false, nil }

// CountGraph implements device.Exporter.
func (Memory) CountGraph(device.Stream, uintptr) error { return errors.ErrUnsupported }

// Queue implements device.Exporter.
func (Memory) Queue(_ device.Stream, steps []device.Step, interruption func() error) error {
	for _, step := range steps {
		switch step.Action {
		case device.Copy:
			copy(bytesAt(step.Address, int(step.Value)), bytesAt(step.Source, int(step.Value)))
		case device.Store:
			At[atomic.Uint32](step.Address).Store(uint32(step.Value))
		case device.Await:
			if err := awaitWord(At[atomic.Uint32](step.Address), uint32(step.Value), interruption); err != nil {
				return err
			}
		}
	}
	return nil
}

func awaitWord(word *atomic.Uint32, value uint32, interruption func() error) error {
	const spinning = 200 * time.Microsecond
	for start := time.Now(); int32(word.Load()-value) < 0; {
		if waited := time.Since(start); waited < spinning {
			runtime.Gosched()
		} else if err := interruption(); err != nil {
			return err
		} else {
			time.Sleep(min(waited/8, time.Millisecond))
		}
	}
	return nil
}
