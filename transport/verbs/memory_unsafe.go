package verbs

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"tutti/transport"
	"tutti/transport/verbs/ibv"
)

// frames is registered host memory for a link's frames. The card writes it in strict order.
type frames struct {
	all     []transport.Frame
	mapping []byte
	mr      ibv.MR
}

func newFrames(domain *ibv.Domain, count int) (*frames, error) {
	page := os.Getpagesize()
	mapping, err := unix.Mmap(-1, 0, (count*transport.FrameBytes+page-1)&-page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	start := unsafe.Pointer(&mapping[0])
	f := &frames{all: unsafe.Slice((*transport.Frame)(start), count), mapping: mapping}
	if f.mr, err = registerHost(domain, uintptr(start), len(mapping), ibv.AccessLocalWrite); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// piece describes one of the frames to the card.
func (f *frames) piece(frame *transport.Frame) ibv.SGE {
	return ibv.SGE{Addr: uintptr(unsafe.Pointer(frame)), Length: transport.FrameBytes, LKey: f.mr.LKey}
}

func (f *frames) close() {
	f.mr.Close()
	_ = unix.Munmap(f.mapping)
}
