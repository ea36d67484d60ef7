package window

import (
	"sync/atomic"

	"tutti/core/fault"
)

// Window is a buffer of each rank, registered together.
type Window struct {
	// Handle is the ncclWindow_t: the address of a descriptor on the device, unless the window is plain.
	Handle uintptr
	// Number is the same on all ranks, and differs between a communicator's windows.
	Number int
	// Address and Bytes are this rank's buffer, and Flags its winFlags.
	Address uintptr
	Bytes   uint64
	Flags   int32

	set *Set
	// refusal is why a plain window was not mapped. It then has nothing below.
	refusal error
	region  *region
	// offset is where it starts in each stride, and sizes its size on each rank of the LSA team.
	offset uint64
	sizes  []uint64
	// isResources is set if the buffer belongs to a device communicator.
	isResources bool
}

var handlesMade atomic.Uintptr

// NewHandle returns a handle for a registration that kernels cannot read. It is no real address.
func NewHandle() uintptr { return handlesMade.Add(1)<<12 | 1 }

func (s *Set) add(w *Window) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.windows[w.Handle] = w
	if w.region != nil {
		w.region.windows++
	}
}

// Window returns the window with a handle.
func (s *Set) Window(argument string, handle uintptr) (*Window, error) {
	if w := s.get(handle); w != nil {
		return w, nil
	}
	return nil, fault.InvalidArgument.Errorf("%s %#x is not a window of this communicator", argument, handle)
}

func (s *Set) get(handle uintptr) *Window {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.windows[handle]
}

func (s *Set) isRegistered(handle uintptr) bool { return s.get(handle) != nil }

// Find returns the window with a handle, of whichever communicator.
func Find(handle uintptr) (*Window, error) {
	for key := range sets.Range {
		if w := key.(*Set).get(handle); w != nil {
			return w, nil
		}
	}
	return nil, fault.InvalidArgument.Errorf("window %#x is not registered", handle)
}

// Deregister forgets a window, and reports whether there was one. It makes no driver call.
func (s *Set) Deregister(handle uintptr) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	w := s.windows[handle]
	if w == nil {
		return false
	}
	delete(s.windows, handle)
	if w.isResources {
		s.spent = append(s.spent, w.Address)
	}
	if w.region != nil {
		w.region.windows--
	}
	return true
}

// check refuses a window that is not mapped, and a range that a rank's buffer does not hold.
func (w *Window) check(lsaRank int32, offset, bytes uint64) error {
	if w.refusal != nil {
		return fault.InvalidUsage.Errorf("window %#x is not mapped by other ranks: %v", w.Handle, w.refusal)
	}
	if lsaRank < 0 || lsaRank >= w.set.LSA.Ranks {
		return fault.InvalidArgument.Errorf("lsaRank %d is not from 0 to %d", lsaRank, w.set.LSA.Ranks-1)
	}
	if size := w.sizes[lsaRank]; offset > size || bytes > size-offset {
		return fault.InvalidArgument.Errorf("offset %d with %d bytes is outside the window, which has %d on rank %d",
			offset, bytes, size, w.set.World.Locate(w.set.LSA, lsaRank))
	}
	w.set.mutex.Lock()
	defer w.set.mutex.Unlock()
	return w.region.checkHeld()
}

func (r *region) checkHeld() error {
	if r.isFreed {
		return fault.InvalidUsage.Errorf("the window's memory was freed")
	}
	return nil
}

// LSAAddress returns this rank's address of a range in the buffer of a rank of its LSA team.
func (w *Window) LSAAddress(lsaRank int32, offset, bytes uint64) (uintptr, error) {
	if err := w.check(lsaRank, offset, bytes); err != nil {
		return 0, err
	}
	g := w.set.ground.Load()
	return g.flat.Address + uintptr(uint64(lsaRank)*g.stride+w.offset+offset), nil
}

// PeerAddress is LSAAddress of one byte for any rank. It is 0 for one outside the LSA team.
func (w *Window) PeerAddress(peer int32, offset uint64) (uintptr, error) {
	lsaRank, isNear, err := w.set.lsaRankOf(peer)
	if !isNear {
		return 0, err
	}
	return w.LSAAddress(lsaRank, offset, 1)
}

func (s *Set) lsaRankOf(peer int32) (lsaRank int32, isNear bool, err error) {
	if peer < 0 || peer >= s.World.Ranks {
		return 0, false, fault.InvalidArgument.Errorf("peer %d is not a rank of 0 to %d", peer, s.World.Ranks-1)
	}
	lsaRank = s.LSA.Locate(s.World, peer)
	return lsaRank, lsaRank >= 0 && lsaRank < s.LSA.Ranks, nil
}

// MulticastAddress returns the address that stands for a byte of all the LSA team's buffers. It is
// 0 without multicast.
func (w *Window) MulticastAddress(offset uint64) (uintptr, error) {
	if err := w.check(w.set.LSA.Rank, offset, 1); err != nil || !w.region.hasMulticast {
		return 0, err
	}
	return w.MulticastBase() + uintptr(w.offset+offset), nil
}

// MulticastBase returns the ncclMultimemHandle_t of the window's LSA team, or 0.
func (w *Window) MulticastBase() uintptr { return w.set.ground.Load().allView.Load() }
