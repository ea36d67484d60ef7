package choice

import (
	"math"
	"slices"

	"tutti/graph/plan"
	"tutti/graph/topo"
)

// traffic counts the chunks that a rank reads or writes in its buffers, and in slots.
type traffic struct{ local, linked float64 }

// load is what an algorithm asks of a machine for each byte of a chunk.
type load struct {
	// links holds, by plan, the bytes on each link before the protocol adds its own.
	links [][]float64
	// ranks is a mean over the plans.
	ranks []traffic
	// The most, in any plan, of: a rank's steps and operations, lag, hops, and pairs of ranks that talk.
	steps, ops, lag, hops, fifos int
	// tearsLines is set if some route is not known to be safe for LL128.
	tearsLines bool
}

func (m *Machine) loadOf(plans []*plan.Plan) *load {
	l := &load{ranks: make([]traffic, m.Ranks())}
	for _, p := range plans {
		var links []float64
		if m.System != nil {
			links = make([]float64, len(m.System.Links()))
		}
		pairs := map[[2]int]bool{}
		for rank := range p.Ranks {
			steps := p.Steps(rank)
			ops := slices.Concat(steps...)
			l.steps, l.ops = max(l.steps, len(steps)), max(l.ops, len(ops))
			for _, op := range ops {
				l.lag = max(l.lag, op.Lag)
				l.ranks[rank].add(op.Src, len(plans))
				l.ranks[rank].add(op.Dst, len(plans))
				for _, to := range op.Dst {
					if to.Space == plan.Peer {
						pairs[[2]int{rank, to.Index}] = true
						l.tearsLines = l.tearsLines || m.System == nil || !m.System.Peer(rank, to.Index).LL128
					}
				}
				m.carry(links, rank, op)
			}
		}
		l.links, l.hops, l.fifos = append(l.links, links), max(l.hops, p.Hops), max(l.fifos, len(pairs), 1)
	}
	return l
}

// add counts an operation's sources or destinations.
func (t *traffic) add(operands []plan.Operand, plans int) {
	for i, operand := range operands {
		switch {
		case !operand.Space.IsMessage():
			t.local += 1 / float64(plans)
		case isAccess(operands, i):
			t.linked += 1 / float64(plans)
		}
	}
}

// isAccess reports whether a message costs an access of its own. Those that an NVSwitch handles are one together.
func isAccess(operands []plan.Operand, i int) bool {
	return operands[i].Space == plan.Peer || i == 0 || operands[i-1].Space != operands[i].Space
}

// carry adds what an operation of a rank puts on the links.
func (m *Machine) carry(links []float64, rank int, op plan.Op) {
	if m.System == nil {
		return
	}
	add := func(path topo.Path) {
		for _, link := range path.Links {
			links[link] += path.Overhead
		}
	}
	isSummed := op.Src[0].Space == plan.Summed
	isSpread := slices.ContainsFunc(op.Dst, func(to plan.Operand) bool { return to.Space == plan.Spread })
	if isSummed {
		add(m.System.FromSwitch(rank))
	}
	if isSpread {
		add(m.System.ToSwitch(rank))
	}
	for member := range m.Ranks() {
		if isSummed {
			add(m.System.ToSwitch(member))
		}
		if isSpread {
			add(m.System.FromSwitch(member))
		}
	}
	for _, to := range op.Dst {
		if to.Space == plan.Peer {
			add(m.System.Route(rank, to.Index))
		}
	}
}

// LinkBytes returns the bytes that the option puts on each of the System's links, but for its flags
// and credits outside the slots. Across nodes there is no System.
func (o Option) LinkBytes() []float64 {
	if o.load == nil {
		return nil
	}
	bytes := make([]float64, len(o.load.links[0]))
	for i, links := range o.load.links {
		for link, chunks := range links {
			bytes[link] += chunks * o.share(i) * o.WireFactor()
		}
	}
	return bytes
}

// memoryBandwidth lies between the cache's and the memory's, by how much of the slots the cache holds.
func (m *Machine) memoryBandwidth(o Option) float64 {
	slots := float64(o.load.fifos*o.Lanes*o.Protocol.Depth()*o.SliceBytes) * o.WireFactor()
	// Slots are used in turn, so hits fall off faster than the share that fits.
	// A FIFO also leaves the memory idle between its ticks, which costs it part of the gain.
	const fifoShare = 0.6
	cached := fifoShare * math.Pow(min(float64(m.Profile.CacheBytes)/slots, 1), 2)
	if o.Burst != 0 {
		cached = 1
	}
	return 1 / (cached/m.Profile.CacheBandwidth + (1-cached)/m.Profile.MemoryBandwidth)
}

// time predicts a call's microseconds: the way of the first slice, then the slowest resource.
func (m *Machine) time(o Option, costs ProtocolCosts) float64 {
	l, memoryBandwidth := o.load, m.memoryBandwidth(o)
	var onLinks, onLane, onMemory float64
	for link, bytes := range o.LinkBytes() {
		onLinks = max(onLinks, bytes/(1e3*m.System.Links()[link].Bandwidth))
	}
	memories := make([]float64, m.Ranks())
	for rank, t := range l.ranks {
		bytes := (t.local + t.linked*o.WireFactor()) * float64(o.ChunkBytes)
		onLane = max(onLane, bytes/float64(o.Lanes)/costs.LaneBandwidth)
		memories[m.memories[rank]] += bytes
		onMemory = max(onMemory, memories[m.memories[rank]]/memoryBandwidth)
	}

	ticks, steps := float64(o.Ticks), float64(l.steps)
	way := float64(l.hops) * (costs.Hop + costs.Step)
	tick := steps * costs.Step
	if l.lag > 0 {
		// No more slices are under way than the lag allows.
		tick = max(tick+costs.Hop, way/float64(l.lag+1))
	} else {
		// Nor than the slots hold.
		tick = max(tick+(steps-1)*costs.Hop, 2*costs.Hop/float64(o.Protocol.Depth()))
	}
	onLane += (ticks-1)*tick + ticks*float64(l.ops)*costs.Op
	slowest := max(onLinks, onLane, onMemory)
	// Where a rank has fewer stages than the way has hops, ranks work on the first slice in turn.
	inTurn := max(l.hops+1-max(l.steps, min(l.lag+1, l.ops)), 0)
	return m.Profile.Launch + costs.Step + way + slowest*(1+float64(inTurn)/ticks/steps)
}
