// Package native calls C functions in shared libraries that are loaded at run time.
//
// The library called may hold a Go runtime of its own and may keep the addresses that it is given,
// so every address passed to it must be of C or mapped memory, never of a Go variable.
package native

/*
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uintptr_t word;
typedef struct { char bytes[128]; } block;

// Integers and pointers travel alike in the C calling convention, and surplus arguments are ignored.
static word call(word fn, word a, word b, word c, word d, word e, word f, word g, word h) {
	return ((word (*)(word, word, word, word, word, word, word, word))fn)(a, b, c, d, e, f, g, h);
}
static word call_with_block(word fn, word a, word b, block c, word d, word e) {
	return ((word (*)(word, word, block, word, word))fn)(a, b, c, d, e);
}
static void move(word dst, word src, size_t size) { memmove((void *)dst, (void *)src, size); }
static const char *text(word address) { return (const char *)address; }
*/
import "C"

import (
	"unsafe"

	"github.com/ebitengine/purego"
)

// Library is a loaded shared library. It is never unloaded.
type Library uintptr

// Open loads a shared library without adding its symbols to the global scope.
func Open(path string) (Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return Library(handle), err
}

// Lookup finds a function by name.
func (l Library) Lookup(name string) (Func, error) {
	address, err := purego.Dlsym(uintptr(l), name)
	return Func(address), err
}

// Func is a C function whose arguments and result are integers or pointers.
type Func uintptr

// Call calls f with up to eight arguments. It does not allocate.
func (f Func) Call(args ...uintptr) uintptr {
	var a [8]C.word
	for i, arg := range args {
		a[i] = C.word(arg)
	}
	return uintptr(C.call(C.word(f), a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]))
}

// CallWithBlock calls a function whose third argument is a struct of 128 bytes, passed by value.
func (f Func) CallWithBlock(a, b uintptr, block [128]byte, d, e uintptr) uintptr {
	return uintptr(C.call_with_block(C.word(f), C.word(a), C.word(b), *(*C.block)(unsafe.Pointer(&block)),
		C.word(d), C.word(e)))
}

// New copies a value that holds no Go pointer into C memory.
func New[T any](value T) *T {
	p := (*T)(C.malloc(C.size_t(unsafe.Sizeof(value))))
	*p = value
	return p
}

// Free releases what New returned.
func Free[T any](p *T) { C.free(unsafe.Pointer(p)) }

// Address is the address of a value in C or mapped memory, or 0 for nil.
func Address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// Out gives call the address of a zeroed T, and returns what call left there.
func Out[T any](call func(address uintptr) error) (T, error) {
	var zero T
	p := New(zero)
	defer Free(p)
	err := call(Address(p))
	return *p, err
}

// Bytes views C or mapped memory as a slice.
func Bytes(address uintptr, size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(C.text(C.word(address)))), size)
}

// Move copies between two places in C or mapped memory.
func Move(dst, src uintptr, size int) { C.move(C.word(dst), C.word(src), C.size_t(size)) }

// String copies a C string. A null address gives "".
func String(address uintptr) string { return C.GoString(C.text(C.word(address))) }

// Exit ends the process as a C program does: it runs the libraries' exit handlers and flushes stdio.
func Exit(status int) { C.exit(C.int(status)) }
