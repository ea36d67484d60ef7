// Package hip is the device for AMD's GPUs. It loads HIP's runtime at run time, and needs ROCm 6.0.
package hip

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/ebitengine/purego"

	"tutti/core/fault"
	"tutti/device"
	"tutti/device/accel"
)

const (
	errorInsufficientDriver    accel.Result = 35
	errorNoDevice              accel.Result = 100
	errorInvalidDevice         accel.Result = 101
	errorPeerAccessIsEnabled   accel.Result = 704
	oldestVersion, versionUnit              = 6, 10_000_000
)

// renamed gives the accel.Entries that HIP does not spell as CUDA does.
var renamed = map[string]string{
	"DeviceGetCount": "GetDeviceCount", "EventCreate": "EventCreateWithFlags", "StreamGetCaptureInfo": "StreamGetCaptureInfo_v2",
	"MemHostRegister": "HostRegister", "MemHostUnregister": "HostUnregister", "MemHostGetDevicePointer": "HostGetDevicePointer",
}

var api = accel.API{
	Symbol: func(field string) string { return "hip" + cmp.Or(renamed[field], field) },
	Explain: func(r accel.Result) string {
		// The application would otherwise find this error at its next check.
		basics.GetLastError()
		return fmt.Sprintf("HIP error %d: %s", r, basics.GetErrorString(r))
	},
}

// basics holds the entry points that every version has.
var basics struct {
	GetErrorString    func(accel.Result) string
	GetLastError      func() accel.Result
	GetDeviceCount    func(*int32) accel.Result
	RuntimeGetVersion func(*int32) accel.Result
}

// runtime holds the others that are not among the accel.Entries, in the same way.
var runtime struct {
	DeviceEnablePeerAccess func(peer int32, flags uint32) accel.Result

	ExtMallocWithFlags   func(address *uintptr, bytes uint64, flags uint32) accel.Result
	Free                 func(address uintptr) accel.Result
	IpcGetMemHandle      func(*memoryHandle, uintptr) accel.Result
	IpcCloseMemHandle    func(address uintptr) accel.Result
	MemcpyAsync          func(to, from uintptr, bytes uint64, kind int32, s device.Stream) accel.Result
	PointerGetAttributes func(*pointerAttributes, uintptr) accel.Result

	StreamCreateWithPriority func(s *device.Stream, flags uint32, priority int32) accel.Result
	GraphAddEventWaitNode    func(added *accel.Node, g accel.Graph, after *accel.Node, count uint64, e accel.Event) accel.Result

	GetDevice, SetDevice, IpcOpenMemHandle, ModuleLaunchKernel uintptr
}

// Tables returns the tables of entry points, and Symbol the name of each, for checks against HIP's headers.
func Tables() (tables []any, symbol func(field string) string) {
	return []any{basics, runtime, api.Entries}, api.Symbol
}

// ErrAbsent means that the machine has no HIP runtime, or that the runtime shows no GPU.
var ErrAbsent = errors.New("no HIP device")

// Driver is HIP's runtime.
type Driver struct{}

// Load loads and initialises the runtime, once.
var Load = sync.OnceValues(func() (device.Driver, error) {
	library, err := openLibrary()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}
	lookUp := func(symbol string) uintptr {
		address, _ := purego.Dlsym(library, symbol)
		return address
	}
	if err := api.Bind(&basics, lookUp); err != nil {
		return nil, err
	}
	var count, version int32
	switch r := basics.GetDeviceCount(&count); r {
	case errorNoDevice, errorInvalidDevice, errorInsufficientDriver:
		return nil, fmt.Errorf("%w: %w", ErrAbsent, api.Check(r, "GetDeviceCount"))
	default:
		if err := cmp.Or(api.Check(r, "GetDeviceCount"), api.Check(basics.RuntimeGetVersion(&version), "RuntimeGetVersion")); err != nil {
			return nil, err
		}
	}
	if version < oldestVersion*versionUnit {
		return nil, fault.Driver.Errorf("HIP %d is older than %d.0", version/versionUnit, oldestVersion)
	}
	return Driver{}, cmp.Or(api.Bind(&runtime, lookUp), api.Bind(&api.Entries, lookUp))
})

// openLibrary prefers a runtime that the process has loaded, as PyTorch brings its own. A second one
// would not know the application's streams.
func openLibrary() (library uintptr, err error) {
	const onlyIfLoaded = 4
	names := []string{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"}
	for _, name := range names {
		if library, err = purego.Dlopen(name, purego.RTLD_NOW|onlyIfLoaded); err == nil {
			return library, nil
		}
	}
	for _, name := range append(names, filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "lib/libamdhip64.so")) {
		if library, err = purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL); err == nil {
			return library, nil
		}
	}
	return 0, fmt.Errorf("libamdhip64 cannot be loaded, by name or from ROCM_PATH: %w", err)
}

// devices holds a func() (device.Device, error) for each ordinal.
var devices sync.Map

// Current implements device.Driver.
func (d Driver) Current() (device.Device, error) {
	ordinal, err := currentOrdinal()
	if err != nil {
		return nil, err
	}
	return d.Open(int(ordinal))
}

// Open implements device.Driver.
func (Driver) Open(ordinal int) (device.Device, error) {
	if err := api.CheckOrdinal(ordinal); err != nil {
		return nil, err
	}
	open, _ := devices.LoadOrStore(ordinal, sync.OnceValues(func() (device.Device, error) { return newDevice(int32(ordinal)) }))
	return open.(func() (device.Device, error))()
}
