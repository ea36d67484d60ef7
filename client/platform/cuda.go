package platform

// This file holds every call that a client makes to the CUDA driver.

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"tutti/client/native"
)

// Values from cuda.h.
const (
	errorNotReady        = 600
	attributeMPSEnabled  = 133
	hostAllocPortable    = 1
	hostAllocDeviceMap   = 2
	streamNonBlocking    = 1
	eventDisableTiming   = 2
	waitValueGreaterOrEq = 0
)

var errNoGPU = errors.New("no GPU is available")

var (
	loadDriver  = sync.OnceValues(func() (native.Library, error) { return native.Open("libcuda.so.1") })
	entryPoints sync.Map // name to native.Func
)

type driverError struct {
	call string
	code int32
}

func (e driverError) Error() string {
	if strings.HasPrefix(e.call, "hip") {
		return fmt.Sprintf("%s: %s (%d)", e.call, hipErrorName(e.code), e.code)
	}
	name, _ := native.Out[uintptr](func(name uintptr) error { return cu("cuGetErrorName", uintptr(e.code), name) })
	return fmt.Sprintf("%s: %s (%d)", e.call, native.String(name), e.code)
}

func entryPoint(name string, load func() (native.Library, error)) (native.Func, error) {
	if fn, ok := entryPoints.Load(name); ok {
		return fn.(native.Func), nil
	}
	driver, err := load()
	if err != nil {
		return 0, err
	}
	fn, err := driver.Lookup(name)
	if err == nil {
		entryPoints.Store(name, fn)
	}
	return fn, err
}

// cu calls the driver function that is exported under the name.
func cu(name string, args ...uintptr) error {
	if usesHIP {
		return asHIP(name, args...)
	}
	return callIn(loadDriver, name, args...)
}

func callIn(load func() (native.Library, error), name string, args ...uintptr) error {
	fn, err := entryPoint(name, load)
	if err != nil {
		return err
	}
	if code := int32(fn.Call(args...)); code != 0 {
		return driverError{name, code}
	}
	return nil
}

// cuOut calls a driver function whose first argument receives its result.
func cuOut[T any](name string, args ...uintptr) (T, error) {
	return native.Out[T](func(out uintptr) error { return cu(name, append([]uintptr{out}, args...)...) })
}

func probeCUDA() (Machine, error) {
	if err := cu("cuInit", 0); err != nil {
		return Machine{}, fmt.Errorf("%w: %w", errNoGPU, err)
	}
	count, err := cuOut[int32]("cuDeviceGetCount")
	if err != nil {
		return Machine{}, err
	}
	if count == 0 {
		return Machine{}, errNoGPU
	}
	device, err := cuOut[int32]("cuDeviceGet", 0)
	if err != nil {
		return Machine{}, err
	}
	// Drivers before 12.3 do not say.
	mps, _ := cuOut[int32]("cuDeviceGetAttribute", attributeMPSEnabled, uintptr(device))
	return Machine{GPUs: int(count), MPS: mps != 0}, nil
}

// DriverVersion is the newest CUDA that the driver serves, as in 12040, or 0.
func DriverVersion() int {
	version, _ := cuOut[int32]("cuDriverGetVersion")
	return int(version)
}

// Context is a CUDA context, or with HIP one more than a device's ordinal. Zero is none, which HIP does not have.
type Context uintptr

// CurrentContext returns the calling thread's context.
func CurrentContext() (Context, error) {
	if usesHIP {
		ordinal, err := hipNumber("hipGetDevice")
		return Context(ordinal + 1), err
	}
	return cuOut[Context]("cuCtxGetCurrent")
}

// MakeCurrent makes c the calling thread's context.
func (c Context) MakeCurrent() error {
	if usesHIP {
		return hip("hipSetDevice", uintptr(c)-1)
	}
	return cu("cuCtxSetCurrent", uintptr(c))
}

// GPU is a CUDA device with its primary context, the one that the CUDA runtime uses. Its methods
// need that context to be current.
//
// Allocating may wait for every kernel of the context. Ranks that share a process and a GPU must
// therefore allocate before any of them has a collective in flight.
type GPU struct {
	Context
	Ordinal int
}

func openGPU(ordinal int) (*GPU, error) {
	if usesHIP {
		gpu := &GPU{Context(ordinal + 1), ordinal}
		return gpu, gpu.MakeCurrent()
	}
	device, err := cuOut[int32]("cuDeviceGet", uintptr(ordinal))
	if err != nil {
		return nil, err
	}
	context, err := cuOut[Context]("cuDevicePrimaryCtxRetain", uintptr(device))
	if err != nil {
		return nil, err
	}
	return &GPU{context, ordinal}, context.MakeCurrent()
}

