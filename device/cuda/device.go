package cuda

import (
	"fmt"
	"runtime"
	"sync"

	"tutti/core/fault"
	"tutti/device"
	"tutti/device/accel"
	"tutti/device/gpu"
	"tutti/device/kernels"
)

// Device attributes.
const (
	attributeMultiprocessors = 16
	attributeMajor           = 75
	attributeMinor           = 76
	attributeFileHandles     = 103
	attributeRDMAWithVMM     = 110
	attributeMulticast       = 132
	attributeMPSEnabled      = 133
)

// Device is a GPU in one context. All communicators of that context share it.
type Device struct {
	*accel.Device
	context context
	id      uint64
	info    device.Info
}

// devices is keyed by the context's id, which unlike its handle is not reused after a reset.
var devices sync.Map

// Current implements device.Driver. A thread with no context is on the first GPU, as for the runtime.
func (d Driver) Current() (device.Device, error) {
	c, err := currentContext()
	if err != nil {
		return nil, err
	}
	if c == 0 {
		return d.Open(0)
	}
	var ordinal int32
	var id uint64
	if err := cu.CtxGetDevice(&ordinal).of("CtxGetDevice"); err != nil {
		return nil, err
	}
	// A primary context that was reset is still current, and comes back to life when retained.
	if cu.CtxGetId(c, &id) != 0 {
		return d.Open(int(ordinal))
	}
	return deviceIn(c, ordinal)
}

// Open implements device.Driver. Like the runtime, it keeps the primary context for good.
func (Driver) Open(ordinal int) (device.Device, error) {
	if err := api.CheckOrdinal(ordinal); err != nil {
		return nil, err
	}
	var c context
	if err := cu.DevicePrimaryCtxRetain(&c, int32(ordinal)).of("DevicePrimaryCtxRetain"); err != nil {
		return nil, err
	}
	return deviceIn(c, int32(ordinal))
}

func deviceIn(c context, ordinal int32) (device.Device, error) {
	var id uint64
	if err := cu.CtxGetId(c, &id).of("CtxGetId"); err != nil {
		return nil, err
	}
	known, isKnown := devices.Load(id)
	if !isKnown {
		d := &Device{context: c, id: id}
		d.Device = accel.New(&api, d, ordinal)
		if err := d.describe(); err != nil {
			return nil, err
		}
		known, _ = devices.LoadOrStore(id, d)
	}
	return known.(*Device), nil
}

func (d *Device) describe() (err error) {
	if d.info, err = d.Identify(); err != nil {
		return err
	}
	d.info.Capability = 10*d.Attribute(attributeMajor) + d.Attribute(attributeMinor)
	d.info.Lanes, d.info.IsConcurrent = d.Attribute(attributeMultiprocessors), d.Attribute(attributeMPSEnabled) != 0
	d.info.CanMulticast = hasMulticast && d.Attribute(attributeMulticast) != 0
	if d.Attribute(attributeFileHandles) == 0 {
		return fault.InvalidUsage.Errorf("GPU %d (%s) cannot share memory through cuMem, which Tutti needs", d.Ordinal, d.info.Name)
	}
	return nil
}

// Info implements device.Device.
func (d *Device) Info() device.Info { return d.info }

// Switch implements accel.Vendor.
func (d *Device) Switch() (uintptr, error) {
	previous, err := currentContext()
	if err == nil && previous != d.context {
		err = setContext(d.context)
	}
	return uintptr(previous), err
}

// Restore implements accel.Vendor.
func (d *Device) Restore(previous uintptr) {
	if context(previous) != d.context {
		_ = setContext(context(previous))
	}
}

// CheckAlive implements accel.Vendor. After a reset, using the handles of our streams and events could crash.
func (d *Device) CheckAlive() error {
	if id := uint64(0); cu.CtxGetId(d.context, &id) != 0 || id != d.id {
		return fault.Driver.Errorf("the CUDA context on GPU %d was reset or destroyed", d.Ordinal)
	}
	return nil
}

// LoadKernels implements accel.Vendor.
func (d *Device) LoadKernels() (accel.Kernels, error) {
	image := kernels.CUDA()
	if image == nil {
		return accel.Kernels{}, fault.InvalidUsage.Errorf("this build of Tutti has no GPU kernels: install nvcc, micromamba or conda and run make again, or set TUTTI_DEVICE=host if the buffers are in host memory")
	}
	loaded, err := d.LoadModule(image)
	if err != nil {
		return loaded, fmt.Errorf("loading the kernels on a GPU of compute capability %d: %w", d.info.Capability, err)
	}
	const attributePTXVersion = 5
	var version int32
	err = cu.FuncGetAttribute(&version, attributePTXVersion, loaded.Functions[gpu.KernelRun]).of("FuncGetAttribute")
	loaded.CanOverlap = version >= 90
	return loaded, err
}

// CreateStream implements accel.Vendor.
func (*Device) CreateStream(flags uint32) (s stream, err error) {
	err = cu.StreamCreate(&s, flags).of("StreamCreate")
	return s, err
}

// WaitInGraph implements accel.Vendor.
func (*Device) WaitInGraph(s stream, _ accel.Graph, e accel.Event) error {
	const external = 1
	return api.WaitEvent(s, e, external)
}

// Release implements accel.Vendor.
func (*Device) Release(free func()) { free() }

// CheckPointer implements device.Device.
func (d *Device) CheckPointer(address uintptr) error {
	const attributeMemoryType, attributeIsManaged, attributeOrdinal, onDevice = 2, 8, 9, 2
	var pinner runtime.Pinner
	defer pinner.Unpin()
	found := new(struct{ kind, isManaged, ordinal int32 })
	attributes := []int32{attributeMemoryType, attributeIsManaged, attributeOrdinal}
	values := []uintptr{accel.PinAt(&pinner, &found.kind), accel.PinAt(&pinner, &found.isManaged), accel.PinAt(&pinner, &found.ordinal)}
	err := d.Within(func() error {
		return cu.PointerGetAttributes(uint32(len(attributes)), &attributes[0], &values[0], address).of("PointerGetAttributes")
	})
	return d.Judge(accel.Pointee{
		IsKnown: err == nil && found.kind != 0, IsOnGPU: found.kind == onDevice && found.isManaged == 0, Ordinal: found.ordinal,
	})
}
