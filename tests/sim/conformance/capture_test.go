package conformance

import (
	"fmt"
	"testing"

	"tutti/tests/sim/cu"
)

const (
	global, threadLocal, relaxed = 0, 1, 2
	none, active, invalidated    = 0, 1, 2
)

type captureInfo struct {
	status                     int32
	id, graph, frontier, nodes uintptr
}

func captureOf(d cu.Driver, stream uintptr) (c captureInfo) {
	d.Helper()
	d.Do("cuStreamGetCaptureInfo", stream, &c.status, &c.id, &c.graph, &c.frontier, &c.nodes)
	return c
}

// endCapture ends a capture, of which a failure says why.
func endCapture(d cu.Driver, stream uintptr, want cu.Result, why string) {
	d.Helper()
	cu.Equal(d, "the end of a capture with "+why, cu.Try("cuStreamEndCapture", stream, new(uintptr)), want)
}

// beginCapture starts a capture that cannot outlive a failed test, and forbid the calls of later ones.
func beginCapture(d cu.Driver, stream uintptr, mode int32) {
	d.Helper()
	d.Do("cuStreamBeginCapture", stream, mode)
	d.Cleanup(func() { cu.Try("cuStreamEndCapture", stream, new(uintptr)) })
}

// capture returns the graph of what record enqueues.
func capture(d cu.Driver, stream uintptr, record func()) (graph uintptr) {
	d.Helper()
	beginCapture(d, stream, global)
	record()
	d.Do("cuStreamEndCapture", stream, &graph)
	return graph
}

func TestCaptureInfo(t *testing.T) {
	d := cu.Start(t)
	stream, word := d.Stream(), d.Word()
	var first captureInfo
	graph := capture(d, stream, func() {
		first = captureOf(d, stream)
		d.Expect(cu.IllegalState, "cuStreamBeginCapture", stream, global)
		set(d, stream, word, 1)
		cu.Equal(t, "the frontier's size after a node", captureOf(d, stream).nodes, 1)
	})
	cu.Equal(t, "the first answer", first, captureInfo{active, first.id, graph, first.frontier, 0})
	cu.Equal(t, "the status afterwards", captureOf(d, stream).status, none)
	capture(d, stream, func() { cu.Equal(t, "whether ids differ", captureOf(d, stream).id != first.id, true) })
	d.Do("cuStreamSynchronize", stream)
	cu.Equal(t, "the word that was only captured", word.Host().Load(), 0)
	d.Expect(cu.CaptureUnsupported, "cuStreamBeginCapture", 0, global)
}

func TestCaptureModes(t *testing.T) {
	d := cu.Start(t)
	stream := d.Stream()
	for _, c := range []struct {
		captureMode, threadMode  int32
		isOtherThread, isAllowed bool
	}{
		{global, global, false, false}, {global, threadLocal, false, false}, {global, relaxed, false, true},
		{global, global, true, false}, {global, threadLocal, true, true}, {global, relaxed, true, true},
		{threadLocal, global, false, false}, {threadLocal, global, true, true},
		{relaxed, global, false, true}, {relaxed, global, true, true},
	} {
		what, call, end := fmt.Sprintf("cuMemAlloc in %+v", c), cu.CaptureUnsupported, cu.CaptureInvalidated
		if c.isAllowed {
			call, end = cu.Success, cu.Success
		}
		allocate := func() {
			d.Use(0)
			mode := c.threadMode
			d.Do("cuThreadExchangeStreamCaptureMode", &mode)
			cu.Equal(t, what, cu.Try("cuMemAlloc", new(uintptr), 64), call)
			d.Do("cuThreadExchangeStreamCaptureMode", &mode)
			cu.Equal(t, "the mode given back", mode, c.threadMode)
		}
		beginCapture(d, stream, c.captureMode)
		if c.isOtherThread {
			onNewThread(allocate)
		} else {
			allocate()
		}
		endCapture(d, stream, end, what)
	}
}

