// Package choice picks the algorithm, protocol and lanes of each call by a cost model. It uses only
// facts that all ranks share, so they all pick alike.
package choice

import (
	"tutti/core/config"
	"tutti/transport/fifo"
)

// Machine is what the cost model knows of a communicator.
type Machine struct {
	Profile *Profile
	// Memories gives, for each rank, the lowest rank that shares its GPU or host memory.
	Memories []int
	// Bandwidths holds the bytes a microsecond of each directed link.
	Bandwidths []float64
	// Routes lists the links that a message loads, by sender and receiver. It is nil if all ranks share one memory.
	Routes [][][]int
	// Rings holds orders of the ranks that the links carry at once.
	Rings [][]int
}

// Ranks is the size of the communicator.
func (m *Machine) Ranks() int { return len(m.Memories) }

// Limits is what the settings allow.
type Limits struct {
	Algorithms, Protocols config.Selection
	// MinLanes and MaxLanes bound the lanes of a communicator. Zero is no bound.
	MinLanes, MaxLanes int
	// Invariant allows only plans that reduce in one step.
	Invariant bool
}

// Geometry sizes the FIFOs. No more than fit lanes can run at once on every rank.
func (m *Machine) Geometry(limits Limits, fit int) fifo.Geometry {
	lanes := min(max(m.Profile.Lanes, limits.MinLanes), config.TighterLimit(fit, limits.MaxLanes))
	g := fifo.Geometry{Lanes: lanes}
	if m.Ranks() == 1 {
		return g
	}
	// Fewer lanes get longer slots, which keeps as many bytes in flight.
	simple := m.Profile.TickBytes / m.Ranks() / lanes
	simple = min(max(simple, m.Profile.MinSlotBytes), maxSlotBytes) &^ (sliceAlignment - 1)
	g.SlotBytes[fifo.Collective.With(fifo.Simple)] = simple
	g.SlotBytes[fifo.Exchange.With(fifo.Simple)] = simple
	if m.Profile.Protocols[fifo.LL].LaneBandwidth > 0 {
		g.SlotBytes[fifo.Collective.With(fifo.LL)] = 8 << 10
		g.SlotBytes[fifo.Exchange.With(fifo.LL)] = 4 << 10
		g.BurstSlotBytes = fifo.BurstSlotBytes(m.Ranks())
	}
	return g
}

const (
	maxSlotBytes = 256 << 10
	// sliceAlignment keeps each row that a warp moves in whole cache lines.
	sliceAlignment = 512
)
