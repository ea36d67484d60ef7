package host

import "unsafe"

// At returns the T at an address outside the Go heap.
func At[T any](address uintptr) *T { return (*T)(unsafe.Add(nil, address)) }

func bytesAt(address uintptr, bytes int) []byte {
	if bytes == 0 {
		return nil
	}
	return unsafe.Slice(At[byte](address), bytes)
}

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }
