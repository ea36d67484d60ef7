package conformance

import (
	"reflect"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/tests/sim/cu"
)

const (
	hostMemory, deviceMemory = 1, 2
	portableAndMapped        = 3
	hostBytes                = 64 << 10
)

// mapHost maps host memory, of a file if one is given, and returns its address.
func mapHost(t *testing.T, file int) uintptr {
	flags := unix.MAP_SHARED
	if file < 0 {
		flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	}
	memory, err := unix.Mmap(file, 0, hostBytes, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		t.Fatal(err)
	}
	return reflect.ValueOf(memory).Pointer()
}

type attributes struct{ memoryType, ordinal, start, size uintptr }

func attributesOf(d cu.Driver, address uintptr) attributes {
	d.Helper()
	var a attributes
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&a)
	d.Do("cuPointerGetAttributes", 4, &[]int32{2, 9, 11, 12}[0], &[4]*uintptr{&a.memoryType, &a.ordinal, &a.start, &a.size}, address)
	return a
}

func TestPointerAttributes(t *testing.T) {
	d := cu.Start(t)
	plain, virtual, pinned, pageable := d.Get("cuMemAlloc", 1024), d.Map(d.Create(0), 0), uintptr(d.Word()), mapHost(t, -1)
	cu.Equal(t, "a plain allocation", attributesOf(d, plain+8), attributes{deviceMemory, 0, plain, 1024})
	cu.Equal(t, "virtual memory", attributesOf(d, virtual+8), attributes{deviceMemory, 0, virtual, cu.Granularity})
	cu.Equal(t, "pinned memory", attributesOf(d, pinned+8), attributes{hostMemory, 0, pinned, 4096})
	cu.Equal(t, "the type of pageable memory", attributesOf(d, pageable).memoryType, 0)
	d.Expect(cu.InvalidValue, "cuPointerGetAttribute", new(uint64), 2, pageable)

	var size uintptr
	cu.Equal(t, "the base of virtual memory", d.Get("cuMemGetAddressRange", &size, virtual+8), virtual)
	cu.Equal(t, "its size", size, cu.Granularity)
	d.Do("cuMemFree", plain)
	cu.Equal(t, "the type of freed memory", attributesOf(d, plain).memoryType, 0)
}

func TestExportedMemoryOutlivesItsHandles(t *testing.T) {
	d := cu.Start(t)
	handle := d.Create(0)
	original := d.Map(handle, 0)
	cu.Equal(t, "the retained handle", d.Get("cuMemRetainAllocationHandle", original+8), handle)
	d.Do("cuMemRelease", handle)
	descriptor := d.Get("cuMemExportToShareableHandle", handle, cu.PosixDescriptor, 0)
	d.Do("cuMemRelease", handle)
	d.Do("cuMemsetD32", original, 42, 2)
	d.Do("cuCtxSynchronize")
	d.Do("cuMemUnmap", original, cu.Granularity)
	d.Do("cuMemAddressFree", original, cu.Granularity)

	var views [2]uintptr
	for i := range views {
		imported := d.Get("cuMemImportFromShareableHandle", descriptor, cu.PosixDescriptor)
		views[i] = d.Map(imported, 0)
		d.Do("cuMemRelease", imported)
	}
	unix.Close(int(descriptor))
	d.Do("cuMemsetD32", views[0], 43, 1)
	cu.Equal(t, "the content", [2]uint32(d.Read(views[1], 2)), [2]uint32{43, 42})
}

func TestVirtualMemoryErrors(t *testing.T) {
	d := cu.Start(t)
	cu.Equal(t, "the granularity", d.Get("cuMemGetAllocationGranularity", cu.OnGPU(0, 0), 0), cu.Granularity)
	d.Expect(cu.InvalidValue, "cuMemCreate", new(uintptr), 4096, cu.OnGPU(0, 0), 0)
	private := d.Get("cuMemCreate", cu.Granularity, cu.OnGPU(0, 0), 0)
	d.Expect(cu.InvalidValue, "cuMemExportToShareableHandle", new(int32), private, cu.PosixDescriptor, 0)
	address := d.Map(private, 0)
	d.Expect(cu.InvalidValue, "cuMemMap", address, cu.Granularity, 0, d.Create(0), 0)
	d.Expect(cu.InvalidValue, "cuMemAddressFree", address, cu.Granularity)
	plain := d.Get("cuMemAlloc", 1024)
	d.Expect(cu.InvalidValue, "cuMemRetainAllocationHandle", new(uintptr), plain)
	d.Expect(cu.InvalidValue, "cuMemsetD8Async", plain, 0, 4*cu.Granularity, 0)
}

func TestRegisteredHostMemory(t *testing.T) {
	d := cu.Start(t)
	file, err := unix.MemfdCreate("conformance", 0)
	if err != nil || unix.Ftruncate(file, hostBytes) != nil {
		t.Fatal("cannot make a memory file:", err)
	}
	defer unix.Close(file)
	stream := d.Stream()
	for _, address := range []uintptr{mapHost(t, -1), mapHost(t, file)} {
		d.Expect(cu.InvalidValue, "cuMemHostGetDevicePointer", new(uintptr), address, 0)
		d.Do("cuMemHostRegister", address, hostBytes, portableAndMapped)
		d.Expect(cu.HostMemoryAlreadyRegistered, "cuMemHostRegister", address, hostBytes, portableAndMapped)
		cu.Equal(t, "its type", attributesOf(d, address).memoryType, hostMemory)
		set(d, stream, cu.Word(d.Get("cuMemHostGetDevicePointer", address+64, 0)), 9)
		d.Do("cuStreamSynchronize", stream)
		cu.Equal(t, "the word", cu.Word(address+64).Host().Load(), 9)
		d.Do("cuMemHostUnregister", address)
		d.Expect(cu.HostMemoryNotRegistered, "cuMemHostUnregister", address)
	}
}

// A call that waits for other streams can deadlock with a kernel that waits for a peer.
func TestWhichCallsWaitForOtherStreams(t *testing.T) {
	d := cu.Start(t)
	stream, registered := d.Stream(), mapHost(t, -1)
	for _, c := range []struct {
		waits     bool
		name      string
		arguments []any
	}{
		{false, "cuMemAlloc", []any{new(uintptr), 64 << 20}},
		{true, "cuMemFree", []any{d.Get("cuMemAlloc", 64<<20)}},
		{false, "cuMemHostRegister", []any{registered, hostBytes, portableAndMapped}},
		{true, "cuMemHostUnregister", []any{registered}},
		{false, "cuMemCreate", []any{new(uintptr), cu.Granularity, cu.OnGPU(0, 0), 0}},
		{false, "cuMemSetAccess", []any{d.Map(d.Create(0)), cu.Granularity, cu.ReadWrite(0), 1}},
		{false, "cuMemUnmap", []any{d.Map(d.Create(0), 0), cu.Granularity}},
	} {
		release := hold(d, stream)
		delay := map[bool]time.Duration{true: 100 * time.Millisecond, false: 2 * time.Second}[c.waits]
		timer := time.AfterFunc(delay, release)
		d.Do(c.name, c.arguments...)
		cu.Equal(t, "whether "+c.name+" waits", !timer.Stop(), c.waits)
		release()
		d.Do("cuStreamSynchronize", stream)
	}
}
