package cuda

/*
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;
typedef struct { int result; word value; } answer;
typedef struct { int result, status; word id, graph, node, nodes; } capture_info;

static int call(word f, word a, word b, word c, word d) {
  return ((int (*)(word, word, word, word))f)(a, b, c, d);
}

static answer get_current(word f) {
  answer a = {0};
  a.result = ((int (*)(word*))f)(&a.value);
  return a;
}

static answer get_id(word f, word stream) {
  answer a = {0};
  a.result = ((int (*)(word, word*))f)(stream, &a.value);
  return a;
}

static capture_info get_capture(word f, word stream, int with_nodes) {
  capture_info c = {0};
  const word* nodes = NULL;
  c.result = ((int (*)(word, int*, word*, word*, const word**, word*))f)(
      stream, &c.status, &c.id, &c.graph, with_nodes ? &nodes : NULL, with_nodes ? &c.nodes : NULL);
  if (c.nodes > 0) c.node = nodes[0];
  return c;
}

typedef struct { int id; union { int value; word size[8]; }; } launch_attribute;
typedef struct { unsigned grid[3], block[3], shared; word stream; launch_attribute* attributes; unsigned count; } launch_config;

static int launch(word f, word function, word stream, unsigned blocks, unsigned threads, int overlaps, void* parameter) {
  enum { programmatic_stream_serialization = 6 };
  launch_attribute attribute = {.id = programmatic_stream_serialization, .value = 1};
  launch_config config = {{blocks, 1, 1}, {threads, 1, 1}, 0, stream, &attribute, overlaps};
  return ((int (*)(launch_config*, word, void**, void**))f)(&config, function, &parameter, NULL);
}

// The driver calls this on a thread of its own, which should not have to enter Go.
static void count_down(void* counter) { __atomic_fetch_sub((int64_t*)counter, 1, __ATOMIC_RELEASE); }
static word count_down_address(void) { return (word)count_down; }

#cgo noescape launch
#cgo nocallback launch
*/
import "C"

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func call(function, a, b, c, d uintptr) result {
	return result(C.call(C.word(function), C.word(a), C.word(b), C.word(c), C.word(d)))
}

func currentContext() (context, error) {
	a := C.get_current(C.word(cu.CtxGetCurrent))
	return context(a.value), result(a.result).of("cuCtxGetCurrent")
}

func setContext(c context) error {
	return call(cu.CtxSetCurrent, uintptr(c), 0, 0, 0).of("cuCtxSetCurrent")
}

// streamID is unique in the process, unlike the handle. It must not be asked during a capture.
func streamID(s stream) (uint64, error) {
	a := C.get_id(C.word(cu.StreamGetId), C.word(s))
	return uint64(a.value), result(a.result).of("cuStreamGetId")
}

// captureInfo describes a stream's capture. It is zero if there is none.
type captureInfo struct {
	id    uint64
	graph graph
	// tip is the node that the stream's next work will follow, if that was asked for.
	tip node
}

func captureOf(s stream, withTip bool) (captureInfo, error) {
	const active, invalidated, errorInvalidated = 1, 2, 901
	c := C.get_capture(C.word(cu.StreamGetCaptureInfo), C.word(s), flagOf(withTip))
	if c.status == invalidated {
		c.result = errorInvalidated
	}
	if c.status != active {
		return captureInfo{}, result(c.result).of("cuStreamGetCaptureInfo")
	}
	return captureInfo{uint64(c.id), graph(c.graph), node(c.node)}, nil
}

func recordEvent(e event, s stream) error {
	return call(cu.EventRecord, uintptr(e), uintptr(s), 0, 0).of("cuEventRecord")
}

func waitEvent(s stream, e event, flags uintptr) error {
	return call(cu.StreamWaitEvent, uintptr(s), uintptr(e), flags, 0).of("cuStreamWaitEvent")
}

// waitCounter makes a stream wait until a counter, which may wrap, has reached a value.
func waitCounter(s stream, address uintptr, value uint32) error {
	return call(cu.StreamWaitValue32, uintptr(s), address, uintptr(value), 0).of("cuStreamWaitValue32")
}

// launch launches a kernel of one parameter. With overlaps it may start before its predecessor ends.
func launch(function uintptr, s stream, blocks, threads int, overlaps bool, parameter []byte) error {
	return result(C.launch(C.word(cu.LaunchKernelEx), C.word(function), C.word(s), C.uint(blocks), C.uint(threads),
		flagOf(overlaps), unsafe.Pointer(&parameter[0]))).of("cuLaunchKernelEx")
}

func flagOf(isSet bool) C.int {
	if isSet {
		return 1
	}
	return 0
}

// countDown is a C function that takes one from the int64 at its argument.
func countDown() uintptr { return uintptr(C.count_down_address()) }

func (r result) text() string {
	var text *byte
	cu.GetErrorString(r, &text)
	return unix.BytePtrToString(text)
}

// pin keeps Go memory in place, and returns its address.
func pin[T any](pinner *runtime.Pinner, at *T) uintptr {
	pinner.Pin(at)
	return uintptr(unsafe.Pointer(at))
}

const recordBytes = unsafe.Sizeof(hostRecord{})
const graphsAt = unsafe.Offsetof(hostRecord{}.graphs)
