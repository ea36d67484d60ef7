package ibv

/*
#include <stdint.h>

typedef uintptr_t word;

static word call(word f, word a, word b, word c, word d, word e, word g) {
  return ((word (*)(word, word, word, word, word, word))f)(a, b, c, d, e, g);
}

static int call_quickly(word f, word a, word b, word c) { return ((int (*)(word, word, word))f)(a, b, c); }

#cgo nocallback call_quickly
*/
import "C"

import (
	"cmp"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call returns a function's result, and the errno that it left.
//
//go:uintptrescapes
func call(f function, arguments ...uintptr) (uintptr, error) {
	var a [6]C.word
	for i, argument := range arguments {
		a[i] = C.word(argument)
	}
	result, errno := C.call(C.word(f.address), a[0], a[1], a[2], a[3], a[4], a[5])
	return uintptr(result), errno
}

// create calls a function that returns a pointer, or NULL with errno.
//
//go:uintptrescapes
func create(f function, arguments ...uintptr) (uintptr, error) {
	result, errno := call(f, arguments...)
	if result == 0 {
		return 0, fmt.Errorf("%s: %w", f.name, cmp.Or[error](errno, syscall.EIO))
	}
	return result, nil
}

// do calls a function that returns 0, an error's number, or -1 with errno.
//
//go:uintptrescapes
func do(f function, arguments ...uintptr) error {
	result, errno := call(f, arguments...)
	if int32(result) == -1 && errno != nil {
		return fmt.Errorf("%s: %w", f.name, errno)
	}
	return failure(f.name, int32(result))
}

func failure(name string, result int32) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", name, syscall.Errno(max(result, -result)))
}

// callQuickly allocates nothing. Go memory among its arguments must be pinned.
func callQuickly(f, a, b, c uintptr) int32 {
	return int32(C.call_quickly(C.word(f), C.word(a), C.word(b), C.word(c)))
}

func at[T any](address uintptr) *T { return (*T)(unsafe.Add(nil, address)) }

// addressOf is for memory that is pinned, or is not Go's.
func addressOf[T any](pointer *T) uintptr { return uintptr(unsafe.Pointer(pointer)) }

func listDevices() ([]*device, error) {
	var count int32
	list, err := create(library.getDeviceList, uintptr(unsafe.Pointer(&count)))
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(at[*device](list), count), nil
}

// Port describes a port, which are numbered from 1.
func (d *Domain) Port(number int) (attr PortAttr, err error) {
	err = do(library.queryPort, addressOf(d.context), uintptr(number), uintptr(unsafe.Pointer(&attr)))
	return attr, err
}

// GID returns an entry of a port's table of addresses. An empty one is zero.
func (d *Domain) GID(port, index int) (gid [16]byte, err error) {
	err = do(library.queryGID, addressOf(d.context), uintptr(port), uintptr(index), uintptr(unsafe.Pointer(&gid)))
	return gid, err
}

func (d *Domain) createQP(attr *qpInitAttr) (uintptr, error) {
	return create(library.createQP, d.pd, uintptr(unsafe.Pointer(attr)))
}

func (q *QP) modify(attr *qpAttr, mask uintptr) error {
	return do(library.modifyQP, q.handle, uintptr(unsafe.Pointer(attr)), qpState|mask)
}

func (s Status) String() string {
	text, _ := call(library.wcStatusStr, uintptr(s))
	return unix.BytePtrToString(at[byte](text))
}
