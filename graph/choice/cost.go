package choice

import (
	"slices"

	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Cut is how a call's chunks are cut into slices and dealt to lanes.
type Cut struct {
	ChunkBytes uint64
	SliceBytes int
	// Lanes all get at least one slice, and none gets more than Ticks.
	Lanes int
	Ticks uint64
}

func ceilDiv(a, b uint64) uint64 { return (a + b - 1) / b }

func roundUp(a, multiple uint64) uint64 { return ceilDiv(a, multiple) * multiple }

// cutUp spreads a chunk evenly over the lanes that it pays to use. An empty one gets an empty slice.
func cutUp(chunkBytes uint64, maxLanes, minSlice, maxSlice int) Cut {
	bytes := max(chunkBytes, 1)
	lanes := min(ceilDiv(bytes, uint64(minSlice)), uint64(maxLanes))
	ticks := ceilDiv(bytes, lanes*uint64(maxSlice))
	slice := roundUp(ceilDiv(bytes, lanes*ticks), sliceAlignment)
	count := ceilDiv(bytes, slice)
	lanes = min(lanes, count)
	return Cut{chunkBytes, int(slice), int(lanes), ceilDiv(count, lanes)}
}

// traffic counts chunks that a rank reads or writes.
type traffic struct{ local, linked float64 }

// Load is what an algorithm asks of a machine for each byte of a chunk, as a mean over its plans.
type Load struct {
	// Links holds the bytes on each link, before the protocol adds its own.
	Links []float64
	ranks []traffic
	// The most steps and operations that a rank runs in a tick, and the longest chain of messages.
	steps, ops, hops int
}

func (m *Machine) loadOf(plans []*plan.Plan) Load {
	load := Load{Links: make([]float64, len(m.Bandwidths)), ranks: make([]traffic, m.Ranks())}
	share := 1 / float64(len(plans))
	for _, p := range plans {
		load.hops = max(load.hops, p.Hops)
		for rank, steps := range p.Ranks {
			ops := slices.Concat(steps...)
			load.steps, load.ops = max(load.steps, len(steps)), max(load.ops, len(ops))
			for _, op := range ops {
				for i, operand := range slices.Concat(op.Src, op.Dst) {
					if operand.Space != plan.Peer {
						load.ranks[rank].local += share
						continue
					}
					load.ranks[rank].linked += share
					if i >= len(op.Src) && m.Routes != nil {
						for _, link := range m.Routes[rank][operand.Index] {
							load.Links[link] += share
						}
					}
				}
			}
		}
	}
	return load
}

// time predicts a call's microseconds: the way of the first slice, then the slowest resource.
func (m *Machine) time(load *Load, protocol fifo.Protocol, costs ProtocolCosts, cut Cut, isPipelined bool) float64 {
	chunk, wire := float64(cut.ChunkBytes), protocol.WireFactor()
	var onLinks, onLane, onMemory float64
	for link, bytes := range load.Links {
		onLinks = max(onLinks, bytes*wire*chunk/m.Bandwidths[link])
	}
	memories := make([]float64, m.Ranks())
	for rank, t := range load.ranks {
		bytes := (t.local + t.linked*wire) * chunk
		onLane = max(onLane, bytes/float64(cut.Lanes)/costs.LaneBandwidth)
		memories[m.Memories[rank]] += bytes
		onMemory = max(onMemory, memories[m.Memories[rank]]/m.Profile.MemoryBandwidth)
	}

	tick := float64(load.steps)*costs.Step + float64(max(load.steps-1, 0))*costs.Hop
	if isPipelined {
		tick = costs.Step + costs.Hop
	}
	ticks := float64(cut.Ticks)
	first := float64(load.hops)*(costs.Hop+costs.Step) + costs.Step/2
	onLane += (ticks-1)*tick + ticks*float64(load.ops)*costs.Op
	slowest := max(onLinks, onLane, onMemory)
	// In a chain the ranks work on the first slice one after another, not at once.
	if chain := load.hops + 1 - load.steps; chain > 0 {
		first += float64(chain) * slowest / ticks
	}
	return m.Profile.Launch + first + slowest
}
