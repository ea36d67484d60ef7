package hip

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/device"
	"tutti/device/accel"
	"tutti/device/kernels"
)

const (
	attributeMajor, attributeMinor, attributeComputeUnits = 23, 61, 63

	waveThreads = 64
)

// Device is a GPU. All communicators on it share it.
type Device struct {
	*accel.Device
	info device.Info
	// target is the processor to which the kernels were compiled, or "" if there is none.
	target string
	// await is the kernel of WaitCounter.
	await uintptr
}

func newDevice(ordinal int32) (_ *Device, err error) {
	d := new(Device)
	d.Device = accel.New(&api, d, ordinal)
	if d.info, err = d.Identify(); err != nil {
		return nil, err
	}
	// Some GPUs have no unique id.
	d.info.UUID += "-" + d.info.BusID
	// A few compute units are left for the kernel of WaitCounter. Processes have queues of their own, which run at once.
	units := d.Attribute(attributeComputeUnits)
	d.info.Lanes, d.info.IsConcurrent = max(units-1-units/32, 1), true
	d.target = map[[2]int]string{{9, 0}: "gfx90a", {9, 4}: "gfx942", {9, 5}: "gfx950"}[[2]int{d.Attribute(attributeMajor), d.Attribute(attributeMinor)}]
	return d, nil
}

// Info implements device.Device. Its Capability is 0, since that is NVIDIA's.
func (d *Device) Info() device.Info { return d.info }

func currentOrdinal() (uintptr, error) {
	ordinal, r := accel.Ask(runtime.GetDevice)
	return ordinal, api.Check(r, "GetDevice")
}

// Switch implements accel.Vendor.
func (d *Device) Switch() (uintptr, error) {
	previous, err := currentOrdinal()
	if err == nil && previous != uintptr(d.Ordinal) {
		err = api.Check(accel.Call(runtime.SetDevice, uintptr(d.Ordinal), 0, 0, 0), "SetDevice")
	}
	return previous, err
}

// Restore implements accel.Vendor.
func (d *Device) Restore(previous uintptr) {
	if previous != uintptr(d.Ordinal) {
		accel.Call(runtime.SetDevice, previous, 0, 0, 0)
	}
}

// CheckAlive implements accel.Vendor. HIP does not tell of a reset, but checks the handles of streams itself.
func (*Device) CheckAlive() error { return nil }

// LoadKernels implements accel.Vendor.
func (d *Device) LoadKernels() (accel.Kernels, error) {
	if d.target == "" {
		return accel.Kernels{}, fault.InvalidUsage.Errorf("GPU %d (%s) is not a gfx90a, gfx942 or gfx950, for which the kernels are written", d.Ordinal, d.info.Name)
	}
	image := kernels.AMD(d.target)
	if image == nil {
		return accel.Kernels{}, fault.InvalidUsage.Errorf("this build of Tutti has no kernels for %s: run make again with %[1]s in AMD_ARCHS, and with ROCm installed "+
			"or AMD_CXX naming a clang++ that knows it; or set TUTTI_DEVICE=host if the buffers are in host memory", d.target)
	}
	loaded, err := d.LoadModule(image)
	if err != nil {
		return loaded, fmt.Errorf("loading the kernels for %s on %s: %w", d.target, d.info.Name, err)
	}
	return loaded, api.Check(api.ModuleGetFunction(&d.await, loaded.Module, "tuttiAwait"), "ModuleGetFunction")
}

// Launch implements accel.Vendor. The kernels' barriers need whole waves.
func (*Device) Launch(function uintptr, s device.Stream, blocks, threads int, _ bool, parameter []byte) error {
	if threads > 1 {
		threads = (threads + waveThreads - 1) &^ (waveThreads - 1)
	}
	return launch(function, s, blocks, threads, parameter)
}

// CreateStream implements accel.Vendor. Streams of one priority share four queues, so these take the
// priority that applications leave alone, and stay behind none of their kernels.
func (*Device) CreateStream(flags uint32) (s device.Stream, err error) {
	const lowest = 1
	err = api.Check(runtime.StreamCreateWithPriority(&s, flags, lowest), "StreamCreateWithPriority")
	return s, err
}

// StreamID implements accel.Vendor. Destroying a stream waits for its work, so its handle will do.
func (*Device) StreamID(s device.Stream) (uint64, error) {
	const perThread = 2
	if s == perThread {
		return 1<<63 | uint64(unix.Gettid()), nil
	}
	return uint64(s), nil
}

// WaitCounter implements accel.Vendor. hipStreamWaitValue32 does not allow for wrapping, and is
// documented for signal memory only. The counter must be aligned to 8 bytes.
func (d *Device) WaitCounter(s device.Stream, address uintptr, value uint32) error {
	var awaited [16]byte
	binary.LittleEndian.PutUint64(awaited[:], uint64(address))
	binary.LittleEndian.PutUint32(awaited[8:], value)
	return launch(d.await, s, 1, 1, awaited[:])
}

// WaitInGraph implements accel.Vendor. hipEventWaitExternal came only with ROCm 7.
func (*Device) WaitInGraph(s device.Stream, g accel.Graph, e accel.Event) error {
	var waiter accel.Node
	if err := api.Check(runtime.GraphAddEventWaitNode(&waiter, g, nil, 0, e), "GraphAddEventWaitNode"); err != nil {
		return err
	}
	return api.Check(api.StreamUpdateCaptureDependencies(s, &waiter, 1, 0), "StreamUpdateCaptureDependencies")
}

// QueueCopy implements accel.Vendor.
func (*Device) QueueCopy(to, from uintptr, bytes uint64, s device.Stream) error {
	const inferredDirection = 4
	return api.Check(runtime.MemcpyAsync(to, from, bytes, inferredDirection, s), "MemcpyAsync")
}

// pointerAttributes is a hipPointerAttribute_t.
type pointerAttributes struct {
	kind, ordinal int32
	_             [3]uintptr
}

// CheckPointer implements device.Device.
func (d *Device) CheckPointer(address uintptr) error {
	const unregistered, onDevice = 0, 2
	var found pointerAttributes
	err := d.Within(func() error { return api.Check(runtime.PointerGetAttributes(&found, address), "PointerGetAttributes") })
	return d.Judge(accel.Pointee{IsKnown: err == nil && found.kind != unregistered, IsOnGPU: found.kind == onDevice, Ordinal: found.ordinal})
}
