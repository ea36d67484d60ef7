// Package window lets the ranks of a node reach each other's registered memory: from their own
// kernels, through windows and device communicators, and from streams, through one-sided calls.
//
// Each rank reserves one stride of addresses for each rank of its LSA team. A window lies at the same
// offset in every stride, and in the team's multicast memory.
package window

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"tutti/core/bootstrap"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
)

// Health holds a communicator's first failure.
type Health interface {
	Err() error
	HasFailed() bool
	Fail(error)
}

// Options describes one rank of a communicator.
type Options struct {
	// World has all ranks, and Node those that share memory with this one, in the same order.
	World, Node *bootstrap.Mesh
	// Homes has a number for each rank, which those of one node share.
	Homes  []int
	Device device.Device
	Health Health
	Log    diag.Log
	// Stride is config.Windows's.
	Stride uint64
	// Refusal, unless nil, is why this rank may not map the memory of the others.
	Refusal      error
	CanMulticast bool
}

// Set is the windows of one rank of a communicator. Prepare, Register and CreateDevComm are called by
// all ranks together, one at a time. Any goroutine may call the other methods.
type Set struct {
	Teams
	options Options
	device  device.Exporter
	// ctx is cancelled when the communicator ends.
	ctx context.Context
	// ground is nil until Prepare.
	ground  atomic.Pointer[ground]
	workers sync.WaitGroup
	// exposures is nil unless calls can run between registered buffers.
	exposures atomic.Pointer[Exposures]

	// mapping is held while memory is mapped or unmapped, which may take long, and guards the next.
	mapping sync.Mutex
	// registrations counts the calls of Register.
	registrations int

	// mutex is never held across a driver call. It guards the rest, and what changes in a region.
	mutex   sync.Mutex
	windows map[uintptr]*Window
	regions []*region
	// spent holds the memory of destroyed device communicators, oldest first.
	spent []uintptr
}

// ground is what the first collective call sets up.
type ground struct {
	// refusal, unless nil, is why no window can be mapped. It is the same on all ranks.
	refusal      error
	stride       uint64
	canMulticast bool
	// flat holds the strides.
	flat      device.Mapping
	directory *directory
	mailbox   *mailbox
	// team is nil until a window needs it. Its address is in allView.
	team    device.Team
	allView atomic.Uintptr
}

// sets has each *Set of the process as a key, since some calls name no communicator.
var sets sync.Map

// NewSet returns a Set with no windows. It costs nothing until it is used.
func NewSet(ctx context.Context, options Options) *Set {
	s := &Set{Teams: teamsOf(options.Homes, options.World.Rank()), options: options, ctx: ctx, windows: map[uintptr]*Window{}}
	if s.device, _ = options.Device.(device.Exporter); s.device == nil {
		s.options.Refusal = fault.InvalidUsage.Errorf("%s cannot export memory", options.Device.Info().Name)
	}
	s.options.CanMulticast = options.CanMulticast && int(s.LSA.Ranks) == options.Node.Ranks()
	sets.Store(s, nil)
	return s
}

// Abilities is what a communicator's windows can be used for.
type Abilities struct{ DeviceAPI, Multicast, OneSided bool }

// Abilities gives this rank's own view until the ranks have compared theirs in Prepare.
func (s *Set) Abilities() Abilities {
	canMap, canMulticast := s.options.Refusal == nil, s.options.CanMulticast
	if g := s.ground.Load(); g != nil {
		canMap, canMulticast = g.refusal == nil, g.canMulticast
	}
	return Abilities{DeviceAPI: canMap && s.options.Device.Info().IsGPU(), Multicast: canMap && canMulticast, OneSided: canMap && s.Rail.Ranks == 1}
}

// IsPrepared reports whether Prepare has nothing left to do.
func (s *Set) IsPrepared() bool { return s.ground.Load() != nil }

// strideUnit is the unit in which kernels are told the stride.
const strideUnit = 4 << 30

func roundUp(bytes, unit uint64) uint64 { return (bytes + unit - 1) / unit * unit }

// Prepare sets up what windows and signals need, or finds that there can be none.
func (s *Set) Prepare(ctx context.Context) error {
	if s.IsPrepared() {
		return nil
	}
	g := &ground{canMulticast: true}
	if err := s.lay(ctx, g); err != nil {
		g.free()
		return err
	}
	if g.refusal != nil {
		g.free()
		s.ground.Store(&ground{refusal: fault.InvalidUsage.Errorf("the ranks cannot map each other's memory: %v", g.refusal)})
		return nil
	}
	s.ground.Store(g)
	s.work(g.mailbox.watch)
	s.work(s.keepSweeping)
	return nil
}

// work starts a goroutine that Close joins.
func (s *Set) work(work func()) {
	s.workers.Go(func() {
		if err := fault.Guard(func() error { work(); return nil }); err != nil {
			s.options.Health.Fail(err)
		}
	})
}

func (s *Set) lay(ctx context.Context, g *ground) (err error) {
	trouble, capacity := s.options.Refusal, uint64(0)
	if trouble == nil {
		capacity, trouble = s.device.Capacity()
	}
	if g.refusal, err = s.agree(ctx, trouble); err != nil || g.refusal != nil {
		return err
	}
	type terms struct {
		Stride       uint64
		CanMulticast bool
	}
	all, err := gather(ctx, s, terms{roundUp(cmp.Or(s.options.Stride, capacity), strideUnit), s.options.CanMulticast})
	if err != nil {
		return err
	}
	for _, theirs := range all {
		g.stride, g.canMulticast = max(g.stride, theirs.Stride), g.canMulticast && theirs.CanMulticast
	}
	if g.mailbox, trouble, err = s.shareMailbox(ctx); err != nil {
		return err
	}
	if trouble == nil {
		g.flat, trouble = s.device.Reserve(uint64(s.LSA.Ranks) * g.stride)
	}
	if trouble == nil {
		g.directory, trouble = newDirectory(s.device)
	}
	g.refusal, err = s.agree(ctx, trouble)
	return err
}

func (g *ground) free() {
	if g.team != nil {
		g.team.Close()
	}
	if g.directory != nil {
		g.directory.memory.Unmap()
	}
	if g.flat.Address != 0 {
		g.flat.Unmap()
	}
	if g.mailbox != nil {
		g.mailbox.free()
	}
}

// IsIdle reports whether the one-sided calls that were made outside graphs have ended.
func (s *Set) IsIdle() bool {
	g := s.ground.Load()
	return g == nil || g.mailbox == nil || g.mailbox.isIdle() || g.mailbox.isDead()
}

// Close frees everything, once the one-sided calls and the graphs that hold them are gone. The
// communicator's context must be cancelled, and its collective calls over.
func (s *Set) Close() {
	sets.Delete(s)
	s.workers.Wait()
	s.mapping.Lock()
	defer s.mapping.Unlock()
	if e := s.exposures.Load(); e != nil {
		e.close()
	}
	s.mutex.Lock()
	regions, memory := s.regions, s.spent
	for _, w := range s.windows {
		if w.isResources {
			memory = append(memory, w.Address)
		}
	}
	s.regions, s.spent, s.windows = nil, nil, nil
	s.mutex.Unlock()
	for _, r := range slices.Backward(regions) {
		r.release()
	}
	for _, address := range memory {
		Free(address)
	}
	if g := s.ground.Load(); g != nil {
		g.free()
	}
}
