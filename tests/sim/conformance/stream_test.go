package conformance

import (
	"testing"

	"github.com/ebitengine/purego"

	"tutti/tests/sim/cu"
)

func TestWaitValueComparesCyclically(t *testing.T) {
	d := cu.Start(t)
	stream, counter := d.Stream(), d.Word()
	defer counter.Host().Store(3)
	counter.Host().Store(0xfffffff0)
	d.Do("cuStreamWaitValue32", stream, counter, 2, 0)
	settle()
	d.Expect(cu.NotReady, "cuStreamQuery", stream)
	counter.Host().Store(3)
	d.Do("cuStreamSynchronize", stream)
}

func TestWaitValueOnVirtualMemory(t *testing.T) {
	d := cu.Start(t)
	waiter, writer, counter := d.Stream(), d.Stream(), d.Map(d.Create(0), 0)
	d.Do("cuMemsetD32Async", counter, 0, 1, writer)
	d.Do("cuStreamSynchronize", writer)
	release := hold(d, writer)
	d.Do("cuMemsetD32Async", counter, 7, 1, writer)
	d.Do("cuStreamWaitValue32", waiter, counter, 7, 0)
	settle()
	d.Expect(cu.NotReady, "cuStreamQuery", waiter)
	release()
	d.Do("cuStreamSynchronize", waiter)
}

func TestWaitTakesTheRecordAtTheTimeOfTheCall(t *testing.T) {
	d := cu.Start(t)
	first, second, idle, event := d.Stream(), d.Stream(), d.Stream(), newEvent(d)
	d.Expect(cu.Success, "cuEventQuery", event)
	release := hold(d, first)
	d.Do("cuEventRecord", event, first)
	d.Expect(cu.NotReady, "cuEventQuery", event)
	d.Do("cuStreamWaitEvent", second, event, 0)
	d.Do("cuEventRecord", event, idle)
	d.Do("cuEventDestroy", event)
	d.Do("cuStreamDestroy", first)
	settle()
	d.Expect(cu.NotReady, "cuStreamQuery", second)
	release()
	d.Do("cuStreamSynchronize", second)
}

// holdLegacyStream queues a write on the legacy stream behind a blocking stream that is held. It is no memset: on the
// real driver, a memset of pinned memory on the legacy stream blocks the host.
func holdLegacyStream(d cu.Driver, word cu.Word) (release func()) {
	d.Helper()
	blocking := d.Get("cuStreamCreate", 0)
	release = hold(d, blocking)
	d.Do("cuStreamWriteValue32", 0, word, 1, 0)
	d.Expect(cu.NotReady, "cuStreamQuery", blocking)
	return release
}

func TestLegacyStreamWaitsForBlockingStreams(t *testing.T) {
	d := cu.Start(t)
	word := d.Word()
	release := holdLegacyStream(d, word)
	settle()
	cu.Equal(t, "the legacy stream's word", word.Host().Load(), 0)
	release()
	d.Do("cuStreamSynchronize", 0)
	cu.Equal(t, "the legacy stream's word", word.Host().Load(), 1)
}

func TestNonBlockingStreamPassesTheLegacyStream(t *testing.T) {
	d := cu.Start(t)
	nonBlocking, late, early := d.Stream(), d.Word(), d.Word()
	release := holdLegacyStream(d, late)
	d.Do("cuStreamWriteValue32", nonBlocking, early, 1, 0)
	d.Do("cuStreamSynchronize", nonBlocking)
	cu.Equal(t, "the non-blocking stream's word", early.Host().Load(), 1)
	cu.Equal(t, "the legacy stream's word", late.Host().Load(), 0)
	release()
	d.Do("cuStreamSynchronize", 0)
}

func TestHostFunctionHoldsItsStream(t *testing.T) {
	d := cu.Start(t)
	stream, word, start, end := d.Stream(), d.Word(), d.Get("cuEventCreate", 0), d.Get("cuEventCreate", 0)
	d.Do("cuEventRecord", start, stream)
	d.Do("cuLaunchHostFunc", stream, purego.NewCallback(func(argument uintptr) {
		settle()
		word.Host().Store(uint32(argument))
	}), 5)
	d.Do("cuEventRecord", end, stream)
	d.Do("cuEventSynchronize", end)
	cu.Equal(t, "the word", word.Host().Load(), 5)
	var milliseconds float32
	d.Do("cuEventElapsedTime", &milliseconds, start, end)
	cu.Equal(t, "whether time passed", milliseconds > 0, true)
}
