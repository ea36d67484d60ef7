package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"tutti/core/status"
	"tutti/device"
	"tutti/device/host"
)

type location struct{ kind, ordinal int32 }

// allocationProperties is a CUmemAllocationProp.
type allocationProperties struct {
	kind, handleKinds int32
	location          location
	_                 uintptr
	_, isRDMACapable  uint8
	_                 [6]byte
}

// accessDescription is a CUmemAccessDesc.
type accessDescription struct {
	location location
	flags    int32
}

const (
	allocationPinned  = 1
	locationDevice    = 1
	handleFile        = 1
	accessReadWrite   = 3
	streamNonBlocking = 1
	// granularity is a multiple of every supported GPU's. Ranks must round alike to map each other's memory.
	granularity = 2 << 20
)

func rounded(bytes uint64) uint64 { return (bytes + granularity - 1) &^ (granularity - 1) }

// create allocates memory on the GPU, maps it for the given GPUs, and gives its handle to use.
func (d *Device) create(bytes uint64, ordinals []int32, use func(memory, uintptr) error) (mapping device.Mapping, err error) {
	properties := &allocationProperties{
		kind: allocationPinned, handleKinds: handleFile, location: location{locationDevice, d.ordinal},
		isRDMACapable: uint8(d.attribute(attributeRDMAWithVMM)),
	}
	err = d.within(func() error {
		var m memory
		if err := cu.MemCreate(&m, rounded(bytes), properties, 0).of("cuMemCreate"); err != nil {
			return fmt.Errorf("allocating %d bytes on GPU %d: %w", bytes, d.ordinal, err)
		}
		defer cu.MemRelease(m)
		if mapping, err = d.mapFor(m, rounded(bytes), ordinals); err != nil {
			return err
		}
		if err = use(m, mapping.Address); err != nil {
			mapping.Unmap()
		}
		return err
	})
	return mapping, err
}

func (d *Device) mapFor(m memory, bytes uint64, ordinals []int32) (device.Mapping, error) {
	var address uintptr
	if err := cu.MemAddressReserve(&address, bytes, granularity, 0, 0).of("cuMemAddressReserve"); err != nil {
		return device.Mapping{}, err
	}
	if err := cu.MemMap(address, bytes, 0, m, 0).of("cuMemMap"); err != nil {
		cu.MemAddressFree(address, bytes)
		return device.Mapping{}, err
	}
	mapping := device.Mapping{Address: address, Unmap: func() {
		cu.MemUnmap(address, bytes)
		cu.MemAddressFree(address, bytes)
	}}
	access := make([]accessDescription, len(ordinals))
	for i, ordinal := range ordinals {
		access[i] = accessDescription{location{locationDevice, ordinal}, accessReadWrite}
	}
	if err := cu.MemSetAccess(address, bytes, &access[0], uint64(len(access))).of("cuMemSetAccess"); err != nil {
		mapping.Unmap()
		return device.Mapping{}, err
	}
	return mapping, nil
}

// Allocate implements device.Device.
func (d *Device) Allocate(bytes uint64) (device.Mapping, error) {
	ordinals := []int32{d.ordinal}
	for other := range deviceCount() {
		var canAccess int32
		if other != d.ordinal && cu.DeviceCanAccessPeer(&canAccess, other, d.ordinal) == 0 && canAccess != 0 {
			ordinals = append(ordinals, other)
		}
	}
	return d.create(bytes, ordinals, func(memory, uintptr) error { return nil })
}

// createZeroed returns zeroed memory that only this GPU maps, and passes its handle to use.
func (d *Device) createZeroed(bytes int, use func(memory) error) (device.Mapping, error) {
	return d.create(uint64(bytes), []int32{d.ordinal}, func(m memory, address uintptr) error {
		if err := d.copying(func(s stream) error { return cu.MemsetD8Async(address, 0, uint64(bytes), s).of("cuMemsetD8Async") }); err != nil {
			return err
		}
		return use(m)
	})
}

// Zeroed implements gpu.Memory.
func (d *Device) Zeroed(bytes int) (device.Mapping, error) {
	return d.createZeroed(bytes, func(memory) error { return nil })
}

// Pin implements device.Device.
func (d *Device) Pin(bytes int) (pinned device.Pinned, err error) {
	if pinned, err = (host.Memory{}).Pin(bytes); err == nil {
		pinned.Mapping, err = d.register(pinned.Mapping, bytes)
	}
	return pinned, err
}

// dmaBuf holds the entry point that not every driver has.
var dmaBuf struct {
	MemGetHandleForAddressRange func(fd *int32, address uintptr, bytes uint64, kind int32, flags uint64) result
}

