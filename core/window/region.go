package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"tutti/device"
	"tutti/transport/memlink"
)

const (
	// granule is a multiple of the unit in which any device maps memory.
	granule = device.Granule
	// maxRegions and maxAllocations keep an offer within one message.
	maxRegions, maxAllocations = 4096, 4096
)

// span is the first granule of part of a stride, and the one after it.
type span [2]uint64

// region is a run of allocations of each rank of the team, mapped into the strides. Windows share it.
//
// The library does not see the application's kernels and graphs, so it cannot tell from a
// deregistration that they are over. It can from the freeing of the memory, and keeps the region until then.
type region struct {
	span        span
	allocations []device.Allocation
	// This rank's allocations are bytes long, start at address, and lie at offset in its stride.
	address       uintptr
	bytes, offset uint64
	hasMulticast  bool
	// undo holds what release does, last first.
	undo []func()

	windows int
	isFreed bool
	// lastPut is the mailbox's batch that last wrote to it. With isCaptured a graph may.
	lastPut    uint64
	isCaptured bool
}

// retain returns a region, not yet mapped, of the allocations that hold a range.
func (s *Set) retain(address uintptr, bytes uint64) (*region, error) {
	r := &region{}
	for at := address; uint64(at-address) < bytes; at = r.address + uintptr(r.bytes) {
		if len(r.allocations) == maxAllocations {
			return r, fmt.Errorf("the buffer is made of more than %d allocations", maxAllocations)
		}
		a, err := s.device.Retain(at)
		if err != nil {
			return r, fmt.Errorf("the memory at %#x cannot be exported: %w", at, err)
		}
		start, size := a.Extent()
		r.allocations, r.undo = append(r.allocations, a), append(r.undo, a.Release)
		r.address, r.bytes = cmp.Or(r.address, start), r.bytes+size
	}
	return r, nil
}

func (r *region) release() {
	for _, step := range slices.Backward(r.undo) {
		step()
	}
	r.undo = nil
}

func (r *region) holds(address uintptr, bytes uint64) bool {
	lead := uint64(address - r.address)
	return lead < r.bytes && bytes <= r.bytes-lead
}

// mayBeFreed reports whether the driver should be asked if the memory is gone: if Free will not hear of it
// and it is not registered, or if it lies in a range that is being registered.
func (r *region) mayBeFreed(address uintptr, bytes uint64) bool {
	_, isOurs := allocations.Load(r.address)
	return !r.isFreed && (r.overlaps(address, bytes) || !isOurs && r.windows == 0)
}

func (r *region) overlaps(address uintptr, bytes uint64) bool {
	return uint64(address-r.address) < r.bytes || uint64(r.address-address) < bytes
}

// place returns the first free span of a length.
func place(taken []span, granules, limit uint64) (span, error) {
	slices.SortFunc(taken, func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	start := uint64(0)
	for _, t := range taken {
		if t[0] >= start+granules {
			break
		}
		start = max(start, t[1])
	}
	if start+granules > limit {
		return span{}, errors.New("the addresses for windows are used up: raise NCCL_WIN_STRIDE")
	}
	return span{start, start + granules}, nil
}

// mapRegion maps every rank's allocations so that its window starts at an offset of its stride. They
// travel one a round, so that few descriptors are open at once.
func (s *Set) mapRegion(ctx context.Context, g *ground, r *region, offers []offer, offset uint64) (trouble, err error) {
	next, rounds := make([]uintptr, len(offers)), 0
	for peer, o := range offers {
		next[peer], rounds = g.flat.Address+uintptr(uint64(peer)*g.stride+offset-o.Lead), max(rounds, len(o.Sizes))
	}
	for round := 0; round < rounds && err == nil; round++ {
		var file *os.File
		if round < len(r.allocations) && trouble == nil {
			file, trouble = r.allocations[round].Export()
		}
		err = swap(ctx, s, struct{}{}, file, func(peer int, _ struct{}, file *os.File) {
			// A rank that sends no file has finished, or has trouble of its own to report.
			if file == nil || trouble != nil {
				return
			}
			var unmap func()
			if unmap, trouble = s.device.MapAt(next[peer], file, offers[peer].Sizes[round]); trouble == nil {
				r.undo = append(r.undo, unmap)
			}
			next[peer] += uintptr(offers[peer].Sizes[round])
		})
		_ = file.Close()
	}
	return trouble, err
}

// bindRegion adds a region to the team's multicast memory, on all of its ranks or on none.
func (s *Set) bindRegion(ctx context.Context, g *ground, r *region) (refusal string, err error) {
	if g.team == nil {
		shared, refusal, err := memlink.ShareMulticast(ctx, s.options.Node, s.device.(device.Multicaster), int(g.stride))
		if shared == nil {
			return refusal, err
		}
		g.team = shared.Team
		g.allView.Store(shared.AllView)
	}
	for _, a := range r.allocations {
		address, _ := a.Extent()
		unbind, err := g.team.BindAt(r.offset+uint64(address-r.address), a)
		if err != nil {
			refusal = fmt.Sprintf("on rank %d, %v", s.World.Rank, err)
			break
		}
		r.undo = append(r.undo, unbind)
	}
	refusals, err := gather(ctx, s, refusal)
	refusal = cmp.Or(refusals...)
	r.hasMulticast = err == nil && refusal == ""
	return refusal, err
}
