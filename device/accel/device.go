package accel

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
)

// Vendor is what the two drivers do in different ways, for one GPU. Unless a method says otherwise,
// that GPU is current when it is called.
type Vendor interface {
	// Switch makes the GPU current on a locked thread, and returns what Restore needs to undo that.
	Switch() (previous uintptr, err error)
	Restore(previous uintptr)
	// CheckAlive fails once the GPU's handles are gone. Any GPU may be current.
	CheckAlive() error

	// LoadKernels loads all code now: a lazy load could wait behind a kernel that waits for us.
	LoadKernels() (Kernels, error)
	// Launch launches a kernel of one parameter. With overlaps it may start before its predecessor ends.
	Launch(function uintptr, s device.Stream, blocks, threads int, overlaps bool, parameter []byte) error

	CreateStream(flags uint32) (device.Stream, error)
	// StreamID tells a stream from any other that may still hold work. It is not asked during a capture.
	StreamID(device.Stream) (uint64, error)
	// WaitCounter makes a stream wait until a counter, which may wrap, has reached a value.
	WaitCounter(s device.Stream, address uintptr, value uint32) error
	// WaitInGraph makes each replay of a stream's capture wait for an event that is recorded outside it.
	WaitInGraph(device.Stream, Graph, Event) error
	// QueueCopy copies between memory of any kinds.
	QueueCopy(to, from uintptr, bytes uint64, s device.Stream) error

	// Zeroed implements gpu.Memory. Any GPU may be current.
	Zeroed(bytes int) (device.Mapping, error)
	// Release runs a function that frees something, and does not wait for the application's kernels
	// even if that does. Any GPU may be current.
	Release(free func())
}

// Kernels is the loaded code.
type Kernels struct {
	Module    uintptr
	Functions [gpu.Kernels]uintptr
	// CanOverlap holds if the code waits for its predecessor itself.
	CanOverlap bool
}

// Device is the part of a device.Device that is the same for both vendors.
type Device struct {
	Ordinal int32

	api    *API
	vendor Vendor
	// loaded is nil until the kernels are.
	loading     sync.Mutex
	loaded      *Kernels
	launchOrder launchOrder

	mutex sync.Mutex
	// copies is the stream of Read, Write and Zero, made at first use.
	copies stream

	recordMutex sync.Mutex
	// spareRecords are never freed, since freeing pinned memory waits for the whole GPU.
	spareRecords []pinnedRecord
}

// New returns a GPU. It makes no driver call.
func New(api *API, vendor Vendor, ordinal int32) *Device {
	return &Device{Ordinal: ordinal, api: api, vendor: vendor}
}

// kernels loads the kernels at the first call that finds room for them.
func (d *Device) kernels() (loaded Kernels, err error) {
	d.loading.Lock()
	defer d.loading.Unlock()
	if d.loaded != nil {
		return *d.loaded, nil
	}
	if err = d.Within(func() (err error) { loaded, err = d.vendor.LoadKernels(); return err }); err == nil {
		d.loaded = &loaded
	}
	return loaded, err
}

// LoadEarly implements device.Loader.
func (d *Device) LoadEarly() {
	_ = fault.Guard(func() error { _, err := d.kernels(); return err })
}

// Attribute is 0 for one that the driver does not know.
func (d *Device) Attribute(attribute int32) int {
	var value int32
	d.api.DeviceGetAttribute(&value, attribute, d.Ordinal)
	return int(value)
}

// Identify returns an Info with the GPU's ordinal and names.
func (d *Device) Identify() (device.Info, error) {
	var uuid [16]byte
	var busID, name [96]byte
	err := cmp.Or(
		d.api.Check(d.api.DeviceGetUuid(&uuid, d.Ordinal), "DeviceGetUuid"),
		d.api.Check(d.api.DeviceGetPCIBusId(&busID[0], int32(len(busID)), d.Ordinal), "DeviceGetPCIBusId"),
		d.api.Check(d.api.DeviceGetName(&name[0], int32(len(name)), d.Ordinal), "DeviceGetName"))
	return device.Info{
		Ordinal: int(d.Ordinal), UUID: fmt.Sprintf("%x", uuid), Name: unix.ByteSliceToString(name[:]),
		BusID: strings.ToLower(unix.ByteSliceToString(busID[:])),
	}, err
}

// Peers returns the other GPUs of the process that can reach this one's memory.
func (d *Device) Peers() (ordinals []int32) {
	for other := range d.api.Count() {
		var canAccess int32
		if other != d.Ordinal && d.api.DeviceCanAccessPeer(&canAccess, other, d.Ordinal) == 0 && canAccess != 0 {
			ordinals = append(ordinals, other)
		}
	}
	return ordinals
}

// LoadModule loads an image of the kernels on the current GPU.
func (d *Device) LoadModule(image []byte) (loaded Kernels, err error) {
	err = d.api.Check(d.api.ModuleLoadData(&loaded.Module, &image[0]), "ModuleLoadData")
	for kernel := gpu.Kernel(0); kernel < gpu.Kernels && err == nil; kernel++ {
		err = d.api.Check(d.api.ModuleGetFunction(&loaded.Functions[kernel], loaded.Module, kernel.Name()), "ModuleGetFunction")
	}
	return loaded, err
}

// Visit is Enter for the path of every call: it allocates nothing. Leave undoes it.
func (d *Device) Visit() (previous uintptr, err error) {
	runtime.LockOSThread()
	if previous, err = d.vendor.Switch(); err != nil {
		runtime.UnlockOSThread()
	}
	return previous, err
}

// Leave undoes Visit.
func (d *Device) Leave(previous uintptr) {
	d.vendor.Restore(previous)
	runtime.UnlockOSThread()
}

// Enter implements device.Device.
func (d *Device) Enter() (func(), error) {
	previous, err := d.Visit()
	return func() { d.Leave(previous) }, err
}

// Within runs driver calls with the GPU current, without disturbing a capture in progress.
func (d *Device) Within(calls func() error) error {
	if err := d.vendor.CheckAlive(); err != nil {
		return err
	}
	previous, err := d.Visit()
	if err != nil {
		return err
	}
	defer d.Leave(previous)
	mode := int32(relaxed)
	if err := d.api.Check(d.api.ThreadExchangeStreamCaptureMode(&mode), "ThreadExchangeStreamCaptureMode"); err != nil {
		return err
	}
	defer d.api.ThreadExchangeStreamCaptureMode(&mode)
	return calls()
}

// Undoing returns a function that makes a call whose failure leaves nothing to do.
func (d *Device) Undoing(call func()) func() {
	return func() { _ = d.Within(func() error { call(); return nil }) }
}

// Pointee is what the driver knows of an address.
type Pointee struct {
	IsKnown bool
	// IsOnGPU is not set for pinned or managed memory.
	IsOnGPU bool
	Ordinal int32
}

// Judge returns why this GPU cannot use a buffer, or nil.
func (d *Device) Judge(p Pointee) error {
	if !p.IsKnown {
		return fmt.Errorf("is not memory that a GPU can use")
	}
	if p.IsOnGPU && p.Ordinal != d.Ordinal {
		return fmt.Errorf("is on GPU %d, but the communicator is on GPU %d", p.Ordinal, d.Ordinal)
	}
	return nil
}
