package platform

// This file turns the calls of cuda.go into HIP's, whose numbers are the same.

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"tutti/client/native"
)

// Values from hip_runtime_api.h.
const (
	hipAttributeMajor    = 23
	hipAttributeMinor    = 61
	hipInferredDirection = 4
)

// Probe sets these.
var usesHIP, isFNUZ bool

// IsFNUZ reports whether the 8-bit floats have that encoding, as on MI200 and MI300.
func (*GPU) IsFNUZ() bool { return isFNUZ }

var loadHIP = sync.OnceValues(func() (library native.Library, err error) {
	for _, name := range []string{"libamdhip64.so.7", "libamdhip64.so.6", filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "lib/libamdhip64.so")} {
		if library, err = native.Open(name); err == nil {
			break
		}
	}
	return library, err
})

// hipNames gives those that differ by more than their prefix and version.
var hipNames = map[string]string{
	"cuMemAlloc_v2": "hipMalloc", "cuMemHostAlloc": "hipHostMalloc", "cuStreamCreate": "hipStreamCreateWithFlags", "cuEventCreate": "hipEventCreateWithFlags",
}

func hipNameOf(name string) string {
	if known, isKnown := hipNames[name]; isKnown {
		return known
	}
	return "hip" + strings.TrimSuffix(strings.TrimPrefix(name, "cu"), "_v2")
}

func hip(name string, args ...uintptr) error { return callIn(loadHIP, name, args...) }

func hipErrorName(code int32) string {
	fn, err := entryPoint("hipGetErrorString", loadHIP)
	if err != nil {
		return err.Error()
	}
	return native.String(fn.Call(uintptr(code)))
}

// asHIP makes the call that HIP has for one of CUDA's.
func asHIP(name string, args ...uintptr) error {
	switch name {
	case "cuMemcpyAsync":
		return hip("hipMemcpyAsync", args[0], args[1], args[2], hipInferredDirection, args[3])
	case "cuStreamWaitValue32_v2":
		return hip("hipStreamWaitValue32", args[0], args[1], args[2], args[3], 1<<32-1)
	}
	return hip(hipNameOf(name), args...)
}

func hipNumber(name string, args ...uintptr) (int32, error) {
	return native.Out[int32](func(out uintptr) error { return hip(name, append([]uintptr{out}, args...)...) })
}

func probeHIP() (Machine, error) {
	count, err := hipNumber("hipGetDeviceCount")
	if err != nil {
		return Machine{}, fmt.Errorf("%w: %w", errNoGPU, err)
	}
	usesHIP = true
	major, majorErr := hipNumber("hipDeviceGetAttribute", hipAttributeMajor, 0)
	minor, minorErr := hipNumber("hipDeviceGetAttribute", hipAttributeMinor, 0)
	isFNUZ = major == 9 && minor < 5
	return Machine{GPUs: int(count), MPS: true, IsAMD: true}, cmp.Or(majorErr, minorErr)
}
