package fifo

import "unsafe"

const _ = uint(HeaderBytes - unsafe.Sizeof(Header{}))

// Bytes is the header as it lies in memory.
func (h *Header) Bytes() []byte { return (*[unsafe.Sizeof(*h)]byte)(unsafe.Pointer(h))[:] }
