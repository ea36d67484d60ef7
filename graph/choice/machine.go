// Package choice picks the algorithm, protocol and lanes of each call by a cost model. It uses only
// facts that all ranks share, so they all pick alike.
package choice

import (
	"math"
	"slices"

	"tutti/core/config"
	"tutti/graph/algo"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/transport/fifo"
)

// Machine is what the cost model knows of a communicator.
type Machine struct {
	Profile *Profile
	// System has the links. It is nil on host memory, and across nodes.
	System *topo.System
	// Lanes is the number of lanes that the links call for.
	Lanes int
	// CanMulticast allows the plans that need multicast memory.
	CanMulticast bool
	// HasTurnstile lets ranks wait in their streams between ticks.
	HasTurnstile bool

	// memories gives, for each rank, the lowest rank that shares its GPU or host memory.
	memories []int
	// rings holds orders of the ranks, and trees each rank's parent, that the links carry at once.
	rings, trees [][]int
	// cluster takes the place of those across nodes.
	cluster *cluster
}

// OnHost returns the machine of ranks whose buffers lie in one host's memory.
func OnHost(ranks int) *Machine {
	return &Machine{Profile: Host, Lanes: 1, memories: make([]int, ranks), rings: [][]int{algo.InOrder(ranks)}, trees: algo.DoubleBinaryTree(ranks)}
}

// OnGPUs returns the machine of ranks on GPUs. With takeTurns, some GPU is switched between processes.
func OnGPUs(system *topo.System, graphs search.Graphs, takeTurns bool) *Machine {
	m := &Machine{System: system}
	farthest := topo.LOC
	for rank := range system.Ranks() {
		m.memories = append(m.memories, rank)
		for other := range rank {
			if system.Path(rank, other).Type == topo.LOC {
				m.memories[rank] = min(m.memories[rank], other)
			}
			if peer := system.Peer(rank, other); peer.Direct || peer.Via != topo.Unset {
				farthest = max(farthest, system.Route(rank, other).Type)
			} else {
				farthest = topo.SYS
			}
		}
	}
	switch {
	case takeTurns:
		m.Profile = Turns
	case farthest == topo.LOC:
		m.Profile = SharedGPU
	case graphs.Ring.Type <= topo.NVB && graphs.Ring.Type > topo.LOC:
		m.Profile = NVLink
	default:
		m.Profile = PCIe
	}
	// As in NCCL, each ring gets two blocks. Off NVLink, the rings are first joined up to 24 GB/s.
	rings := len(graphs.Ring.Channels)
	if m.Profile == PCIe {
		rings = int(math.Ceil(graphs.Ring.Total() / 24))
	}
	m.Lanes = min(max(2*rings, m.Profile.MinLanes), m.Profile.MaxLanes)

	m.rings = distinctOrders(graphs.Ring)
	// The kernels hold the programs of 64 ranks' worth of rings.
	m.rings = m.rings[:min(len(m.rings), 64/m.Ranks())]
	if farthest == topo.LOC || farthest == topo.NVL && system.OneSwitch() {
		m.trees = algo.DoubleBinaryTree(m.Ranks())
	} else {
		for _, order := range distinctOrders(graphs.Tree) {
			m.trees = append(m.trees, algo.Chain(order))
		}
	}
	return m
}

// distinctOrders lists the channels' orders as few times as keeps their proportions.
func distinctOrders(graph search.Graph) [][]int {
	var orders [][]int
	for _, channel := range graph.Channels {
		orders = append(orders, channel.Ranks)
	}
	slices.SortFunc(orders, slices.Compare)
	for repeats := len(orders); repeats > 1; repeats-- {
		var kept [][]int
		for run := range slices.Chunk(orders, repeats) {
			if len(run) == repeats && slices.Equal(run[0], run[repeats-1]) {
				kept = append(kept, run[0])
			}
		}
		if len(kept)*repeats == len(orders) {
			return kept
		}
	}
	return orders
}

// Ranks is the size of the communicator.
func (m *Machine) Ranks() int {
	if m.cluster != nil {
		return m.cluster.plans.Ranks()
	}
	return len(m.memories)
}

