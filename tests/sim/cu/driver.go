package cu

import (
	"runtime"
	"testing"
	"time"
)

// Granularity is a multiple of every GPU's granularity for virtual memory.
const Granularity = 2 << 20

// PosixDescriptor is the kind of shareable handle that tests use.
const PosixDescriptor = 1

// Driver makes the calls of one test, on one thread.
type Driver struct{ testing.TB }

// Start loads the driver, ties the goroutine to its thread, and makes GPU 0 current.
func Start(t testing.TB) Driver {
	t.Helper()
	if err := Load(); err != nil {
		t.Fatal(err)
	}
	runtime.LockOSThread()
	d := Driver{t}
	d.Use(0)
	return d
}

// Do makes a call that must succeed for the test to go on.
func (d Driver) Do(name string, arguments ...any) {
	d.Helper()
	if result := Try(name, arguments...); result != Success {
		d.Fatalf("%s failed with error %d", name, result)
	}
}

// Expect makes a call and checks its result.
func (d Driver) Expect(want Result, name string, arguments ...any) {
	d.Helper()
	if result := Try(name, arguments...); result != want {
		d.Errorf("%s gave %d, want %d", name, result, want)
	}
}

// Get makes a call whose first argument receives its answer, of up to eight bytes.
func (d Driver) Get(name string, arguments ...any) (answer uintptr) {
	d.Helper()
	d.Do(name, append([]any{&answer}, arguments...)...)
	return answer
}

// Use makes a GPU's primary context current, and returns it.
func (d Driver) Use(ordinal int) uintptr {
	d.Helper()
	context := d.Get("cuDevicePrimaryCtxRetain", ordinal)
	d.Do("cuCtxSetCurrent", context)
	return context
}

// Stream makes a stream that does not wait for the legacy stream.
func (d Driver) Stream() uintptr {
	d.Helper()
	const nonBlocking = 1
	return d.Get("cuStreamCreate", nonBlocking)
}

// Word returns a zeroed word of pinned memory, at the start of a page.
func (d Driver) Word() Word {
	d.Helper()
	const portableAndMapped = 3
	word := Word(d.Get("cuMemHostAlloc", 4096, portableAndMapped))
	word.Host().Store(0)
	return word
}

// Properties is a CUmemAllocationProp.
type Properties struct {
	kind, handleKinds, locationKind, ordinal int32
	_                                        [2]uint64
}

// OnGPU describes memory on a GPU that can be shared by the given kinds of handle.
func OnGPU(ordinal int, handleKinds int32) *Properties {
	const pinned, onDevice = 1, 1
	return &Properties{kind: pinned, handleKinds: handleKinds, locationKind: onDevice, ordinal: int32(ordinal)}
}

// Create makes one granule of exportable memory, and returns its handle.
func (d Driver) Create(ordinal int) uintptr {
	d.Helper()
	return d.Get("cuMemCreate", Granularity, OnGPU(ordinal, PosixDescriptor), 0)
}

// ReadWrite is the CUmemAccessDesc that gives a GPU full access.
func ReadWrite(ordinal int) *[3]int32 {
	const onDevice, readWrite = 1, 3
	return &[3]int32{onDevice, int32(ordinal), readWrite}
}

// Map maps one granule for some GPUs.
func (d Driver) Map(handle uintptr, ordinals ...int) uintptr {
	d.Helper()
	address := d.Get("cuMemAddressReserve", Granularity, 0, 0, 0)
	d.Do("cuMemMap", address, Granularity, 0, handle, 0)
	for _, ordinal := range ordinals {
		d.Do("cuMemSetAccess", address, Granularity, ReadWrite(ordinal), 1)
	}
	return address
}

// Read copies words from a GPU, after the work of the legacy stream.
func (d Driver) Read(address uintptr, count int) []uint32 {
	d.Helper()
	words := make([]uint32, count)
	d.Do("cuMemcpyDtoH", &words[0], address, 4*count)
	return words
}

// Eventually checks that a condition comes to hold.
func (d Driver) Eventually(what string, holds func() bool) {
	d.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			d.Errorf("it never happened that %s", what)
			return
		}
	}
}

// Equal checks a value.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
