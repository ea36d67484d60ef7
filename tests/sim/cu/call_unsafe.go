// Package cu calls whichever libcuda.so.1 the process finds, for tests of the driver itself.
package cu

import (
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/ebitengine/purego"

	"tutti/client/native"
)

// Result is a CUresult.
type Result int32

// The results that tests expect.
const (
	Success                     Result = 0
	InvalidValue                Result = 1
	InvalidDevice               Result = 101
	InvalidContext              Result = 201
	InvalidHandle               Result = 400
	IllegalState                Result = 401
	NotReady                    Result = 600
	HostMemoryAlreadyRegistered Result = 712
	HostMemoryNotRegistered     Result = 713
	LaunchFailed                Result = 719
	NotSupported                Result = 801
	CaptureUnsupported          Result = 900
	CaptureInvalidated          Result = 901
	CaptureUnjoined             Result = 904
	CaptureIsolation            Result = 905
	CaptureImplicit             Result = 906
	CapturedEvent               Result = 907
	CaptureWrongThread          Result = 908
)

var getProcAddress = sync.OnceValues(func() (native.Func, error) {
	library, err := native.Open("libcuda.so.1")
	if err != nil {
		return 0, err
	}
	return library.Lookup("cuGetProcAddress_v2")
})

// Load initialises the driver.
func Load() error {
	if _, err := getProcAddress(); err != nil {
		return err
	}
	if result := Try("cuInit", 0); result != Success {
		return fmt.Errorf("cuInit failed with error %d", result)
	}
	return nil
}

// Try calls an entry point as CUDA 12.1, the first with multicast, has it. Arguments are integers, nil, pointers and strings.
func Try(name string, arguments ...any) Result {
	const version, legacyDefaultStream = 12010, 1
	lookUp, _ := getProcAddress()
	var function uintptr
	if call(uintptr(lookUp), name, &function, version, legacyDefaultStream, nil) != Success || function == 0 {
		panic("the driver lacks " + name)
	}
	return call(function, arguments...)
}

func call(function uintptr, arguments ...any) Result {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	words := make([]uintptr, len(arguments))
	for i, argument := range arguments {
		if text, isText := argument.(string); isText {
			argument = &append([]byte(text), 0)[0]
		}
		switch value := reflect.ValueOf(argument); {
		case argument == nil:
		case value.CanInt():
			words[i] = uintptr(value.Int())
		case value.CanUint():
			words[i] = uintptr(value.Uint())
		default:
			pinner.Pin(argument)
			words[i] = value.Pointer()
		}
	}
	result, _, _ := purego.SyscallN(function, words...)
	return Result(result)
}

// Word is four bytes of pinned host memory.
type Word uintptr

// Host returns the word as the CPU reaches it.
func (w Word) Host() *atomic.Uint32 {
	return (*atomic.Uint32)(reflect.ValueOf(native.Bytes(uintptr(w), 4)).UnsafePointer())
}
