package cuda

/*
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;

typedef struct { int id; union { int value; word size[8]; }; } launch_attribute;
typedef struct { unsigned grid[3], block[3], shared; word stream; launch_attribute* attributes; unsigned count; } launch_config;

static int launch(word f, word function, word stream, unsigned blocks, unsigned threads, bool overlaps, void* parameter) {
  enum { programmatic_stream_serialization = 6 };
  launch_attribute attribute = {.id = programmatic_stream_serialization, .value = 1};
  launch_config config = {{blocks, 1, 1}, {threads, 1, 1}, 0, stream, &attribute, overlaps};
  return ((int (*)(launch_config*, word, void**, void**))f)(&config, function, &parameter, NULL);
}

#cgo noescape launch
#cgo nocallback launch
*/
import "C"

import (
	"unsafe"

	"tutti/device/accel"
)

func call(function, a, b, c, d uintptr) result { return result(accel.Call(function, a, b, c, d)) }

func currentContext() (context, error) {
	c, r := accel.Ask(cu.CtxGetCurrent)
	return context(c), api.Check(r, "CtxGetCurrent")
}

func setContext(c context) error {
	return call(cu.CtxSetCurrent, uintptr(c), 0, 0, 0).of("CtxSetCurrent")
}

// StreamID implements accel.Vendor. The id is unique in the process, unlike the handle.
func (*Device) StreamID(s stream) (uint64, error) {
	id, r := accel.AskOf(cu.StreamGetId, uintptr(s))
	return uint64(id), api.Check(r, "StreamGetId")
}

// WaitCounter implements accel.Vendor.
func (*Device) WaitCounter(s stream, address uintptr, value uint32) error {
	return call(cu.StreamWaitValue32, uintptr(s), address, uintptr(value), 0).of("StreamWaitValue32")
}

// QueueCopy implements accel.Vendor.
func (*Device) QueueCopy(to, from uintptr, bytes uint64, s stream) error {
	return call(cu.MemcpyAsync, to, from, uintptr(bytes), uintptr(s)).of("MemcpyAsync")
}

// Launch implements accel.Vendor.
func (*Device) Launch(function uintptr, s stream, blocks, threads int, overlaps bool, parameter []byte) error {
	return result(C.launch(C.word(cu.LaunchKernelEx), C.word(function), C.word(s), C.uint(blocks), C.uint(threads),
		C.bool(overlaps), unsafe.Pointer(&parameter[0]))).of("LaunchKernelEx")
}