func (*GPU) String() string { return "GPU memory" }

// Alloc implements Device with the kind of memory that cudaMalloc gives.
func (*GPU) Alloc(size int) (uintptr, error) { return cuOut[uintptr]("cuMemAlloc_v2", uintptr(size)) }

// FreeBytes is the GPU's memory that no process uses.
func (*GPU) FreeBytes() (int, error) {
	sizes, err := native.Out[[2]int](func(out uintptr) error { return cu("cuMemGetInfo_v2", out, out+8) })
	return sizes[0], err
}

// AllocPinned implements Device. Addressing is unified, so the GPU sees the memory at the same address.
func (*GPU) AllocPinned(size int) ([]byte, error) {
	address, err := cuOut[uintptr]("cuMemHostAlloc", uintptr(size), hostAllocPortable|hostAllocDeviceMap)
	if err != nil {
		return nil, err
	}
	return native.Bytes(address, size), nil
}

// NewStream implements Device.
func (*GPU) NewStream() (Stream, error) { return cuOut[Stream]("cuStreamCreate", streamNonBlocking) }

// DestroyStream returns at once, except with HIP. What is queued on the stream still runs.
func (*GPU) DestroyStream(stream Stream) error { return cu("cuStreamDestroy_v2", stream) }

// Copy implements Device.
func (*GPU) Copy(dst, src uintptr, size int, stream Stream) error {
	return cu("cuMemcpyAsync", dst, src, uintptr(size), stream)
}

// Sync implements Device.
func (*GPU) Sync(stream Stream) error { return cu("cuStreamSynchronize", stream) }

// Idle reports whether all that was queued on the stream has finished.
func (*GPU) Idle(stream Stream) (bool, error) {
	err := cu("cuStreamQuery", stream)
	if failure, ok := errors.AsType[driverError](err); ok && failure.code == errorNotReady {
		return false, nil
	}
	return err == nil, err
}

// Hold keeps the stream waiting until the 32-bit word of pinned memory has reached the value.
func (*GPU) Hold(stream Stream, word uintptr, value uint32) error {
	return cu("cuStreamWaitValue32_v2", stream, word, uintptr(value), waitValueGreaterOrEq)
}

// Follow makes a stream wait for what is queued on the leader now. Under capture it forks or joins.
func (*GPU) Follow(stream, leader Stream) error {
	event, err := cuOut[uintptr]("cuEventCreate", eventDisableTiming)
	if err != nil {
		return err
	}
	return errors.Join(cu("cuEventRecord", event, leader), cu("cuStreamWaitEvent", stream, event, 0),
		cu("cuEventDestroy_v2", event))
}

// CaptureMode says which threads a capture forbids to make calls that could synchronise.
type CaptureMode uintptr

// The capture modes, numbered as CUstreamCaptureMode.
const (
	CaptureGlobal CaptureMode = iota
	CaptureThreadLocal
)

// Graph is an executable CUDA graph.
type Graph uintptr

// Capture turns what record queues on the stream into a graph. It calls ended between the capture and
// the instantiation, which is illegal while any thread is in a global capture.
func (*GPU) Capture(stream Stream, mode CaptureMode, record func() error, ended func()) (Graph, error) {
	if err := cu("cuStreamBeginCapture_v2", stream, uintptr(mode)); err != nil {
		return 0, err
	}
	recordErr := record()
	template, err := native.Out[uintptr](func(out uintptr) error { return cu("cuStreamEndCapture", stream, out) })
	if err != nil {
		return 0, errors.Join(recordErr, err)
	}
	ended()
	graph, err := cuOut[Graph]("cuGraphInstantiateWithFlags", template, 0)
	if err == nil {
		// Left to the first launch, the upload can wait for the kernel of a rank on another thread.
		err = errors.Join(cu("cuGraphUpload", uintptr(graph), stream), cu("cuStreamSynchronize", stream))
	}
	return graph, errors.Join(recordErr, err, cu("cuGraphDestroy", template))
}

// Launch queues one replay.
func (g Graph) Launch(stream Stream) error { return cu("cuGraphLaunch", uintptr(g), stream) }

// Destroy releases the graph.
func (g Graph) Destroy() error { return cu("cuGraphExecDestroy", uintptr(g)) }
