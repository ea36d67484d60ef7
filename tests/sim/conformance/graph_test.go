package conformance

import (
	"encoding/binary"
	"sync/atomic"
	"testing"

	"github.com/ebitengine/purego"

	"tutti/client/native"
	"tutti/tests/sim/cu"
)

const external = 1

func instantiate(d cu.Driver, graph uintptr) uintptr {
	d.Helper()
	return d.Get("cuGraphInstantiateWithFlags", graph, 0)
}

// tipOf returns the node that a capturing stream's next work will follow.
func tipOf(d cu.Driver, stream uintptr) *uintptr {
	d.Helper()
	return new(uintptr(binary.NativeEndian.Uint64(native.Bytes(captureOf(d, stream).frontier, 8))))
}

// serialized returns a graph that waits for an event, sets a word twice, and records the event. The
// recording node is added after the first write and moved behind the second, and the stream never joins it.
func serialized(d cu.Driver, stream, event uintptr, word cu.Word, value uint32) uintptr {
	d.Helper()
	return instantiate(d, capture(d, stream, func() {
		graph := captureOf(d, stream).graph
		d.Do("cuStreamWaitEvent", stream, event, external)
		set(d, stream, word, 100)
		first := tipOf(d, stream)
		recorder := d.Get("cuGraphAddEventRecordNode", graph, first, 1, event)
		set(d, stream, word, value)
		d.Do("cuGraphAddDependencies", graph, tipOf(d, stream), &recorder, 1)
		d.Do("cuGraphRemoveDependencies", graph, first, &recorder, 1)
	}))
}

func TestEventNodesTakeEffectInLaunchOrder(t *testing.T) {
	d := cu.Start(t)
	a, b, c, event, word, copied := d.Stream(), d.Stream(), d.Stream(), newEvent(d), d.Word(), d.Get("cuMemAlloc", 4)
	graphs := []uintptr{serialized(d, a, event, word, 1), serialized(d, b, event, word, 2)}
	for first := range graphs {
		word.Host().Store(0)
		release := hold(d, a)
		d.Do("cuGraphLaunch", graphs[first], a)
		d.Do("cuGraphLaunch", graphs[1-first], b)
		d.Expect(cu.NotReady, "cuEventQuery", event)
		d.Do("cuStreamWaitEvent", c, event, 0)
		d.Do("cuMemcpyAsync", copied, word, 4, c)
		settle()
		cu.Equal(t, "the word while the first launch is held", word.Host().Load(), 0)
		release()
		d.Do("cuStreamSynchronize", c)
		cu.Equal(t, "the word after the event", d.Read(copied, 1)[0], uint32(2-first))
		d.Do("cuCtxSynchronize")
	}
}

func TestWaitNodeFollowsARecordInAStream(t *testing.T) {
	d := cu.Start(t)
	a, b, event, word := d.Stream(), d.Stream(), newEvent(d), d.Word()
	graph := serialized(d, b, event, word, 1)
	release := hold(d, a)
	d.Do("cuEventRecord", event, a)
	d.Do("cuGraphLaunch", graph, b)
	settle()
	cu.Equal(t, "the word before the record", word.Host().Load(), 0)
	release()
	d.Do("cuStreamSynchronize", b)
	cu.Equal(t, "the word after it", word.Host().Load(), 1)
}

func TestLaunchesOfOneExecutableAreOrdered(t *testing.T) {
	d := cu.Start(t)
	a, b, word := d.Stream(), d.Stream(), d.Word()
	graph := instantiate(d, capture(d, a, func() { set(d, a, word, 1) }))
	release := hold(d, a)
	d.Do("cuGraphLaunch", graph, a)
	d.Do("cuGraphLaunch", graph, b)
	settle()
	cu.Equal(t, "the word while the first launch is held", word.Host().Load(), 0)
	release()
	d.Do("cuStreamSynchronize", b)
	cu.Equal(t, "the word afterwards", word.Host().Load(), 1)
}

func TestAddedDependenciesJoinABranch(t *testing.T) {
	d := cu.Start(t)
	stream, side, event, word := d.Stream(), d.Stream(), newEvent(d), d.Word()
	graph := capture(d, stream, func() {
		d.Do("cuEventRecord", event, stream)
		d.Do("cuStreamWaitEvent", side, event, 0)
		set(d, side, word, 1)
		set(d, stream, word+4, 1)
		for range 2 {
			d.Do("cuStreamUpdateCaptureDependencies", stream, tipOf(d, side), 1, 0)
			cu.Equal(t, "the frontier's size", captureOf(d, stream).nodes, 2)
		}
		set(d, stream, word, 2)
	})
	d.Do("cuGraphLaunch", instantiate(d, graph), stream)
	d.Do("cuStreamSynchronize", stream)
	cu.Equal(t, "the word", word.Host().Load(), 2)
}

// attachObject gives a graph the only reference to a user object, and tells whether that is gone.
func attachObject(d cu.Driver, graph uintptr) (isDestroyed func() bool) {
	d.Helper()
	const noDestructorSync, move = 1, 1
	var destroyed atomic.Bool
	object := d.Get("cuUserObjectCreate", 1, purego.NewCallback(func(uintptr) { destroyed.Store(true) }), 1, noDestructorSync)
	d.Do("cuGraphRetainUserObject", graph, object, 1, move)
	return destroyed.Load
}

func TestUserObjectOutlivesGraphExecutableAndLaunch(t *testing.T) {
	d := cu.Start(t)
	stream, word := d.Stream(), d.Word()
	var isDestroyed func() bool
	graph := capture(d, stream, func() {
		set(d, stream, word, 1)
		isDestroyed = attachObject(d, captureOf(d, stream).graph)
	})
	executable := instantiate(d, graph)
	d.Do("cuGraphDestroy", graph)
	settle()
	cu.Equal(t, "whether it went with the graph", isDestroyed(), false)

	release := hold(d, stream)
	d.Do("cuGraphLaunch", executable, stream)
	d.Do("cuGraphExecDestroy", executable)
	settle()
	cu.Equal(t, "whether it went with the executable", isDestroyed(), false)
	release()
	d.Do("cuStreamSynchronize", stream)
	d.Eventually("the object was destroyed", isDestroyed)
	cu.Equal(t, "the launch's word", word.Host().Load(), 1)
}

func TestUserObjectGoesWithAFailedCapture(t *testing.T) {
	d := cu.Start(t)
	stream := d.Stream()
	beginCapture(d, stream, global)
	isDestroyed := attachObject(d, captureOf(d, stream).graph)
	d.Expect(cu.CaptureUnsupported, "cuStreamQuery", stream)
	endCapture(d, stream, cu.CaptureInvalidated, "a query")
	d.Eventually("the object was destroyed", isDestroyed)
}
