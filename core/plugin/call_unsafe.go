package plugin

/*
#include <stdint.h>
#include <stdlib.h>

typedef uintptr_t word;
typedef struct { word at[10]; } arguments;

// On x86-64 and AArch64 Linux each integer or pointer has a word to itself, and extra ones do no harm.
static int call(word f, arguments a) {
  return ((int (*)(word, word, word, word, word, word, word, word, word, word))f)(
      a.at[0], a.at[1], a.at[2], a.at[3], a.at[4], a.at[5], a.at[6], a.at[7], a.at[8], a.at[9]);
}

static word word_at(word table, int index) { return ((word*)table)[index]; }
static const char* text_at(word address) { return (const char*)address; }
*/
import "C"

import (
	"unsafe"

	"tutti/core/fault"
)

// Function is a plugin's function that takes up to ten integers and pointers, and returns an ncclResult_t.
// It is zero if the plugin leaves it out.
type Function uintptr

// Name is what the plugin calls itself.
func (t Table) Name() string { return Text(uintptr(C.word_at(C.word(t.address), 0))) }

// Function returns an entry of the table. The first after the name has the index 0.
func (t Table) Function(index int) Function {
	return Function(C.word_at(C.word(t.address), C.int(1+index)))
}

// Call allocates nothing. A pointer must not be to Go's memory: see New.
func (f Function) Call(args ...uintptr) Result {
	if f == 0 {
		return missing
	}
	var words C.arguments
	for i, arg := range args {
		words.at[i] = C.word(arg)
	}
	return Result(C.call(C.word(f), words))
}

// New returns zeroed memory of C's, which a plugin may keep until Free. T must hold no Go pointer.
func New[T any]() *T { return &NewSlice[T](1)[0] }

// NewSlice is New for at least one value. Free takes the first.
func NewSlice[T any](count int) []T {
	var zero T
	first := (*T)(C.calloc(C.size_t(count), C.size_t(unsafe.Sizeof(zero))))
	if first == nil {
		panic(fault.System.Errorf("out of memory"))
	}
	return unsafe.Slice(first, count)
}

// Free releases what New returned.
func Free[T any](value *T) { C.free(unsafe.Pointer(value)) }

// Address turns a pointer to memory that is not Go's into an argument.
func Address[T any](value *T) uintptr { return uintptr(unsafe.Pointer(value)) }

// Text copies a C string. NULL gives the empty one.
func Text(address uintptr) string { return C.GoString(C.text_at(C.word(address))) }
