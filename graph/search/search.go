// Package search lays rings and trees over the links of one machine, and reads and writes NCCL's graph XML.
// A search is bounded by a count of steps, not by time, so equal inputs give equal results.
package search

import (
	"cmp"
	"math"
	"slices"

	"tutti/graph/topo"
)

// Pattern is the shape of a channel. The numbers are those of graph files.
type Pattern int

// A tree passes through a machine as a chain whose first rank is nearest the root. The three trees
// differ only in which ranks send to the network, so on a lone machine they are the same.
const (
	BalancedTree Pattern = 1 + iota // the first two ranks send half each
	SplitTree                       // the second rank sends
	Tree                            // the first rank sends
	Ring                            // the last rank sends, or on a lone machine closes the ring
)

// Channel is one ring or chain.
type Channel struct {
	// Ranks holds every rank once. A search keeps ranks that share a GPU together.
	Ranks []int
	// In and Out are indexes into System.Nets, or topo.Unset on a lone machine. The first rank receives from In.
	In, Out int
}

// Graph is a set of channels that can all run at once.
type Graph struct {
	Pattern  Pattern
	Channels []Channel
	// Bandwidth is the bus bandwidth of each channel, in GB/s. A ring puts all of it on each hop.
	// A tree puts half on each direction of a hop, so it all-reduces at half this rate.
	Bandwidth float64
	// Type and NetType are the worst routes between ranks, and between a rank and a port.
	Type, NetType topo.PathType
}

// Total returns the bandwidth of all channels together.
func (g Graph) Total() float64 { return g.Bandwidth * float64(len(g.Channels)) }

// Options steer a search.
type Options struct {
	// MaxChannels is 32 if left at 0.
	MaxChannels int
	// Network says that the communicator has other machines, so that each channel enters and leaves by
	// a port. It has no effect on a machine without ports.
	Network bool
}

func (o Options) maxChannels() int { return cmp.Or(max(o.MaxChannels, 0), 32) }

func (o Options) ports(s *topo.System) int {
	if !o.Network {
		return 0
	}
	return len(s.Nets())
}

// Graphs are the two graphs that a communicator uses.
type Graphs struct{ Ring, Tree Graph }

// Both finds rings and balanced trees.
func Both(s *topo.System, options Options) Graphs {
	return Graphs{Ring: Find(s, Ring, options), Tree: Find(s, BalancedTree, options)}
}

// Find returns channels that carry as much as it can find, on the best type of route that joins all ranks.
// There is at least one channel if there is a rank. Channels of one graph may share their Ranks slice.
func Find(s *topo.System, pattern Pattern, options Options) Graph {
	if s.Ranks() == 0 {
		return Graph{Pattern: pattern}
	}
	groups := groupByGPU(s)
	leaders := make([]int, len(groups))
	for i, group := range groups {
		leaders[i] = group[0]
	}
	channels := newPacker(newLoadModel(s, pattern, leaders, options.ports(s))).best(options.maxChannels())
	for i, channel := range channels {
		channels[i].Ranks = nil
		for _, group := range channel.Ranks {
			channels[i].Ranks = append(channels[i].Ranks, groups[group]...)
		}
	}
	return divide(s, Rate(s, pattern, channels), options)
}

// Rate returns the graph of the given channels, with the bandwidth that the links allow each of them.
func Rate(s *topo.System, pattern Pattern, channels []Channel) Graph {
	ranks := make([]int, s.Ranks())
	for i := range ranks {
		ranks[i] = i
	}
	network := len(channels) > 0 && channels[0].In != topo.Unset
	return newLoadModel(s, pattern, ranks, Options{Network: network}.ports(s)).rate(channels)
}

// groupByGPU groups the ranks that reach each other without using a link.
func groupByGPU(s *topo.System) [][]int {
	var groups [][]int
	for rank := range s.Ranks() {
		if i := slices.IndexFunc(groups, func(g []int) bool { return s.Route(g[0], rank).Type == topo.LOC }); i >= 0 {
			groups[i] = append(groups[i], rank)
		} else {
			groups = append(groups, []int{rank})
		}
	}
	return groups
}

// divide repeats the channels until none carries more than one thread block can drive.
func divide(s *topo.System, g Graph, options Options) Graph {
	sm := math.MaxInt
	for rank := range s.Ranks() {
		sm = min(sm, s.SM(rank))
	}
	perBlock := 24.0
	if sm >= 100 {
		perBlock = 48
	}
	// Hopper and later have blocks to spare, and need more stores in flight to fill PCIe or a network.
	if sm >= 90 && max(g.Type, g.NetType) > topo.NVB {
		perBlock /= 2
	}
	copies := max(1, min(int(math.Ceil(g.Bandwidth/perBlock-slack)), options.maxChannels()/len(g.Channels)))
	g.Channels, g.Bandwidth = slices.Repeat(g.Channels, copies), g.Bandwidth/float64(copies)
	return g
}
