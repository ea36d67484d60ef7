package search

import "tutti/graph/topo"

// slack absorbs rounding in comparisons of bandwidth.
const slack = 1e-6

// A leg is a route and the share of a channel's bandwidth that travels on it.
type leg struct {
	*topo.Path
	share   float64
	network bool
}

// weight returns the load on each of the leg's links for a unit of the channel's bandwidth.
func (l leg) weight() float64 { return l.share * l.Overhead }

// loadModel says which links a channel loads. Its channels hold stops: indexes into a list of ranks.
type loadModel struct {
	pattern Pattern
	links   []topo.Link
	hops    [][]topo.Path     // by sending stop, then receiving stop
	nics    [][]topo.NICRoute // by port, then stop
}

func newLoadModel(s *topo.System, pattern Pattern, ranks []int, ports int) *loadModel {
	m := &loadModel{
		pattern: pattern, links: s.Links(),
		hops: make([][]topo.Path, len(ranks)), nics: make([][]topo.NICRoute, ports),
	}
	for i, from := range ranks {
		m.hops[i] = make([]topo.Path, len(ranks))
		for j, to := range ranks {
			m.hops[i][j] = s.Route(from, to)
		}
		for port := range ports {
			m.nics[port] = append(m.nics[port], s.NIC(from, port))
		}
	}
	return m
}

// appendLegs appends the legs that are settled once a channel's stop at a position is chosen.
// It reads only that stop, the one before it, and the first.
func (m *loadModel) appendLegs(legs []leg, c Channel, position int) []leg {
	stop, last := c.Ranks[position], len(m.hops)-1
	if position > 0 {
		previous := c.Ranks[position-1]
		if m.pattern == Ring {
			legs = append(legs, leg{Path: &m.hops[previous][stop], share: 1})
		} else {
			legs = append(legs, leg{Path: &m.hops[previous][stop], share: 0.5}, leg{Path: &m.hops[stop][previous], share: 0.5})
		}
	}
	if position == 0 && c.In != topo.Unset {
		legs = append(legs, leg{&m.nics[c.In][stop].In, 1, true})
	}
	if m.pattern == Ring {
		if position == last {
			legs = append(legs, m.closingLeg(c, stop))
		}
	} else if share := m.sentShare(position); share > 0 && c.Out != topo.Unset {
		legs = append(legs, leg{&m.nics[c.Out][stop].Out, share, true})
	}
	return legs
}

// closingLeg returns the leg by which a ring would go on from its last stop.
func (m *loadModel) closingLeg(c Channel, stop int) leg {
	if c.Out != topo.Unset {
		return leg{&m.nics[c.Out][stop].Out, 1, true}
	}
	return leg{Path: &m.hops[stop][c.Ranks[0]], share: 1}
}

// sentShare returns how much of a tree's outgoing network traffic the stop at a position sends.
func (m *loadModel) sentShare(position int) float64 {
	switch {
	case position > 1:
		return 0
	case len(m.hops) == 1:
		return 1
	case m.pattern == BalancedTree:
		return 0.5
	case m.pattern == SplitTree:
		return float64(position)
	}
	return float64(1 - position)
}

// legs returns all legs of a channel.
func (m *loadModel) legs(c Channel) []leg {
	var legs []leg
	for position := range c.Ranks {
		legs = m.appendLegs(legs, c, position)
	}
	return legs
}

// rate gives the channels the highest common bandwidth that overloads no link.
func (m *loadModel) rate(channels []Channel) Graph {
	g := Graph{Pattern: m.pattern, Channels: channels}
	if len(channels) == 0 {
		return g
	}
	load := make([]float64, len(m.links))
	for _, c := range channels {
		for _, l := range m.legs(c) {
			if l.network {
				g.NetType = max(g.NetType, l.Type)
			} else {
				g.Type = max(g.Type, l.Type)
			}
			for _, link := range l.Links {
				load[link] += l.weight()
			}
		}
	}
	g.Bandwidth = topo.LocalBandwidth / float64(len(channels))
	for link, units := range load {
		if units > 0 {
			g.Bandwidth = min(g.Bandwidth, m.links[link].Bandwidth/units)
		}
	}
	return g
}
