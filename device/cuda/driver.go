// Package cuda is the device for NVIDIA GPUs. It loads the driver at run time, and needs CUDA 12.0.
package cuda

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/ebitengine/purego"

	"tutti/core/fault"
	"tutti/device"
)

// The driver's handles.
type (
	context uintptr
	event   uintptr
	graph   uintptr
	node    uintptr
	memory  uint64
	stream  = device.Stream
)

// result is a CUresult.
type result int32

const (
	errorStubLibrary result = 34
	errorNoDevice    result = 100
	errorNotReady    result = 600
)

// cu holds the entry points, each under its name without "cu". Those that are plain addresses are
// on the path of every call, and go through trampolines.
var cu struct {
	Init           func(flags uint32) result
	GetErrorString func(result, **byte) result

	DeviceGetCount         func(*int32) result
	DeviceGetAttribute     func(value *int32, attribute, ordinal int32) result
	DeviceGetUuid          func(*[16]byte, int32) result
	DeviceGetPCIBusId      func(text *byte, size, ordinal int32) result
	DeviceGetName          func(text *byte, size, ordinal int32) result
	DeviceCanAccessPeer    func(can *int32, ordinal, peer int32) result
	DevicePrimaryCtxRetain func(*context, int32) result
	CtxGetDevice           func(*int32) result
	CtxGetId               func(context, *uint64) result

	ModuleLoadData    func(module *uintptr, image *byte) result
	ModuleGetFunction func(function *uintptr, module uintptr, name string) result
	FuncGetAttribute  func(value *int32, attribute int32, function uintptr) result

	MemCreate                    func(*memory, uint64, *allocationProperties, uint64) result
	MemRelease                   func(memory) result
	MemExportToShareableHandle   func(fd *int32, m memory, kind int32, flags uint64) result
	MemImportFromShareableHandle func(m *memory, fd uintptr, kind int32) result
	MemAddressReserve            func(address *uintptr, bytes, alignment uint64, hint uintptr, flags uint64) result
	MemAddressFree               func(address uintptr, bytes uint64) result
	MemMap                       func(address uintptr, bytes, offset uint64, m memory, flags uint64) result
	MemUnmap                     func(address uintptr, bytes uint64) result
	MemSetAccess                 func(address uintptr, bytes uint64, access *accessDescription, count uint64) result
	MemHostRegister              func(address uintptr, bytes uint64, flags uint32) result
	MemHostUnregister            func(address uintptr) result
	MemHostGetDevicePointer      func(onDevice *uintptr, onHost uintptr, flags uint32) result
	MemsetD8Async                func(address uintptr, value byte, bytes uint64, s stream) result
	MemcpyAsync                  func(to, from uintptr, bytes uint64, s stream) result
	PointerGetAttributes         func(count uint32, attributes *int32, values *uintptr, address uintptr) result

	StreamCreate                    func(*stream, uint32) result
	StreamDestroy                   func(stream) result
	StreamSynchronize               func(stream) result
	StreamUpdateCaptureDependencies func(s stream, nodes *node, count uint64, flags uint32) result
	ThreadExchangeStreamCaptureMode func(*int32) result
	EventCreate                     func(*event, uint32) result
	EventDestroy                    func(event) result
	EventQuery                      func(event) result

	GraphAddEventRecordNode func(added *node, g graph, after *node, count uint64, e event) result
	GraphAddDependencies    func(g graph, from, to *node, count uint64) result
	GraphRemoveDependencies func(g graph, from, to *node, count uint64) result
	UserObjectCreate        func(object *uintptr, argument, destructor uintptr, references, flags uint32) result
	GraphRetainUserObject   func(g graph, object uintptr, references, flags uint32) result

	CtxGetCurrent, CtxSetCurrent                    uintptr
	StreamGetCaptureInfo, StreamGetId               uintptr
	StreamWaitEvent, StreamWaitValue32, EventRecord uintptr
	LaunchKernelEx                                  uintptr
}

// ErrAbsent means that the machine has no CUDA driver, or that the driver shows no GPU.
var ErrAbsent = errors.New("no CUDA device")

// Driver is the CUDA driver.
type Driver struct{}

// Load loads and initialises the driver, once.
var Load = sync.OnceValues(func() (device.Driver, error) {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}
	if err := bind(library, &cu, 12000); err != nil {
		return nil, err
	}
	hasMulticast = bind(library, &multicast, 12010) == nil
	_ = bind(library, &dmaBuf, 12000)
	r := cu.Init(0)
	if r == errorNoDevice || r == errorStubLibrary {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, r.of("cuInit"))
	}
	return Driver{}, r.of("cuInit")
})

// bind fills a table with the entry points, as they were in a version of CUDA.
func bind(library uintptr, table any, version int32) error {
	address, err := purego.Dlsym(library, "cuGetProcAddress_v2")
	if err != nil {
		return fault.Driver.Errorf("the CUDA driver is older than 12.0: %v", err)
	}
	const legacyDefaultStream = 1
	var lookUp func(name string, address *uintptr, version int32, flags uint64, status *int32) result
	purego.RegisterFunc(&lookUp, address)
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		if lookUp("cu"+field.Name, &address, version, legacyDefaultStream, nil) != 0 || address == 0 {
			return fault.Driver.Errorf("the CUDA driver lacks cu%s", field.Name)
		}
		if value.Kind() == reflect.Func {
			purego.RegisterFunc(value.Addr().Interface(), address)
		} else {
			value.SetUint(uint64(address))
		}
	}
	return nil
}

// of returns the result of a call as an error, or nil.
func (r result) of(call string) error {
	if r == 0 {
		return nil
	}
	return fault.Driver.Errorf("%s failed with CUDA error %d: %s", call, r, r.text())
}
