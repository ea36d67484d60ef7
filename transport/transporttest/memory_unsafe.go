package transporttest

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"tutti/transport"
)

// NewSlots maps slots outside the Go heap, between two pages that nothing may touch. They last as long as the test.
func NewSlots(t *testing.T, lanes, slotBytes int) transport.Slots {
	slots, page := transport.Slots{Lanes: lanes, SlotBytes: slotBytes}, os.Getpagesize()
	whole, err := unix.Mmap(-1, 0, slots.Bytes()+3*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Munmap(whole)) })
	check(t, unix.Mprotect(whole[page:][:slots.Bytes()], unix.PROT_READ|unix.PROT_WRITE))
	slots.Address = uintptr(unsafe.Pointer(&whole[page]))
	return slots
}

// Memory returns the bytes of slots that the CPU can touch.
func Memory(slots transport.Slots) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, slots.Address)), slots.Bytes())
}
