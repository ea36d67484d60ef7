// Package accel is what NVIDIA's and AMD's GPUs have in common as devices: the executor, the order of
// its launches, and pinned memory. Packages cuda and hip each add a Vendor.
package accel

import (
	"reflect"

	"github.com/ebitengine/purego"

	"tutti/core/fault"
	"tutti/device"
)

// The driver's handles.
type (
	// Event is a CUevent or a hipEvent_t.
	Event uintptr
	// Graph is a CUgraph or a hipGraph_t.
	Graph uintptr
	// Node is a node of a Graph.
	Node   uintptr
	stream = device.Stream
)

// Result is a CUresult or a hipError_t.
type Result int32

// The numbers that both drivers have.
const (
	errorNotReady    Result = 600
	errorInvalidated Result = 901

	streamNonBlocking             = 1
	disableTiming                 = 2
	relaxed                       = 2
	active, invalidated           = 1, 2
	portable, deviceMap           = 1, 2
	noDestructorSync, moveToGraph = 1, 1
)

// Entries holds the entry points that both drivers have, each under CUDA's name without "cu". Those that
// are plain addresses are on the path of every call, and go through trampolines.
type Entries struct {
	DeviceGetCount      func(*int32) Result
	DeviceGetAttribute  func(value *int32, attribute, ordinal int32) Result
	DeviceGetUuid       func(*[16]byte, int32) Result
	DeviceGetPCIBusId   func(text *byte, size, ordinal int32) Result
	DeviceGetName       func(text *byte, size, ordinal int32) Result
	DeviceCanAccessPeer func(can *int32, ordinal, peer int32) Result

	ModuleLoadData    func(module *uintptr, image *byte) Result
	ModuleGetFunction func(function *uintptr, module uintptr, name string) Result

	MemHostRegister         func(address uintptr, bytes uint64, flags uint32) Result
	MemHostUnregister       func(address uintptr) Result
	MemHostGetDevicePointer func(onDevice *uintptr, onHost uintptr, flags uint32) Result
	MemsetD8Async           func(address uintptr, value byte, bytes uint64, s stream) Result

	StreamDestroy                   func(stream) Result
	StreamSynchronize               func(stream) Result
	StreamUpdateCaptureDependencies func(s stream, nodes *Node, count uint64, flags uint32) Result
	ThreadExchangeStreamCaptureMode func(*int32) Result
	EventCreate                     func(*Event, uint32) Result
	EventDestroy                    func(Event) Result
	EventQuery                      func(Event) Result
	EventElapsedTime                func(milliseconds *float32, start, end Event) Result

	GraphAddEventRecordNode func(added *Node, g Graph, after *Node, count uint64, e Event) Result
	GraphAddDependencies    func(g Graph, from, to *Node, count uint64) Result
	GraphRemoveDependencies func(g Graph, from, to *Node, count uint64) Result
	UserObjectCreate        func(object *uintptr, argument, destructor uintptr, references, flags uint32) Result
	GraphRetainUserObject   func(g Graph, object uintptr, references, flags uint32) Result

	StreamGetCaptureInfo, StreamWaitEvent, EventRecord uintptr
}

// API is a loaded driver.
type API struct {
	Entries
	// Symbol returns the driver's name for a field of a table of entry points.
	Symbol func(field string) string
	// Explain words a result, as in "CUDA error 2: out of memory".
	Explain func(Result) string
}

// Bind fills a table like Entries. LookUp returns 0 for a symbol that the driver lacks.
func (a *API) Bind(table any, lookUp func(symbol string) uintptr) error {
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		switch address := lookUp(a.Symbol(field.Name)); {
		case address == 0:
			return fault.Driver.Errorf("the GPU's driver lacks %s", a.Symbol(field.Name))
		case value.Kind() == reflect.Func:
			purego.RegisterFunc(value.Addr().Interface(), address)
		default:
			value.SetUint(uint64(address))
		}
	}
	return nil
}

// Check returns the result of the entry point in a field as an error, or nil.
func (a *API) Check(r Result, field string) error {
	if r == 0 {
		return nil
	}
	return fault.Driver.Errorf("%s failed with %s", a.Symbol(field), a.Explain(r))
}

// Count returns the number of GPUs that the process can see.
func (a *API) Count() (count int32) {
	a.DeviceGetCount(&count)
	return count
}

// CheckOrdinal refuses a GPU that the process cannot see.
func (a *API) CheckOrdinal(ordinal int) error {
	if count := a.Count(); ordinal < 0 || ordinal >= int(count) {
		return fault.InvalidArgument.Errorf("there is no device %d among the %d visible", ordinal, count)
	}
	return nil
}
