package window

import (
	"slices"
	"sync"
	"time"

	"tutti/device"
)

const (
	sweepInterval = 100 * time.Millisecond
	// keptDevComms is how many destroyed device communicators keep their memory, for kernels still queued.
	keptDevComms = 4
)

// allocations holds the device.Mapping of each address from Allocate.
var allocations sync.Map

// Allocate returns memory for the application that windows can map.
func Allocate(on device.Device, bytes uint64) (uintptr, error) {
	allocate := on.Allocate
	if exporter, ok := on.(device.Exporter); ok {
		allocate = exporter.AllocateExportable
	}
	mapping, err := allocate(bytes)
	if err != nil {
		return 0, err
	}
	allocations.Store(mapping.Address, mapping)
	return mapping.Address, nil
}

// Free frees what Allocate returned, and the regions that hold it, registered or not. It reports
// whether the address was such.
func Free(address uintptr) bool {
	mapping, isKnown := allocations.LoadAndDelete(address)
	if !isKnown {
		return false
	}
	var holders []*Set
	for key := range sets.Range {
		s, isFreed := key.(*Set), func(r *region) bool { return r.overlaps(address, 1) }
		if s.markFreed(isFreed) {
			holders = append(holders, s)
		}
		if e := s.exposures.Load(); e != nil {
			e.drop(isFreed)
		}
	}
	mapping.(device.Mapping).Unmap()
	for _, s := range holders {
		// A registration may be waiting for a peer. The regions are then left to keepSweeping.
		if s.mapping.TryLock() {
			s.releaseFreed()
			s.mapping.Unlock()
		}
	}
	return true
}

// markFreed marks the regions that match, and reports whether there were any.
func (s *Set) markFreed(matches func(*region) bool) (hasMarked bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, r := range s.regions {
		if !r.isFreed && matches(r) {
			r.isFreed, hasMarked = true, true
		}
	}
	return hasMarked
}

// sweep releases the regions whose memory is gone. The range is one that is being registered, or empty.
func (s *Set) sweep(address uintptr, bytes uint64) {
	s.mutex.Lock()
	asked := slices.DeleteFunc(slices.Clone(s.regions), func(r *region) bool { return !r.mayBeFreed(address, bytes) })
	surplus := s.spent[:max(0, len(s.spent)-keptDevComms)]
	s.spent = s.spent[len(surplus):]
	s.mutex.Unlock()
	for _, address := range surplus {
		Free(address)
	}
	for _, r := range asked {
		if !slices.ContainsFunc(r.allocations, device.Allocation.IsMapped) {
			s.markFreed(func(other *region) bool { return other == r })
		}
	}
	s.releaseFreed()
}

// releaseFreed releases the freed regions that no put may still write to.
func (s *Set) releaseFreed() {
	var due []*region
	s.mutex.Lock()
	s.regions = slices.DeleteFunc(s.regions, func(r *region) bool {
		isDue := r.isFreed && s.ground.Load().mailbox.isDoneWith(r)
		if isDue {
			due = append(due, r)
		}
		return isDue
	})
	s.mutex.Unlock()
	for _, r := range due {
		r.release()
	}
}

func (s *Set) keepSweeping() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for s.pause(ticker) {
		s.mapping.Lock()
		s.sweep(0, 0)
		s.mapping.Unlock()
	}
}

// pause waits for the next tick, and reports whether the communicator is still there.
func (s *Set) pause(ticker *time.Ticker) bool {
	select {
	case <-s.ctx.Done():
		return false
	case <-ticker.C:
		return true
	}
}
