package accel

import (
	"cmp"
	"os"
	"runtime"
	"sync/atomic"

	"tutti/core/status"
	"tutti/device"
	"tutti/device/host"
)

// Pin implements device.Device.
func (d *Device) Pin(bytes int) (pinned device.Pinned, err error) {
	if pinned, err = (host.Memory{}).Pin(bytes); err == nil {
		pinned.Mapping, err = d.register(pinned.Mapping, bytes)
	}
	return pinned, err
}

// MapHost is device.Device's Map for device.OnHost.
func (d *Device) MapHost(file *os.File, total, offset, bytes int) (device.Mapping, error) {
	mapping, err := host.Memory{}.Map(device.OnHost, file, total, offset, bytes)
	if err != nil {
		return mapping, err
	}
	return d.register(mapping, bytes)
}

// register pins host memory, and returns it as the GPU sees it. The result owns the host's mapping.
func (d *Device) register(onHost device.Mapping, bytes int) (device.Mapping, error) {
	mapping := device.Mapping{Unmap: func() {
		d.vendor.Release(func() {
			d.Undoing(func() { d.api.MemHostUnregister(onHost.Address) })()
			onHost.Unmap()
		})
	}}
	err := d.Within(func() error {
		return cmp.Or(d.api.Check(d.api.MemHostRegister(onHost.Address, uint64(bytes), portable|deviceMap), "MemHostRegister"),
			d.api.Check(d.api.MemHostGetDevicePointer(&mapping.Address, onHost.Address, 0), "MemHostGetDevicePointer"))
	})
	if err != nil {
		mapping.Unmap()
	}
	return mapping, err
}

// copying queues work in a stream of the device's own, and waits for it.
func (d *Device) copying(queue func(stream) error) error {
	return d.Within(func() (err error) {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		if d.copies == 0 {
			if d.copies, err = d.vendor.CreateStream(streamNonBlocking); err != nil {
				return err
			}
		}
		return cmp.Or(queue(d.copies), d.api.Check(d.api.StreamSynchronize(d.copies), "StreamSynchronize"))
	})
}

// Zero clears memory, and waits for no stream of the application.
func (d *Device) Zero(address uintptr, bytes int) error {
	return d.copying(func(s stream) error {
		return d.api.Check(d.api.MemsetD8Async(address, 0, uint64(bytes), s), "MemsetD8Async")
	})
}

// storeMemory implements gpu.Memory.
type storeMemory struct{ *Device }

func (m storeMemory) Zeroed(bytes int) (device.Mapping, error) { return m.vendor.Zeroed(bytes) }

// Write implements device.Device.
func (d *Device) Write(address uintptr, data []byte) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	return d.copy(address, PinAt(&pinner, &data[0]), len(data))
}

// Read implements device.Device.
func (d *Device) Read(data []byte, address uintptr) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	return d.copy(PinAt(&pinner, &data[0]), address, len(data))
}

func (d *Device) copy(to, from uintptr, bytes int) error {
	return d.copying(func(s stream) error { return d.vendor.QueueCopy(to, from, uint64(bytes), s) })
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
	d.recordMutex.Lock()
	defer d.recordMutex.Unlock()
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
	d.recordMutex.Lock()
	defer d.recordMutex.Unlock()
	d.spareRecords = append(d.spareRecords, record)
}