// Each call is tried with the thread in global mode, and then in relaxed mode.
func TestCallsDuringCapture(t *testing.T) {
	d := cu.Start(t)
	const ok, unsupported = cu.Success, cu.CaptureUnsupported
	stream, other, event, word, host := d.Stream(), d.Stream(), newEvent(d), d.Word(), mapHost(t, -1)
	d.Do("cuEventRecord", event, other)
	d.Do("cuStreamSynchronize", other)
	for _, c := range []struct {
		results   [2]cu.Result
		name      string
		arguments []any
	}{
		{[2]cu.Result{unsupported, unsupported}, "cuStreamSynchronize", []any{stream}},
		{[2]cu.Result{unsupported, unsupported}, "cuStreamQuery", []any{stream}},
		{[2]cu.Result{unsupported, unsupported}, "cuStreamGetId", []any{stream, new(uint64)}},
		{[2]cu.Result{unsupported, unsupported}, "cuCtxSynchronize", nil},
		{[2]cu.Result{unsupported, ok}, "cuStreamSynchronize", []any{other}},
		{[2]cu.Result{unsupported, ok}, "cuStreamQuery", []any{other}},
		{[2]cu.Result{unsupported, ok}, "cuEventQuery", []any{event}},
		{[2]cu.Result{unsupported, ok}, "cuMemHostAlloc", []any{new(uintptr), 64, 0}},
		{[2]cu.Result{unsupported, ok}, "cuMemHostRegister", []any{host, hostBytes, portableAndMapped}},
		{[2]cu.Result{unsupported, ok}, "cuMemHostUnregister", []any{host}},
		{[2]cu.Result{ok, ok}, "cuMemCreate", []any{new(uintptr), cu.Granularity, cu.OnGPU(0, 0), 0}},
		{[2]cu.Result{ok, ok}, "cuMemSetAccess", []any{d.Map(d.Create(0)), cu.Granularity, cu.ReadWrite(0), 1}},
		{[2]cu.Result{ok, ok}, "cuStreamCreate", []any{new(uintptr), 1}},
		{[2]cu.Result{ok, ok}, "cuEventCreate", []any{new(uintptr), 0}},
		{[2]cu.Result{ok, ok}, "cuStreamGetId", []any{other, new(uint64)}},
		{[2]cu.Result{ok, ok}, "cuMemsetD8Async", []any{word, 0, 4, other}},
		{[2]cu.Result{ok, ok}, "cuStreamWaitValue32", []any{other, word, 0, 0}},
	} {
		for i, mode := range []int32{global, relaxed} {
			what := fmt.Sprintf("%s (own stream: %t) in mode %d", c.name, len(c.arguments) > 0 && c.arguments[0] == stream, mode)
			beginCapture(d, stream, global)
			d.Do("cuThreadExchangeStreamCaptureMode", &mode)
			cu.Equal(t, what, cu.Try(c.name, c.arguments...), c.results[i])
			d.Do("cuThreadExchangeStreamCaptureMode", &mode)
			endCapture(d, stream, map[cu.Result]cu.Result{unsupported: cu.CaptureInvalidated}[c.results[i]], what)
		}
	}
}

func TestLegacyStreamDuringCapture(t *testing.T) {
	d := cu.Start(t)
	blocking, nonBlocking, word := d.Get("cuStreamCreate", 0), d.Stream(), d.Word()
	capture(d, nonBlocking, func() { set(d, 0, word, 1) })

	beginCapture(d, blocking, relaxed)
	d.Expect(cu.CaptureImplicit, "cuStreamIsCapturing", 0, new(int32))
	cu.Equal(t, "the status after a question", captureOf(d, blocking).status, active)
	d.Expect(cu.CaptureImplicit, "cuMemsetD32Async", word, 1, 1, 0)
	cu.Equal(t, "the status after work", captureOf(d, blocking).status, invalidated)
	d.Expect(cu.CaptureInvalidated, "cuMemsetD32Async", word, 1, 1, blocking)
	endCapture(d, blocking, cu.CaptureInvalidated, "work in the legacy stream")
}

func TestEventsDuringCapture(t *testing.T) {
	d := cu.Start(t)
	stream, side, event, word := d.Stream(), d.Stream(), newEvent(d), d.Word()
	fork := func() {
		beginCapture(d, stream, relaxed)
		d.Do("cuEventRecord", event, stream)
		d.Do("cuStreamWaitEvent", side, event, 0)
		cu.Equal(t, "the side stream's capture", captureOf(d, side).id, captureOf(d, stream).id)
		set(d, side, word, 1)
	}
	fork()
	d.Do("cuEventRecord", event, side)
	d.Do("cuStreamWaitEvent", stream, event, 0)
	endCapture(d, stream, cu.Success, "a joined branch")
	cu.Equal(t, "the side stream's status", captureOf(d, side).status, none)

	fork()
	endCapture(d, stream, cu.CaptureUnjoined, "a loose branch")

	stream, side = d.Stream(), d.Stream()
	beginCapture(d, stream, relaxed)
	d.Do("cuEventRecord", event, stream)
	d.Expect(cu.CapturedEvent, "cuEventQuery", event)
	endCapture(d, stream, cu.CaptureInvalidated, "a query of a captured event")

	hold(d, side)
	d.Do("cuEventRecord", event, side)
	beginCapture(d, stream, relaxed)
	d.Expect(cu.CaptureIsolation, "cuStreamWaitEvent", stream, event, 0)
	endCapture(d, stream, cu.CaptureInvalidated, "a wait for outside work")
}

func TestCaptureEndsInItsOwnThread(t *testing.T) {
	d := cu.Start(t)
	for mode, want := range map[int32]cu.Result{threadLocal: cu.CaptureWrongThread, relaxed: cu.Success} {
		stream := d.Stream()
		beginCapture(d, stream, mode)
		onNewThread(func() {
			d.Use(0)
			endCapture(d, stream, want, "another thread")
		})
	}
}
