package gpu

import "unsafe"

// Places in a State.
const (
	FinishedBlocksAt = unsafe.Offsetof(State{}.FinishedBlocks)
	statusAt         = unsafe.Offsetof(State{}.Status)
	tableAt          = unsafe.Offsetof(State{}.Table)
	lanesAt          = unsafe.Offsetof(State{}.Lanes)
)

// bytesOf returns the memory of records that hold no Go pointers.
func bytesOf[T any](records ...T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(records))), len(records)*sizeOf[T]())
}

func sizeOf[T any]() int {
	var record T
	return int(unsafe.Sizeof(record))
}
