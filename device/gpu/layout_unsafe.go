package gpu

import (
	"unsafe"

	"tutti/core/status"
)

// Places in a State.
const (
	FinishedBlocksAt = unsafe.Offsetof(State{}.FinishedBlocks)
	pagesAt          = unsafe.Offsetof(State{}.Pages)
	peersAt          = unsafe.Offsetof(Lane{}.Peers)
	tableAt          = unsafe.Offsetof(State{}.Table)
	lanesAt          = unsafe.Offsetof(State{}.Lanes)
)

// GateAt is the place of a rank's gate in a status.Turnstile.
func GateAt(rank int) uintptr { return unsafe.Offsetof(status.Turnstile{}.Gates) + 8*uintptr(rank) }

// Sizes of a batch's records.
const (
	callBytes     = int(unsafe.Sizeof(Call{}))
	queueBytes    = int(unsafe.Sizeof(Queue{}))
	transferBytes = int(unsafe.Sizeof(Transfer{}))
)

// bytesOf returns the memory of a record that holds no Go pointers.
func bytesOf[T any](record *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(record)), sizeOf[T]())
}

func sizeOf[T any]() int {
	var record T
	return int(unsafe.Sizeof(record))
}
