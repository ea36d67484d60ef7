package arith

import "unsafe"

type integer interface {
	int8 | uint8 | uint16 | int32 | uint32 | int64 | uint64
}

type number interface {
	integer | float32 | float64
}

// elements views data as numbers. The supported processors allow them to be unaligned.
func elements[T number](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data))/unsafe.Sizeof(T(0)))
}

// fromBits is the number held in the low bits. The supported processors are little-endian.
func fromBits[T number](bits uint64) T { return *(*T)(unsafe.Pointer(&bits)) }
