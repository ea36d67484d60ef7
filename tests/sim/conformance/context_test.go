package conformance

import (
	"testing"

	"tutti/client/native"
	"tutti/tests/sim/cu"
)

func idOf(d cu.Driver, query string, handle uintptr) (id uint64) {
	d.Helper()
	d.Do(query, handle, &id)
	return id
}

func TestErrorNames(t *testing.T) {
	d := cu.Start(t)
	var name uintptr
	d.Do("cuGetErrorName", cu.CaptureUnsupported, &name)
	cu.Equal(t, "the name", native.String(name), "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED")
	d.Expect(cu.InvalidValue, "cuGetErrorName", 12345, &name)
}

func TestDevices(t *testing.T) {
	d := cu.Start(t)
	const virtualMemory, posixDescriptors = 102, 103
	cu.Equal(t, "support for virtual memory", d.Get("cuDeviceGetAttribute", virtualMemory, 0), 1)
	cu.Equal(t, "support for descriptors", d.Get("cuDeviceGetAttribute", posixDescriptors, 0), 1)
	cu.Equal(t, "peer access to itself", d.Get("cuDeviceCanAccessPeer", 0, 0), 0)
	d.Expect(cu.InvalidDevice, "cuDeviceGet", new(int32), d.Get("cuDeviceGetCount"))
	var busID [16]byte
	d.Do("cuDeviceGetPCIBusId", &busID, len(busID), 0)
	cu.Equal(t, "the bus id's punctuation", [4]byte{busID[4], busID[7], busID[10], busID[12]}, [4]byte{':', ':', '.', 0})
}

func TestThreadWithoutContext(t *testing.T) {
	d := cu.Start(t)
	stream := d.Stream()
	onNewThread(func() {
		cu.Equal(t, "the current context", d.Get("cuCtxGetCurrent"), 0)
		d.Expect(cu.InvalidContext, "cuCtxGetDevice", new(int32))
		d.Expect(cu.InvalidContext, "cuMemAlloc", new(uintptr), 64)
		d.Expect(cu.InvalidContext, "cuStreamCreate", new(uintptr), 0)
		d.Expect(cu.InvalidContext, "cuEventCreate", new(uintptr), 0)
		d.Expect(cu.InvalidContext, "cuStreamQuery", 0)
		d.Expect(cu.Success, "cuStreamQuery", stream)
		d.Do("cuMemRelease", d.Create(0))
		d.Get("cuDevicePrimaryCtxRetain", 0)
		cu.Equal(t, "the current context after retaining one", d.Get("cuCtxGetCurrent"), 0)
	})
}

func TestSecondContext(t *testing.T) {
	d := cu.Start(t)
	primary, stream, event := d.Get("cuCtxGetCurrent"), d.Stream(), newEvent(d)
	cu.Equal(t, "the primary context, retained again", d.Use(0), primary)

	second := d.Get("cuCtxCreate", nil, 0, 0, 0)
	cu.Equal(t, "the current context", d.Get("cuCtxGetCurrent"), second)
	cu.Equal(t, "the current context's id", idOf(d, "cuCtxGetId", 0), idOf(d, "cuCtxGetId", second))
	cu.Equal(t, "whether ids differ", idOf(d, "cuCtxGetId", second) != idOf(d, "cuCtxGetId", primary), true)
	own := d.Stream()
	d.Expect(cu.InvalidHandle, "cuEventRecord", event, own)
	d.Expect(cu.Success, "cuEventRecord", event, stream)
	d.Expect(cu.Success, "cuStreamWaitEvent", own, event, 0)
	d.Do("cuCtxDestroy", second)
	cu.Equal(t, "the current context afterwards", d.Get("cuCtxGetCurrent"), primary)
}

func TestStreamIdsAreNotReused(t *testing.T) {
	d := cu.Start(t)
	seen := map[uint64]bool{idOf(d, "cuStreamGetId", 0): true}
	for range 8 {
		stream := d.Stream()
		seen[idOf(d, "cuStreamGetId", stream)] = true
		d.Do("cuStreamDestroy", stream)
	}
	cu.Equal(t, "the number of ids", len(seen), 9)
}
