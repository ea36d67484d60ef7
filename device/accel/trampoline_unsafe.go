package accel

/*
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;
typedef struct { int result; word value; } answer;
typedef struct { int result, status; word id, graph, node, nodes; } capture_info;

static int call(word f, word a, word b, word c, word d) {
  return ((int (*)(word, word, word, word))f)(a, b, c, d);
}

static answer ask(word f) {
  answer a = {0};
  a.result = ((int (*)(word*))f)(&a.value);
  return a;
}

static answer ask_of(word f, word handle) {
  answer a = {0};
  a.result = ((int (*)(word, word*))f)(handle, &a.value);
  return a;
}

static capture_info get_capture(word f, word stream, bool with_nodes) {
  capture_info c = {0};
  const word* nodes = NULL;
  c.result = ((int (*)(word, int*, word*, word*, const word**, word*))f)(
      stream, &c.status, &c.id, &c.graph, with_nodes ? &nodes : NULL, with_nodes ? &c.nodes : NULL);
  if (c.nodes > 0) c.node = nodes[0];
  return c;
}

// The driver calls this on a thread of its own, which should not have to enter Go.
static void count_down(void* counter) { __atomic_fetch_sub((int64_t*)counter, 1, __ATOMIC_RELEASE); }
static word count_down_address(void) { return (word)count_down; }
*/
import "C"

import (
	"runtime"
	"unsafe"
)

// Call calls an entry point of up to four arguments, and allocates nothing.
func Call(function, a, b, c, d uintptr) Result {
	return Result(C.call(C.word(function), C.word(a), C.word(b), C.word(c), C.word(d)))
}

// Ask is Call for an entry point whose one argument is where it puts an answer of up to a word.
func Ask(function uintptr) (uintptr, Result) {
	a := C.ask(C.word(function))
	return uintptr(a.value), Result(a.result)
}

// AskOf is Ask for an entry point that first takes a handle.
func AskOf(function, handle uintptr) (uintptr, Result) {
	a := C.ask_of(C.word(function), C.word(handle))
	return uintptr(a.value), Result(a.result)
}

// Capture describes a stream's capture. It is zero if there is none.
type Capture struct {
	ID    uint64
	Graph Graph
	// tip is the node that the stream's next work will follow, if that was asked for.
	tip Node
}

// CaptureOf returns a stream's capture.
func (a *API) CaptureOf(s stream, withTip bool) (Capture, error) {
	c := C.get_capture(C.word(a.StreamGetCaptureInfo), C.word(s), C.bool(withTip))
	if c.status == invalidated {
		c.result = C.int(errorInvalidated)
	}
	if c.status != active {
		return Capture{}, a.Check(Result(c.result), "StreamGetCaptureInfo")
	}
	return Capture{uint64(c.id), Graph(c.graph), Node(c.node)}, nil
}

func (a *API) recordEvent(e Event, s stream) error {
	return a.Check(Call(a.EventRecord, uintptr(e), uintptr(s), 0, 0), "EventRecord")
}

// WaitEvent makes a stream wait for an event.
func (a *API) WaitEvent(s stream, e Event, flags uintptr) error {
	return a.Check(Call(a.StreamWaitEvent, uintptr(s), uintptr(e), flags, 0), "StreamWaitEvent")
}

// countDown is a C function that takes one from the int64 at its argument.
func countDown() uintptr { return uintptr(C.count_down_address()) }

// PinAt keeps Go memory in place, and returns its address.
func PinAt[T any](pinner *runtime.Pinner, at *T) uintptr {
	pinner.Pin(at)
	return uintptr(unsafe.Pointer(at))
}

const recordBytes = unsafe.Sizeof(hostRecord{})
const graphsAt = unsafe.Offsetof(hostRecord{}.graphs)
