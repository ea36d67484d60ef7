package window

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tutti/core/fault"
	"tutti/device"
)

// alignment is NCCL_WIN_REQUIRED_ALIGNMENT.
const alignment = 4096

// offer is what a rank tells its team of a new window.
type offer struct {
	HasTrouble bool
	// The window is Bytes long, and starts Lead bytes into allocations of these Sizes.
	Bytes, Lead uint64
	Sizes       []uint64
	// With IsMapped, a region already has it at Offset.
	IsMapped bool
	Offset   uint64
	Taken    []span
}

// Register makes a window. If any rank's memory cannot be mapped, all get a plain one, which kernels
// and one-sided calls cannot use. refusal is a bad argument of some rank, for which all get none.
func (s *Set) Register(ctx context.Context, address uintptr, bytes uint64, flags int32) (handle uintptr, refusal, err error) {
	w := &Window{Address: address, Bytes: bytes, Flags: flags}
	if err := s.Prepare(ctx); err != nil {
		return 0, nil, err
	}
	if refusal, err = s.register(ctx, w, nil); refusal != nil || err != nil {
		return 0, refusal, err
	}
	if w.refusal != nil {
		s.options.Log.Warn("the window at %#x cannot be used by kernels or one-sided calls: %v", address, w.refusal)
	}
	return w.Handle, nil, nil
}

// register takes part even if this rank has trouble, so that the others hear of it.
func (s *Set) register(ctx context.Context, w *Window, trouble error) (refusal, err error) {
	s.mapping.Lock()
	defer s.mapping.Unlock()
	s.registrations++
	w.set, w.Number = s, s.registrations
	g := s.ground.Load()
	if w.refusal = g.refusal; w.refusal == nil {
		w.refusal, err = s.mapWindow(ctx, g, w, trouble)
	}
	if err != nil || fault.CodeOf(w.refusal) == fault.InvalidArgument {
		return w.refusal, err
	}
	if w.refusal != nil {
		w.Handle, w.region = NewHandle(), nil
	}
	s.add(w)
	return nil, nil
}

// mapWindow finds or makes the window's region, and its descriptor.
func (s *Set) mapWindow(ctx context.Context, g *ground, w *Window, trouble error) (refusal, err error) {
	fresh := &region{}
	if trouble == nil {
		s.sweep(w.Address, w.Bytes)
		fresh, trouble = s.retain(w.Address, w.Bytes)
	}
	isKept := false
	defer func() {
		if !isKept {
			fresh.release()
		}
	}()
	if trouble, err = s.locate(ctx, g, w, fresh, trouble); err != nil {
		return nil, err
	}
	if trouble == nil && w.region != nil {
		w.Handle, trouble = g.directory.enter(w, s.describe(g, w), s.isRegistered)
	}
	if refusal, err = s.agree(ctx, trouble); refusal != nil || err != nil || w.region != fresh {
		return refusal, err
	}
	if g.canMulticast {
		cause, err := s.bindRegion(ctx, g, fresh)
		if err != nil {
			return nil, err
		}
		if cause != "" && s.LSA.Rank == 0 {
			s.options.Log.Alert("the window at %#x has no multicast address: %s", w.Address, cause)
		}
	}
	isKept = true
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.regions = append(s.regions, fresh)
	return nil, nil
}

// locate gives the window a region and an offset, unless a rank of the team has trouble.
func (s *Set) locate(ctx context.Context, g *ground, w *Window, fresh *region, earlier error) (trouble, err error) {
	mine, known := s.offer(w, fresh)
	switch trouble = earlier; {
	case trouble != nil:
	case mine.Lead%alignment != 0:
		trouble = fault.InvalidArgument.Errorf("buff %#x is not aligned to %d bytes", w.Address, alignment)
	case len(mine.Taken) >= maxRegions:
		trouble = fmt.Errorf("%d buffers are mapped already, which is the most", maxRegions)
	}
	mine.HasTrouble = trouble != nil
	offers, err := gather(ctx, s, mine)
	if err != nil || slices.ContainsFunc(offers, func(o offer) bool { return o.HasTrouble }) {
		return trouble, err
	}
	for _, o := range offers {
		w.sizes = append(w.sizes, o.Bytes)
	}
	s.markAbandoned(offers)
	if !slices.ContainsFunc(offers, func(o offer) bool { return !o.IsMapped || o.Offset != mine.Offset }) {
		w.region, w.offset = known, mine.Offset
		return nil, nil
	}
	if fresh.span, w.offset, trouble = arrange(offers, g.stride); trouble != nil {
		return trouble, nil
	}
	w.region, fresh.offset = fresh, w.offset-mine.Lead
	return s.mapRegion(ctx, g, fresh, offers, w.offset)
}

// offer also returns the region that has the window's memory already, or nil.
func (s *Set) offer(w *Window, fresh *region) (o offer, known *region) {
	o = offer{Bytes: w.Bytes, Lead: uint64(w.Address - fresh.address)}
	for _, a := range fresh.allocations {
		_, bytes := a.Extent()
		o.Sizes = append(o.Sizes, bytes)
	}
	var candidates []*region
	s.mutex.Lock()
	for _, r := range s.regions {
		o.Taken = append(o.Taken, r.span)
		if !r.isFreed && r.holds(w.Address, w.Bytes) {
			candidates = append(candidates, r)
		}
	}
	s.mutex.Unlock()
	for _, r := range candidates {
		if !slices.ContainsFunc(r.allocations, func(a device.Allocation) bool { return !a.IsMapped() }) {
			known, o.IsMapped, o.Offset = r, true, r.offset+uint64(w.Address-r.address)
		}
	}
	return o, known
}

// markAbandoned lets go of the regions with no window that a peer has released, since they hold its memory.
func (s *Set) markAbandoned(offers []offer) {
	holders := map[span]int{}
	for _, o := range offers {
		for _, taken := range o.Taken {
			holders[taken]++
		}
	}
	s.markFreed(func(r *region) bool { return r.windows == 0 && holders[r.span] < len(offers) })
}

// arrange returns a span that is free on all ranks and has room for their allocations, and the
// offset at which their windows then start.
func arrange(offers []offer, stride uint64) (_ span, offset uint64, err error) {
	var before, after uint64
	var taken []span
	for _, o := range offers {
		if o.Lead%granule != offers[0].Lead%granule {
			return span{}, 0, errors.New("the ranks' buffers start at different offsets of their allocations")
		}
		total := uint64(0)
		for _, bytes := range o.Sizes {
			total += bytes
		}
		before, after, taken = max(before, o.Lead), max(after, total-o.Lead), append(taken, o.Taken...)
	}
	found, err := place(taken, roundUp(before+after, granule)/granule, stride/granule)
	return found, found[0]*granule + before, err
}
