package hip

/*
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;
typedef struct { char reserved[64]; } memory_handle;
typedef int (*launch_kernel)(word, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, word, void**, void**);
typedef int (*open_handle)(word*, memory_handle, unsigned);

static int launch(word f, word function, word stream, unsigned blocks, unsigned threads, void* parameter) {
  return ((launch_kernel)f)(function, blocks, 1, 1, threads, 1, 1, 0, stream, &parameter, NULL);
}

static int open_memory(word f, word* address, void* handle, unsigned flags) {
  return ((open_handle)f)(address, *(memory_handle*)handle, flags);
}

#cgo noescape launch
#cgo nocallback launch
*/
import "C"

import (
	"unsafe"

	"tutti/device"
	"tutti/device/accel"
)

func launch(function uintptr, s device.Stream, blocks, threads int, parameter []byte) error {
	return api.Check(accel.Result(C.launch(C.word(runtime.ModuleLaunchKernel), C.word(function), C.word(s), C.uint(blocks), C.uint(threads),
		unsafe.Pointer(&parameter[0]))), "ModuleLaunchKernel")
}

func openHandle(handle *memoryHandle) (uintptr, error) {
	const lazyPeerAccess = 1
	var address C.word
	r := C.open_memory(C.word(runtime.IpcOpenMemHandle), &address, unsafe.Pointer(handle), lazyPeerAccess)
	return uintptr(address), api.Check(accel.Result(r), "IpcOpenMemHandle")
}
