package choice

import (
	"cmp"
	"slices"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/graph/algo"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Call is what a choice depends on.
type Call struct {
	Kind coll.Kind
	Root int
	// Bytes is the size of the call's count.
	Bytes uint64
	// Type and Op are zero for a call that only copies.
	Type coll.Type
	Op   coll.Op
}

// Option is one way to run a call.
type Option struct {
	*Algorithm
	Protocol fifo.Protocol
	// Burst holds the plan's stages if the call runs as one burst, or with LL128 as a stream of them.
	Burst plan.Stages
	Cut
	// Turns, if not 0, is the number of ticks, between which all ranks meet at the turnstile.
	Turns int
	// Microseconds is the predicted time.
	Microseconds float64

	// written is the algorithm of which Algorithm is a form.
	written *Algorithm
}

// IsStream reports whether the call runs as a stream of bursts.
func (o Option) IsStream() bool { return o.Burst != 0 && o.Protocol == fifo.LL128 }

// WireFactor is the bytes that a link carries for each byte of data.
func (o Option) WireFactor() float64 {
	if o.IsStream() {
		return float64(fifo.RowBytes) / fifo.StreamRowBytes
	}
	return o.Protocol.WireFactor()
}

// Chooser makes one communicator's choices. It is not safe for concurrent use.
type Chooser struct {
	// Tuner, if set, has the last word on each choice.
	Tuner Tuner
	// Rules go before the Tuner, and are followed as far as the limits allow.
	Rules []config.Rule

	machine    *Machine
	geometry   fifo.Geometry
	limits     Limits
	algorithms map[[2]int][]*Algorithm // by kind and root
	given      map[*Given]*Algorithm
	copier     *Algorithm
}

// New returns a Chooser for FIFOs of a geometry.
func New(machine *Machine, geometry fifo.Geometry, limits Limits) *Chooser {
	copier := &Algorithm{Plans: []*plan.Plan{algo.OneShot(algo.Request{Kind: coll.AllReduce, Order: []int{0}})}}
	return &Chooser{nil, nil, machine, geometry, limits, map[[2]int][]*Algorithm{}, map[*Given]*Algorithm{}, copier}
}

// roundingPenalty is how much faster a plan that rounds at each hop must be, to be chosen.
const roundingPenalty = 1.15

func (o Option) score(kind coll.Kind) float64 {
	if kind.Reduces() && !o.roundsOnce() {
		return o.Microseconds * roundingPenalty
	}
	return o.Microseconds
}

// Options returns the ways that the limits allow, the best first. There is at least one, except for an
// invariant reduction on more than MaxInvariantRanks.
func (c *Chooser) Options(call Call) []Option {
	if c.machine.Ranks() == 1 {
		return []Option{c.Copy(call.Bytes)}
	}
	var options []Option
	for _, algorithm := range c.algorithmsFor(call.Kind, call.Root) {
		for protocol := range fifo.Protocols {
			if o, canRun := c.option(call, algorithm, protocol, 0); canRun {
				options = append(options, o)
			}
		}
	}
	options = prefer(options, func(o Option) bool { return c.limits.Algorithms[call.Kind].Has(int(o.Family)) })
	options = prefer(options, func(o Option) bool { return c.limits.Protocols[call.Kind].Has(int(o.Protocol)) })
	slices.SortStableFunc(options, func(a, b Option) int { return cmp.Compare(a.score(call.Kind), b.score(call.Kind)) })
	options, isEdited := c.followRules(call, options)
	if !isEdited && c.Tuner != nil && call.Kind <= coll.AllGather {
		options, isEdited = c.tune(call, options)
	}
	if call.Kind.Reduces() && !isEdited && c.machine.cluster == nil && slices.Max(c.machine.memories) == 0 {
		// With one memory there are no links to spare, and so no reason to round more than once.
		options = prefer(options, Option.roundsOnce)
	}
	return options
}

// prefer returns the options of which something holds, or all of them if it holds of none.
func prefer(options []Option, holds func(Option) bool) []Option {
	if !slices.ContainsFunc(options, holds) {
		return options
	}
	return slices.DeleteFunc(options, func(o Option) bool { return !holds(o) })
}

// canRun reports whether a way gives the results that are promised.
func (c *Chooser) canRun(call Call, algorithm *Algorithm, protocol fifo.Protocol) bool {
	switch {
	case c.geometry.SlotBytes[fifo.Collective.With(protocol)] == 0:
		return false
	case call.Kind.Reduces() && c.limits.Invariant && !algorithm.isInRankOrder:
		return false
	case algorithm.UsesSwitch && (protocol != fifo.Simple || !c.machine.cluster.switchServes(call)):
		return false
	case algorithm.Family.Multicasts():
		// An NVSwitch sums these types in float32, but cannot scale, skip NaN, or multiply.
		isSummable := call.Type == coll.Float32 || call.Type == coll.Float16 || call.Type == coll.Bfloat16
		return protocol == fifo.Simple && (!call.Kind.Reduces() || call.Op == coll.Sum && isSummable)
	case protocol == fifo.LL128 && algorithm.load != nil && algorithm.load.tearsLines:
		return false
	}
	return true
}

// option cuts up a call for an algorithm and a protocol, on the lanes that a tuner asks for if those are not 0.
// It reports whether the call can run so.
func (c *Chooser) option(call Call, algorithm *Algorithm, protocol fifo.Protocol, tunedLanes int) (o Option, canRun bool) {
	if !c.canRun(call, algorithm, protocol) {
		return o, false
	}
	bytes := chunkBytesOf(algorithm, call.Bytes)
	fewest, lanes := 1, algorithm.LinkLanes-algorithm.LinkLanes%len(algorithm.Plans)
	switch {
	case tunedLanes > 0:
		lanes = min(tunedLanes, algorithm.LinkLanes)
		fewest = lanes
	case algorithm.Rotates():
		lanes = algorithm.LinkLanes
	case algorithm.Family.Multicasts() && c.limits.MaxMulticastLanes > 0:
		lanes = min(lanes, c.limits.MaxMulticastLanes)
	case algorithm.Family == NVLS && c.machine.System != nil && c.machine.System.SM(0) < 100:
		// As in NCCL: with the switch doing the work, Hopper needs no more.
		lanes = min(lanes, max(16, c.limits.MinLanes))
	}
	if c.machine.cluster != nil {
		o = c.optionAcross(algorithm, protocol, bytes, fewest, lanes)
	} else {
		o = c.optionInside(algorithm, protocol, bytes, lanes)
	}
	o.written = algorithm
	// Only Simple, bursts and streams carry a factor that differs by rank.
	return o, call.Op != coll.PreMulSum || protocol == fifo.Simple || o.Burst != 0
}

// optionInside cuts up chunks of a size on one node.
func (c *Chooser) optionInside(algorithm *Algorithm, protocol fifo.Protocol, bytes uint64, lanes int) Option {
	first := algorithm.Plans[0]
	profile := c.machine.Profile
	if algorithm.lockstep != nil {
		cut := cutUp(bytes, protocol, lanes, profile.Protocols[protocol].MinSliceBytes, c.geometry.SlotBytes[fifo.Collective.With(protocol)])
		o := Option{Algorithm: algorithm.lockstep, Protocol: protocol, Cut: cut, Turns: int(cut.Ticks) + first.Hops}
		costs := profile.Protocols[protocol]
		costs.Hop = contextSwitch * float64(c.machine.Ranks()-1)
		o.Microseconds = c.machine.time(o, costs)
		return o
	}
	with := func(burst plan.Stages, costs ProtocolCosts, slotBytes int) Option {
		o := Option{Algorithm: algorithm, Protocol: protocol, Burst: burst, Cut: cutUp(bytes, protocol, lanes, costs.MinSliceBytes, slotBytes)}
		if o.Ticks > 1 && algorithm.pipelined != nil {
			o.Algorithm = algorithm.pipelined
		}
		o.Microseconds = c.machine.time(o, costs)
		return o
	}
	canBurst := first.Stages != 0 && (first.Hops == 1 || !first.Kind.Rooted())
	if slot := c.geometry.BurstSlotBytes; protocol == fifo.LL && canBurst && bytes <= uint64(lanes*protocol.Payload(slot)) {
		return with(first.Stages, profile.Burst, slot)
	}
	if slot := c.geometry.StreamSlotBytes; protocol == fifo.LL128 && first.Stages != 0 && slot > 0 {
		rows := fifo.StreamRows(c.machine.Ranks())
		cut := cutRows(bytes, rows*fifo.StreamRowBytes, lanes, profile.Stream.MinSliceBytes, slot/rows)
		o := Option{Algorithm: algorithm, Protocol: protocol, Burst: first.Stages, Cut: cut}
		o.Microseconds = c.machine.time(o, profile.Stream)
		return o
	}
	slot := c.geometry.SlotBytes[fifo.Collective.With(protocol)]
	best := with(0, profile.Protocols[protocol], slot)
	// Shorter slices cost more ticks, and may spare the trip to memory.
	if cached := c.cachedSlotBytes(algorithm.load, protocol); profile.CacheBytes > 0 && cached < slot && best.Ticks > 1 {
		if short := with(0, profile.Protocols[protocol], cached); short.Microseconds < best.Microseconds {
			return short
		}
	}
	return best
}

// Copy returns the way to copy within one rank.
func (c *Chooser) Copy(bytes uint64) Option {
	const minSlice, maxSlice = 4 * unitBytes, 1 << 20
	profile := c.machine.Profile
	o := Option{Algorithm: c.copier, Protocol: fifo.Simple, Cut: cutUp(bytes, fifo.Simple, c.geometry.Lanes, minSlice, maxSlice)}
	o.Microseconds = profile.Launch + 2*float64(bytes)/float64(o.Lanes)/profile.Protocols[fifo.Simple].LaneBandwidth
	return o
}

// Transfer returns the way to send bytes, within the node or to another. Both ends find the same one.
func (c *Chooser) Transfer(bytes uint64, isRemote bool) (fifo.Protocol, Cut) {
	if isRemote {
		return fifo.Simple, c.remoteTransfer(bytes)
	}
	protocol := fifo.Simple
	isSmall := bytes <= uint64(fifo.MaxLLMessages*c.geometry.Lanes*c.geometry.Payload(fifo.Exchange.With(fifo.LL)))
	// An empty LL message would have no line to carry its flag.
	if bytes > 0 && isSmall && c.limits.Protocols[coll.AlltoAll].Has(int(fifo.LL)) {
		protocol = fifo.LL
	}
	minSlice := c.machine.Profile.Protocols[protocol].MinSliceBytes
	return protocol, cutUp(bytes, protocol, c.geometry.Lanes, minSlice, c.geometry.SlotBytes[fifo.Exchange.With(protocol)])
}