// IsWiredForMulticast reports whether multicast is worth trying: more than two ranks, each with a GPU
// of Hopper or later to itself, all peers on one NVSwitch. Across nodes that must hold of each node,
// and each rank must own a rail.
func (m *Machine) IsWiredForMulticast() bool {
	if m.cluster != nil {
		return m.cluster.worst.Multicast
	}
	return m.Profile == NVLink && m.Ranks() > 2 && m.System.OneSwitch() && slices.Equal(m.memories, algo.InOrder(m.Ranks())) &&
		m.System.SM(0) >= 90 && !m.anyPair(func(p topo.Peer) bool { return !p.Direct })
}

func (m *Machine) anyPair(holds func(topo.Peer) bool) bool {
	for from := range m.Ranks() {
		for to := range m.Ranks() {
			if from != to && holds(m.System.Peer(from, to)) {
				return true
			}
		}
	}
	return false
}

// Limits is what the settings allow.
type Limits struct {
	Algorithms, Protocols config.Selection
	// MinLanes and MaxLanes bound the lanes of a communicator. Zero is no bound.
	MinLanes, MaxLanes int
	// BufferBytes bounds a lane's Simple FIFO to a peer, and MaxMulticastLanes the lanes of NVLS, likewise.
	BufferBytes, MaxMulticastLanes int
	// Invariant allows only plans that reduce in one step.
	Invariant bool
}

// Geometry sizes the FIFOs. No more than fit lanes can run at once on every rank.
func (m *Machine) Geometry(limits Limits, fit int) fifo.Geometry {
	g := fifo.Geometry{Lanes: min(max(m.Lanes, limits.MinLanes), config.TighterLimit(fit, limits.MaxLanes))}
	if m.Ranks() == 1 {
		return g
	}
	// Fewer lanes get longer slots, which keeps as many bytes in flight.
	const minSlotBytes = 16 << 10
	simple := min(max(m.Profile.TickBytes/m.Ranks()/g.Lanes, minSlotBytes), m.Profile.MaxSlotBytes) &^ (unitBytes - 1)
	if m.cluster != nil {
		simple = min(max(networkTickBytes/g.Lanes, minSlotBytes), networkSlotBytes) &^ (unitBytes - 1)
	}
	stretched := simple
	if m.cluster == nil {
		stretched *= m.Profile.Stretch
	}
	if limits.BufferBytes > 0 {
		limit := max(limits.BufferBytes/fifo.SimpleDepth&^(unitBytes-1), unitBytes)
		simple, stretched = min(simple, limit), min(stretched, limit)
	}
	g.SlotBytes[fifo.Collective.With(fifo.Simple)] = stretched
	g.SlotBytes[fifo.Exchange.With(fifo.Simple)] = simple
	if m.Profile == Host {
		return g
	}
	g.SlotBytes[fifo.Collective.With(fifo.LL)] = 8 << 10
	g.SlotBytes[fifo.Exchange.With(fifo.LL)] = 4 << 10
	if m.cluster == nil {
		g.BurstSlotBytes = fifo.BurstSlotBytes(m.Ranks())
	}
	if m.Ranks() > fifo.MaxBurstRanks/2 {
		// Every communicator has these from the start, for each peer.
		g.SlotBytes[fifo.InCore] /= 2
	}
	if m.cluster != nil && m.cluster.worst.LL128 || m.cluster == nil && m.anyPair(func(p topo.Peer) bool { return p.LL128 }) {
		g.SlotBytes[fifo.Collective.With(fifo.LL128)] = simple / 2
		g.StreamSlotBytes = g.BurstSlotBytes * fifo.StreamRows(m.Ranks())
	}
	if m.IsWiredForMulticast() {
		g.SlotBytes[fifo.Summed], g.SlotBytes[fifo.Spread] = simple, simple
	}
	return g
}

// unitBytes is the most that a warp copies at a time. Slices are best in whole units.
const unitBytes = 8 * fifo.RowBytes
