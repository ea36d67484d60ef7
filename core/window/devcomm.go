package window

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"tutti/core/fault"
)

// Magic starts a struct of NCCL's that names its release.
const Magic = 0xcafebeef

// Layout is the struct ncclDevComm of some releases.
type Layout struct {
	first, last uint32
	// Offsets: of the fields from rank to resourceWindow, of the copy of that window's descriptor, and
	// of lsaMultimem, which lsaBarrier follows.
	head, inlined, multimem int
	// isBrief is set if the copy has only lsaFlatBase, stride4G and mcOffset4K.
	isBrief bool
	bytes   int
	// BarriersNeedGIN is set if barrierCount asks for GIN even within one LSA team.
	BarriersNeedGIN bool
}

// Unversioned stands for the releases whose requests name none.
const Unversioned = 22809

var layouts = []Layout{
	{first: 22807, last: 22903, inlined: 40, multimem: 112, bytes: 200},
	{first: 22905, last: 22907, inlined: 40, multimem: 112, bytes: 224, BarriersNeedGIN: true},
	{first: 23000, last: 23007, head: 8, inlined: 48, multimem: 120, bytes: 240, BarriersNeedGIN: true},
	{first: 23203, last: 23203, head: 8, inlined: 48, isBrief: true, multimem: 72, bytes: 248, BarriersNeedGIN: true},
}

// LayoutOf returns a release's layout. Even patch releases have changed it, so none is guessed.
func LayoutOf(version uint32) (*Layout, error) {
	i := slices.IndexFunc(layouts, func(l Layout) bool { return l.first <= version && version <= l.last })
	if i < 0 {
		return nil, fault.InvalidUsage.Errorf("the program was compiled for the device API of NCCL %d.%d.%d, and Tutti knows those of 2.28.7 to 2.30.7 and of 2.32.3",
			version/10000, version/100%100, version%100)
	}
	return &layouts[i], nil
}

// Resource is memory that kernels need on every rank.
type Resource struct{ Bytes, Alignment uint64 }

// resourceUnit is the unit of an ncclDevResourceHandle_t.
const resourceUnit = 128

// Barriers returns the memory that the barrier sessions of NCCL's headers use.
func Barriers(ranks, count int32) (Resource, error) {
	if ranks < 1 || count < 0 {
		return Resource{}, fault.InvalidArgument.Errorf("there cannot be %d barriers for a team of %d ranks", count, ranks)
	}
	return Resource{4 * uint64(count) * (3 + uint64(ranks)), 4}, nil
}

// AllToAll returns the memory that their LL all-to-all sessions use, whose lines have 32-bit numbers.
func AllToAll(blocks, slots int32) (Resource, error) {
	lines := uint64(blocks) * (1 + 2*uint64(slots))
	if blocks < 0 || slots < 0 || lines > math.MaxUint32 {
		return Resource{}, fault.InvalidArgument.Errorf("there cannot be %d blocks of %d slots", blocks, slots)
	}
	return Resource{16 * lines, 16}, nil
}

// Request is what a device communicator must have.
type Request struct {
	Version   uint32
	Barriers  int32
	Resources []Resource
	Multicast bool
}

// Plan is a Request that this rank has checked.
type Plan struct {
	Request
	layout *Layout
	// Handles has an ncclDevResourceHandle_t for each resource. The barriers' is 0.
	Handles []uint32
	bytes   uint64
}

// PlanDevComm checks a request, and lays out its resources.
func (s *Set) PlanDevComm(request Request) (*Plan, error) {
	layout, err := LayoutOf(request.Version)
	if err != nil {
		return nil, err
	}
	if !s.options.Device.Info().IsGPU() {
		return nil, fault.InvalidUsage.Errorf("the device API needs a GPU, and the communicator is on host memory")
	}
	barriers, err := Barriers(s.LSA.Ranks, request.Barriers)
	if err != nil {
		return nil, err
	}
	p := &Plan{Request: request, layout: layout, bytes: max(barriers.Bytes, 1)}
	const limit = math.MaxUint32 * resourceUnit
	for _, r := range request.Resources {
		if r.Alignment&(r.Alignment-1) != 0 || r.Alignment > granule {
			return nil, fault.InvalidArgument.Errorf("bufferAlign %d is not a power of two up to %d", r.Alignment, granule)
		}
		start := roundUp(p.bytes, max(r.Alignment, resourceUnit))
		if r.Bytes > limit || start+r.Bytes > limit {
			return nil, fault.InvalidArgument.Errorf("bufferSize %d is more than any memory holds", r.Bytes)
		}
		p.Handles, p.bytes = append(p.Handles, uint32(start/resourceUnit)), start+r.Bytes
	}
	return p, nil
}

