// Package cuda is the device for NVIDIA GPUs. It loads the driver at run time, and needs CUDA 12.0.
package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/device"
	"tutti/device/accel"
)

// The driver's handles.
type (
	context uintptr
	memory  uint64
	stream  = device.Stream
)

// result is a CUresult.
type result int32

const (
	errorStubLibrary result = 34
	errorNoDevice    result = 100
)

var api = accel.API{
	Symbol: func(field string) string { return "cu" + field },
	Explain: func(r accel.Result) string {
		var text *byte
		cu.GetErrorString(result(r), &text)
		return fmt.Sprintf("CUDA error %d: %s", r, unix.BytePtrToString(text))
	},
}

// cu holds the entry points that are not among the accel.Entries, in the same way.
var cu struct {
	Init           func(flags uint32) result
	GetErrorString func(result, **byte) result

	DevicePrimaryCtxRetain func(*context, int32) result
	CtxGetDevice           func(*int32) result
	CtxGetId               func(context, *uint64) result

	FuncGetAttribute func(value *int32, attribute int32, function uintptr) result

	MemCreate                    func(*memory, uint64, *allocationProperties, uint64) result
	MemRelease                   func(memory) result
	MemExportToShareableHandle   func(fd *int32, m memory, kind int32, flags uint64) result
	MemImportFromShareableHandle func(m *memory, fd uintptr, kind int32) result
	MemAddressReserve            func(address *uintptr, bytes, alignment uint64, hint uintptr, flags uint64) result
	MemAddressFree               func(address uintptr, bytes uint64) result
	MemMap                       func(address uintptr, bytes, offset uint64, m memory, flags uint64) result
	MemUnmap                     func(address uintptr, bytes uint64) result
	MemSetAccess                 func(address uintptr, bytes uint64, access *accessDescription, count uint64) result
	PointerGetAttributes         func(count uint32, attributes *int32, values *uintptr, address uintptr) result

	StreamCreate func(*stream, uint32) result

	CtxGetCurrent, CtxSetCurrent, StreamGetId      uintptr
	StreamWaitValue32, MemcpyAsync, LaunchKernelEx uintptr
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
	if err := cmp.Or(bind(library, &cu, 12000), bind(library, &api.Entries, 12000)); err != nil {
		return nil, err
	}
	hasMulticast = bind(library, &multicast, 12010) == nil
	_ = bind(library, &dmaBuf, 12000)
	r := cu.Init(0)
	if r == errorNoDevice || r == errorStubLibrary {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, r.of("Init"))
	}
	return Driver{}, r.of("Init")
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
	return api.Bind(table, func(symbol string) (found uintptr) {
		if lookUp(symbol, &found, version, legacyDefaultStream, nil) != 0 {
			return 0
		}
		return found
	})
}

// of returns the result of the entry point in a field as an error, or nil.
func (r result) of(field string) error { return api.Check(accel.Result(r), field) }
