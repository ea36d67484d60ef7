package conformance

import (
	"testing"

	"tutti/tests/sim/cu"
)

func TestAllocationsAreFoundByAddress(t *testing.T) {
	d := cu.Start(t)
	address, handles := d.Get("cuMemAddressReserve", 2*cu.Granularity, 0, 0, 0), [2]uintptr{d.Create(0), d.Create(0)}
	for i, handle := range handles {
		d.Do("cuMemMap", address+uintptr(i*cu.Granularity), cu.Granularity, 0, handle, 0)
	}
	d.Do("cuMemSetAccess", address, 2*cu.Granularity, cu.ReadWrite(0), 1)
	for i, handle := range handles {
		start, bytes := address+uintptr(i*cu.Granularity), uintptr(0)
		cu.Equal(t, "the base", d.Get("cuMemGetAddressRange", &bytes, start+4096), start)
		cu.Equal(t, "the size", bytes, cu.Granularity)
		cu.Equal(t, "the handle", d.Get("cuMemRetainAllocationHandle", start+4096), handle)
	}
	d.Do("cuMemUnmap", address, cu.Granularity)
	for what, other := range map[string]uintptr{"unmapped": address, "plain": d.Get("cuMemAlloc", 4096), "pinned": uintptr(d.Word())} {
		cu.Equal(t, "whether "+what+" memory has a handle", cu.Try("cuMemRetainAllocationHandle", new(uintptr), other) == cu.Success, false)
	}
}

func TestEachReplayWaitsAndWritesAgain(t *testing.T) {
	d := cu.Start(t)
	stream, word := d.Stream(), d.Word()
	defer word.Host().Store(1)
	graph := instantiate(d, capture(d, stream, func() {
		d.Do("cuStreamWaitValue32", stream, word, 1, 0)
		d.Do("cuStreamWriteValue32", stream, word, 0, 0)
	}))
	for range 2 {
		d.Do("cuGraphLaunch", graph, stream)
		settle()
		d.Expect(cu.NotReady, "cuStreamQuery", stream)
		word.Host().Store(1)
		d.Do("cuStreamSynchronize", stream)
		cu.Equal(t, "the word", word.Host().Load(), 0)
	}
}
