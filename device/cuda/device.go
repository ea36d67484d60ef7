package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/device"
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
	context context
	id      uint64
	ordinal int32
	info    device.Info

	// kernels loads the kernels, once.
	kernels func() (kernelSet, error)

	mutex sync.Mutex
	// copies is the stream of Read, Write and zeroing, made at first use.
	copies stream
	// spareRecords are never freed, since freeing pinned memory waits for the whole GPU.
	spareRecords []pinnedRecord
}

type kernelSet struct {
	functions [gpu.Kernels]uintptr
	// canOverlap holds if the code waits for its predecessor itself.
	canOverlap bool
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
	if err := cu.CtxGetDevice(&ordinal).of("cuCtxGetDevice"); err != nil {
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
	if count := deviceCount(); ordinal < 0 || ordinal >= int(count) {
		return nil, fault.InvalidArgument.Errorf("there is no device %d among the %d visible", ordinal, count)
	}
	var c context
	if err := cu.DevicePrimaryCtxRetain(&c, int32(ordinal)).of("cuDevicePrimaryCtxRetain"); err != nil {
		return nil, err
	}
	return deviceIn(c, int32(ordinal))
}

func deviceCount() (count int32) {
	cu.DeviceGetCount(&count)
	return count
}

func deviceIn(c context, ordinal int32) (device.Device, error) {
	var id uint64
	if err := cu.CtxGetId(c, &id).of("cuCtxGetId"); err != nil {
		return nil, err
	}
	known, isKnown := devices.Load(id)
	if !isKnown {
		d := &Device{context: c, id: id, ordinal: ordinal}
		d.kernels = sync.OnceValues(d.loadKernels)
		if err := d.describe(); err != nil {
			return nil, err
		}
		known, _ = devices.LoadOrStore(id, d)
	}
	return known.(*Device), nil
}

// attribute is 0 for one that the driver does not know.
func (d *Device) attribute(attribute int32) int {
	var value int32
	cu.DeviceGetAttribute(&value, attribute, d.ordinal)
	return int(value)
}

func (d *Device) describe() error {
	var uuid [16]byte
	var busID, name [96]byte
	err := cmp.Or(
		cu.DeviceGetUuid(&uuid, d.ordinal).of("cuDeviceGetUuid"),
		cu.DeviceGetPCIBusId(&busID[0], int32(len(busID)), d.ordinal).of("cuDeviceGetPCIBusId"),
		cu.DeviceGetName(&name[0], int32(len(name)), d.ordinal).of("cuDeviceGetName"))
	d.info = device.Info{
		Ordinal: int(d.ordinal), UUID: fmt.Sprintf("%x", uuid), Name: unix.ByteSliceToString(name[:]),
		BusID:      strings.ToLower(unix.ByteSliceToString(busID[:])),
		Capability: 10*d.attribute(attributeMajor) + d.attribute(attributeMinor),
		Lanes:      d.attribute(attributeMultiprocessors), IsConcurrent: d.attribute(attributeMPSEnabled) != 0,
		CanMulticast: hasMulticast && d.attribute(attributeMulticast) != 0,
	}
	if err == nil && d.attribute(attributeFileHandles) == 0 {
		return fault.InvalidUsage.Errorf("GPU %d (%s) cannot share memory through cuMem, which Tutti needs", d.ordinal, d.info.Name)
	}
	return err
}

// Info implements device.Device.
func (d *Device) Info() device.Info { return d.info }

// enter makes the device's context current, and returns what leave needs to undo that.
func (d *Device) enter() (previous context, err error) {
	runtime.LockOSThread()
	if previous, err = currentContext(); err == nil && previous != d.context {
		err = setContext(d.context)
	}
	if err != nil {
		runtime.UnlockOSThread()
	}
	return previous, err
}

func (d *Device) leave(previous context) {
	if previous != d.context {
		_ = setContext(previous)
	}
	runtime.UnlockOSThread()
}

// Enter implements device.Device.
func (d *Device) Enter() (func(), error) {
	previous, err := d.enter()
	return func() { d.leave(previous) }, err
}

// within runs driver calls in the device's context, without disturbing a capture in progress.
func (d *Device) within(calls func() error) error {
	// After a reset our streams and events are gone, and using their handles could crash.
	if id := uint64(0); cu.CtxGetId(d.context, &id) != 0 || id != d.id {
		return fault.Driver.Errorf("the CUDA context on GPU %d was reset or destroyed", d.ordinal)
	}
	previous, err := d.enter()
	if err != nil {
		return err
	}
	defer d.leave(previous)
	const relaxed = 2
	mode := int32(relaxed)
	if err := cu.ThreadExchangeStreamCaptureMode(&mode).of("cuThreadExchangeStreamCaptureMode"); err != nil {
		return err
	}
	defer cu.ThreadExchangeStreamCaptureMode(&mode)
	return calls()
}

// loadKernels loads all code now: a lazy load could wait behind a kernel that waits for us.
func (d *Device) loadKernels() (kernelSet, error) {
	image := kernels.CUDA()
	if image == nil {
		return kernelSet{}, fault.InvalidUsage.Errorf("this build of Tutti has no GPU kernels: install nvcc, micromamba or conda and run make again, or set TUTTI_DEVICE=host if the buffers are in host memory")
	}
	const attributePTXVersion = 5
	var set kernelSet
	var module uintptr
	var version int32
	err := d.within(func() error {
		if err := cu.ModuleLoadData(&module, &image[0]).of("cuModuleLoadData"); err != nil {
			return fmt.Errorf("loading the kernels on a GPU of compute capability %d: %w", d.info.Capability, err)
		}
		for kernel := range gpu.Kernels {
			if err := cu.ModuleGetFunction(&set.functions[kernel], module, kernel.Name()).of("cuModuleGetFunction"); err != nil {
				return err
			}
		}
		return cu.FuncGetAttribute(&version, attributePTXVersion, set.functions[gpu.KernelRun]).of("cuFuncGetAttribute")
	})
	set.canOverlap = version >= 90
	return set, err
}

// CheckPointer implements device.Device.
func (d *Device) CheckPointer(address uintptr) error {
	const attributeMemoryType, attributeIsManaged, attributeOrdinal, onDevice = 2, 8, 9, 2
	var pinner runtime.Pinner
	defer pinner.Unpin()
	found := new(struct{ kind, isManaged, ordinal int32 })
	attributes := []int32{attributeMemoryType, attributeIsManaged, attributeOrdinal}
	values := []uintptr{pin(&pinner, &found.kind), pin(&pinner, &found.isManaged), pin(&pinner, &found.ordinal)}
	err := d.within(func() error {
		return cu.PointerGetAttributes(uint32(len(attributes)), &attributes[0], &values[0], address).of("cuPointerGetAttributes")
	})
	if err != nil || found.kind == 0 {
		return fmt.Errorf("is not memory that a GPU can use")
	}
	if found.kind == onDevice && found.isManaged == 0 && found.ordinal != d.ordinal {
		return fmt.Errorf("is on GPU %d, but the communicator is on GPU %d", found.ordinal, d.ordinal)
	}
	return nil
}