// DevComm is a device communicator.
type DevComm struct {
	// Image is the struct ncclDevComm.
	Image []byte
	// Multimem is the ncclMultimemHandle_t of the LSA team, or 0.
	Multimem uintptr
}

// CreateDevComm makes a device communicator on all ranks. refusal is why none of them has one.
func (s *Set) CreateDevComm(ctx context.Context, p *Plan) (_ DevComm, refusal, err error) {
	if err := s.Prepare(ctx); err != nil {
		return DevComm{}, nil, err
	}
	g := s.ground.Load()
	if g.refusal != nil {
		return DevComm{}, g.refusal, nil
	}
	w := &Window{Bytes: p.bytes, isResources: true}
	trouble := s.allocateResources(w)
	if p.Multicast && !g.canMulticast {
		trouble = fault.InvalidArgument.Errorf("multimem is asked for, but the communicator has no multicast")
	}
	if refusal, err = s.register(ctx, w, trouble); refusal == nil && err == nil {
		refusal = w.refusal
	}
	if refusal == nil && err == nil {
		if p.Multicast && !w.region.hasMulticast {
			trouble = fault.Driver.Errorf("multimem is asked for, but the memory could not be bound to a multicast object")
		}
		refusal, err = s.agree(ctx, trouble)
	}
	if refusal == nil && err == nil {
		return s.fill(g, p, w), nil, nil
	}
	if !s.Deregister(w.Handle) {
		Free(w.Address)
	}
	return DevComm{}, refusal, err
}

// allocateResources gives a window zeroed memory.
func (s *Set) allocateResources(w *Window) (err error) {
	w.Address, err = Allocate(s.device, w.Bytes)
	zeros := make([]byte, min(w.Bytes, granule))
	for done := uint64(0); done < w.Bytes && err == nil; done += granule {
		err = s.device.Write(w.Address+uintptr(done), zeros[:min(w.Bytes-done, granule)])
	}
	return err
}

// reciprocal returns 2^32 / n, in 32 bits.
func reciprocal(n int32) uint32 { return uint32(uint64(1<<32) / uint64(n)) }

func (s *Set) fill(g *ground, p *Plan, w *Window) DevComm {
	l, d := p.layout, DevComm{Image: make([]byte, p.layout.bytes)}
	if p.Multicast {
		d.Multimem = w.MulticastBase()
	}
	put := func(at int, values ...any) {
		for _, value := range values {
			at += copy(d.Image[at:], encode(value))
		}
	}
	if l.head > 0 {
		put(0, uint32(Magic), p.Version)
	}
	put(l.head, s.World.Rank, s.World.Ranks, reciprocal(s.World.Ranks), s.LSA.Rank, s.LSA.Ranks, reciprocal(s.LSA.Ranks),
		uint64(g.directory.table()), uint64(w.Handle))
	if r := s.describe(g, w); l.isBrief {
		put(l.inlined, r.FlatBase, r.Stride4G, r.MCOffset4K)
	} else {
		put(l.inlined+8, r.FlatBase, r.LSARank, r.WorldRank, r.Stride4G, r.MCOffset4K)
	}
	put(l.multimem, uint64(d.Multimem), uint32(0), p.Barriers)
	return d
}

// DevCommHead is how many bytes of a struct ncclDevComm DestroyDevComm needs. Every layout has them.
const DevCommHead = 48

// DestroyDevComm ends a device communicator. It makes no driver call.
func (s *Set) DestroyDevComm(head []byte) error {
	at := 32
	if binary.LittleEndian.Uint32(head) == Magic {
		at += 8
	}
	if w := s.get(uintptr(binary.LittleEndian.Uint64(head[at:]))); w == nil || !w.isResources || !s.Deregister(w.Handle) {
		return fault.InvalidArgument.Errorf("devComm is not from this communicator, or was destroyed")
	}
	return nil
}
