package cuda

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/ebitengine/purego"

	"tutti/device"
)

// windows holds the entry points that only windows need. Capacity, which comes first, binds them.
var windows struct {
	MemGetInfo                func(available, total *uint64) result
	MemGetAddressRange        func(base *uintptr, bytes *uint64, address uintptr) result
	MemRetainAllocationHandle func(m *memory, address uintptr) result
	PointerGetAttribute       func(value *uint64, attribute int32, address uintptr) result

	StreamWriteValue32 uintptr
}

var bindWindows = sync.OnceValue(func() error {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return err
	}
	return bind(library, &windows, 12000)
})

// AllocateExportable implements device.Exporter.
func (d *Device) AllocateExportable(bytes uint64) (device.Mapping, error) { return d.Allocate(bytes) }

// Capacity implements device.Exporter.
func (d *Device) Capacity() (total uint64, err error) {
	if err = bindWindows(); err == nil {
		err = d.Within(func() error { return windows.MemGetInfo(new(uint64), &total).of("MemGetInfo") })
	}
	return total, err
}

type allocation struct {
	*Device
	handle  memory
	address uintptr
	bytes   uint64
	id      uint64
}

// Retain implements device.Exporter.
func (d *Device) Retain(address uintptr) (device.Allocation, error) {
	a := &allocation{Device: d}
	err := d.Within(func() error {
		if windows.MemRetainAllocationHandle(&a.handle, address) != 0 {
			return errors.New("it is not from ncclMemAlloc or cuMemCreate")
		}
		err := windows.MemGetAddressRange(&a.address, &a.bytes, address).of("MemGetAddressRange")
		// Some drivers give no base for memory that lies on the host.
		if err == nil && (address < a.address || uint64(address-a.address) >= a.bytes) {
			err = errors.New("the driver does not say where its allocation starts")
		}
		if a.id = bufferID(address); err != nil {
			cu.MemRelease(a.handle)
		}
		return err
	})
	return a, err
}

func (a *allocation) Extent() (uintptr, uint64) { return a.address, a.bytes }

// bufferID is never given to other memory, and is 0 where nothing is mapped.
func bufferID(address uintptr) (id uint64) {
	const attributeBufferID = 7
	windows.PointerGetAttribute(&id, attributeBufferID, address)
	return id
}

// IsMapped must not retain the handle again: while another thread unmaps it, that corrupts the driver's heap.
func (a *allocation) IsMapped() bool {
	var found uint64
	_ = a.Within(func() error { found = bufferID(a.address); return nil })
	return found == a.id
}

func (a *allocation) Export() (file *os.File, err error) {
	err = a.Within(func() (err error) {
		if file, err = export(a.handle); err != nil {
			return fmt.Errorf("it needs CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR: %w", err)
		}
		return nil
	})
	return file, err
}

func (a *allocation) Release() { a.Undoing(func() { cu.MemRelease(a.handle) })() }

// Reserve implements device.Exporter.
func (d *Device) Reserve(bytes uint64) (device.Mapping, error) {
	var address uintptr
	err := d.Within(func() error {
		return cu.MemAddressReserve(&address, bytes, granularity, 0, 0).of("MemAddressReserve")
	})
	return device.Mapping{Address: address, Unmap: d.Undoing(func() { cu.MemAddressFree(address, bytes) })}, err
}

// MapAt implements device.Exporter.
func (d *Device) MapAt(address uintptr, file *os.File, bytes uint64) (func(), error) {
	return d.Undoing(func() { cu.MemUnmap(address, bytes) }), d.Within(func() error {
		var m memory
		if err := cu.MemImportFromShareableHandle(&m, file.Fd(), handleFile).of("MemImportFromShareableHandle"); err != nil {
			return err
		}
		defer cu.MemRelease(m)
		return d.mapAt(address, m, bytes, []int32{d.Ordinal})
	})
}

// Inspect implements device.Exporter.
func (d *Device) Inspect(s stream) (id uint64, isCaptured bool, err error) {
	previous, err := d.Visit()
	if err != nil {
		return 0, false, err
	}
	defer d.Leave(previous)
	info, err := api.CaptureOf(s, false)
	if err != nil || info.ID != 0 {
		return 0, true, err
	}
	id, err = d.StreamID(s)
	return id, false, err
}

// CountGraph implements device.Exporter.
func (d *Device) CountGraph(s stream, counter uintptr) error {
	return d.Within(func() error {
		info, err := api.CaptureOf(s, false)
		if err != nil {
			return err
		}
		return d.CountIn(info.Graph, counter)
	})
}

// Queue implements device.Exporter. The driver puts a system-wide fence before each store.
func (d *Device) Queue(s stream, steps []device.Step, _ func() error) error {
	previous, err := d.Visit()
	if err != nil {
		return err
	}
	defer d.Leave(previous)
	for _, step := range steps {
		switch step.Action {
		case device.Copy:
			err = d.QueueCopy(step.Address, step.Source, step.Value, s)
		case device.Store:
			err = call(windows.StreamWriteValue32, uintptr(s), step.Address, uintptr(step.Value), 0).of("StreamWriteValue32")
		case device.Await:
			err = d.WaitCounter(s, step.Address, uint32(step.Value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