// DMABuf implements device.Lender.
func (d *Device) DMABuf(address uintptr, bytes int) (*os.File, error) {
	const attributeDMABuf, kindDMABuf = 124, 1
	if dmaBuf.MemGetHandleForAddressRange == nil || d.attribute(attributeDMABuf) == 0 {
		return nil, errors.New("the driver has no DMA-BUF")
	}
	var fd int32
	err := d.within(func() error {
		return dmaBuf.MemGetHandleForAddressRange(&fd, address, rounded(uint64(bytes)), kindDMABuf, 0).of("cuMemGetHandleForAddressRange")
	})
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), "DMA-BUF"), nil
}

// Share implements device.Device.
func (d *Device) Share(place device.Place, bytes int) (*os.File, error) {
	if place == device.OnHost {
		return host.Memory{}.Share(place, bytes)
	}
	var file *os.File
	mapping, err := d.createZeroed(bytes, func(m memory) (err error) {
		file, err = export(m)
		return err
	})
	if err == nil {
		mapping.Unmap()
	}
	return file, err
}

// Map implements device.Device.
func (d *Device) Map(place device.Place, file *os.File, total, offset, bytes int) (mapping device.Mapping, err error) {
	if place == device.OnHost {
		if mapping, err = (host.Memory{}).Map(place, file, total, offset, bytes); err != nil {
			return mapping, err
		}
		return d.register(mapping, bytes)
	}
	err = d.within(func() error {
		var m memory
		if err := cu.MemImportFromShareableHandle(&m, file.Fd(), handleFile).of("cuMemImportFromShareableHandle"); err != nil {
			return err
		}
		defer cu.MemRelease(m)
		mapping, err = d.mapFor(m, rounded(uint64(total)), []int32{d.ordinal})
		return err
	})
	mapping.Address += uintptr(offset)
	return mapping, err
}

// register pins host memory, and returns it as the GPU sees it. The result owns the host's mapping.
func (d *Device) register(onHost device.Mapping, bytes int) (device.Mapping, error) {
	const portable, deviceMap = 1, 2
	mapping := device.Mapping{Unmap: func() {
		_ = d.within(func() error { return cu.MemHostUnregister(onHost.Address).of("cuMemHostUnregister") })
		onHost.Unmap()
	}}
	err := d.within(func() error {
		return cmp.Or(cu.MemHostRegister(onHost.Address, uint64(bytes), portable|deviceMap).of("cuMemHostRegister"),
			cu.MemHostGetDevicePointer(&mapping.Address, onHost.Address, 0).of("cuMemHostGetDevicePointer"))
	})
	if err != nil {
		mapping.Unmap()
	}
	return mapping, err
}

// copying queues work in a stream of the device's own, and waits for it.
func (d *Device) copying(queue func(stream) error) error {
	return d.within(func() error {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		if d.copies == 0 {
			if err := cu.StreamCreate(&d.copies, streamNonBlocking).of("cuStreamCreate"); err != nil {
				return err
			}
		}
		return cmp.Or(queue(d.copies), cu.StreamSynchronize(d.copies).of("cuStreamSynchronize"))
	})
}

// Write implements device.Device.
func (d *Device) Write(address uintptr, data []byte) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	return d.copy(address, pin(&pinner, &data[0]), len(data))
}

// Read implements device.Device.
func (d *Device) Read(data []byte, address uintptr) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	return d.copy(pin(&pinner, &data[0]), address, len(data))
}

func (d *Device) copy(to, from uintptr, bytes int) error {
	return d.copying(func(s stream) error { return cu.MemcpyAsync(to, from, uint64(bytes), s).of("cuMemcpyAsync") })
}

// hostRecord is a communicator's pinned memory.
type hostRecord struct {
	status status.Record
	// graphs counts the graphs that have captured the communicator. The driver counts it down.
	graphs atomic.Int64
	_      int64
}

// pinnedRecord holds the addresses of a hostRecord.
type pinnedRecord struct{ onHost, onDevice uintptr }

func (p pinnedRecord) get() *hostRecord { return host.At[hostRecord](p.onHost) }

func (d *Device) takeRecord() (pinnedRecord, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if len(d.spareRecords) == 0 {
		const poolBytes = 64 << 10
		pool, err := d.Pin(poolBytes)
		if err != nil {
			return pinnedRecord{}, err
		}
		for at := uintptr(0); at+recordBytes <= poolBytes; at += recordBytes {
			d.spareRecords = append(d.spareRecords, pinnedRecord{pool.OnHost + at, pool.Address + at})
		}
	}
	record := d.spareRecords[0]
	d.spareRecords = d.spareRecords[1:]
	*record.get() = hostRecord{}
	return record, nil
}

func (d *Device) returnRecord(record pinnedRecord) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.spareRecords = append(d.spareRecords, record)
}
