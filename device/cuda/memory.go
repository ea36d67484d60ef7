package cuda

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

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
	allocationPinned = 1
	locationDevice   = 1
	handleFile       = 1
	accessReadWrite  = 3
	// granularity is a multiple of every supported GPU's. Ranks must round alike to map each other's memory.
	granularity = 2 << 20
)

func rounded(bytes uint64) uint64 { return (bytes + granularity - 1) &^ (granularity - 1) }

// withNew passes new memory to use. It lasts as long as a mapping or a file of it does.
func (d *Device) withNew(bytes uint64, use func(memory) error) error {
	properties := &allocationProperties{
		kind: allocationPinned, handleKinds: handleFile, location: location{locationDevice, d.Ordinal},
		isRDMACapable: uint8(d.Attribute(attributeRDMAWithVMM)),
	}
	return d.Within(func() error {
		var m memory
		if err := cu.MemCreate(&m, rounded(bytes), properties, 0).of("MemCreate"); err != nil {
			return fmt.Errorf("allocating %d bytes on GPU %d: %w", bytes, d.Ordinal, err)
		}
		defer cu.MemRelease(m)
		return use(m)
	})
}

// create allocates memory on the GPU, maps it for the given GPUs, and gives its handle to use.
func (d *Device) create(bytes uint64, ordinals []int32, use func(memory, uintptr) error) (mapping device.Mapping, err error) {
	err = d.withNew(bytes, func(m memory) error {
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
	if err := cu.MemAddressReserve(&address, bytes, granularity, 0, 0).of("MemAddressReserve"); err != nil {
		return device.Mapping{}, err
	}
	if err := d.mapAt(address, m, bytes, ordinals); err != nil {
		cu.MemAddressFree(address, bytes)
		return device.Mapping{}, err
	}
	return device.Mapping{Address: address, Unmap: func() {
		cu.MemUnmap(address, bytes)
		cu.MemAddressFree(address, bytes)
	}}, nil
}

func (d *Device) mapAt(address uintptr, m memory, bytes uint64, ordinals []int32) error {
	if err := cu.MemMap(address, bytes, 0, m, 0).of("MemMap"); err != nil {
		return err
	}
	access := make([]accessDescription, len(ordinals))
	for i, ordinal := range ordinals {
		access[i] = accessDescription{location{locationDevice, ordinal}, accessReadWrite}
	}
	err := cu.MemSetAccess(address, bytes, &access[0], uint64(len(access))).of("MemSetAccess")
	if err != nil {
		cu.MemUnmap(address, bytes)
	}
	return err
}

// Allocate implements device.Device.
func (d *Device) Allocate(bytes uint64) (device.Mapping, error) {
	return d.create(bytes, append(d.Peers(), d.Ordinal), func(memory, uintptr) error { return nil })
}

// createZeroed returns zeroed memory that only this GPU maps, and passes its handle to use.
func (d *Device) createZeroed(bytes int, use func(memory) error) (device.Mapping, error) {
	return d.create(uint64(bytes), []int32{d.Ordinal}, func(m memory, address uintptr) error {
		if err := d.Zero(address, bytes); err != nil {
			return err
		}
		return use(m)
	})
}

// Zeroed implements accel.Vendor.
func (d *Device) Zeroed(bytes int) (device.Mapping, error) {
	return d.createZeroed(bytes, func(memory) error { return nil })
}

// dmaBuf holds the entry point that not every driver has.
var dmaBuf struct {
	MemGetHandleForAddressRange func(fd *int32, address uintptr, bytes uint64, kind int32, flags uint64) result
}

// DMABuf implements device.Lender.
func (d *Device) DMABuf(address uintptr, bytes int) (*os.File, error) {
	const attributeDMABuf, kindDMABuf = 124, 1
	if dmaBuf.MemGetHandleForAddressRange == nil || d.Attribute(attributeDMABuf) == 0 {
		return nil, errors.New("the driver has no DMA-BUF")
	}
	var fd int32
	err := d.Within(func() error {
		return dmaBuf.MemGetHandleForAddressRange(&fd, address, rounded(uint64(bytes)), kindDMABuf, 0).of("MemGetHandleForAddressRange")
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
		return d.MapHost(file, total, offset, bytes)
	}
	err = d.Within(func() error {
		var m memory
		if err := cu.MemImportFromShareableHandle(&m, file.Fd(), handleFile).of("MemImportFromShareableHandle"); err != nil {
			return err
		}
		defer cu.MemRelease(m)
		mapping, err = d.mapFor(m, rounded(uint64(total)), []int32{d.Ordinal})
		return err
	})
	mapping.Address += uintptr(offset)
	return mapping, err
}
