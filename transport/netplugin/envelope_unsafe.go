package netplugin

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"tutti/transport"
)

// mailroom is the host memory from which a link sends envelopes, and in which it receives them. It has pages
// of its own, since a plugin may keep registered pages from a forked child.
type mailroom struct{ out, in [maxRequests]envelope }

const (
	mailroomBytes = int(unsafe.Sizeof(mailroom{}))
	envelopeBytes = int(unsafe.Sizeof(envelope{}))
	headerBytes   = int(unsafe.Sizeof(header{}))
)

func mapMailroom() (*mailroom, error) {
	at, err := unix.MmapPtr(-1, 0, nil, uintptr(mailroomBytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return (*mailroom)(at), err
}

func (m *mailroom) unmap() { _ = unix.MunmapPtr(unsafe.Pointer(m), uintptr(mailroomBytes)) }

// hostBytes returns a message's place in slots that the CPU can touch.
func hostBytes(slots transport.Slots, offset int, f *transport.Frame) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, slots.Address+uintptr(offset))), f.Bytes)
}
