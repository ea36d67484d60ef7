package choice

import "tutti/core/config"

// Wish is what one call asks beyond its communicator's limits. The zero value asks nothing.
type Wish struct {
	Ways config.Ways
	// MinLanes is as in Limits, but can add no lanes to the communicator's.
	MinLanes, MaxLanes, MaxMulticastLanes int
	// IsFrugal gives up a little speed for fewer lanes.
	IsFrugal bool
}

// frugalSlowdown is how much longer a frugal call may take.
const frugalSlowdown = 1.25

// Narrower makes the choices of calls with wishes, on the FIFOs of a Chooser. It is not safe for concurrent use.
type Narrower struct {
	whole   *Chooser
	byLanes map[int]*Chooser
}

// NewNarrower returns the Narrower of a Chooser.
func NewNarrower(c *Chooser) *Narrower {
	return &Narrower{c, map[int]*Chooser{c.geometry.Lanes: c}}
}

// Lanes is the most lanes that a call can have.
func (n *Narrower) Lanes() int { return n.whole.geometry.Lanes }

// within returns a Chooser that uses only the first lanes. A limit of 0 is none.
func (n *Narrower) within(lanes int) *Chooser {
	lanes = config.TighterLimit(n.Lanes(), lanes)
	if n.byLanes[lanes] == nil {
		geometry := n.whole.geometry
		geometry.Lanes = lanes
		n.byLanes[lanes] = New(n.whole.machine, geometry, n.whole.limits)
		n.byLanes[lanes].Tuner = n.whole.Tuner
	}
	return n.byLanes[lanes]
}

// Copy is Chooser.Copy under a wish.
func (n *Narrower) Copy(bytes uint64, w Wish) Option { return n.within(w.MaxLanes).Copy(bytes) }

// Allowed returns those of some ways that the limits allow for a call.
func (n *Narrower) Allowed(call Call, ways config.Ways) (allowed config.Ways) {
	limits := &n.whole.limits
	for _, pair := range pairsOf(ways) {
		if limits.Algorithms[call.Kind].Has(pair.family) && limits.Protocols[call.Kind].Has(pair.protocol) {
			allowed |= config.Way(pair.family, pair.protocol)
		}
	}
	return allowed
}

// IsForced reports whether the limits rule out any algorithm or protocol for a call.
func (n *Narrower) IsForced(call Call) bool {
	return len(pairsOf(n.Allowed(call, ^config.Ways(0)))) < len(config.AlgorithmNames)*len(config.ProtocolNames)
}

// Best returns the best way to run a call, or false if none of the wish's ways can.
func (n *Narrower) Best(call Call, w Wish) (Option, bool) {
	best, isMet := n.within(w.MaxLanes).best(call, w)
	if isMet && best.Family.Multicasts() && w.MaxMulticastLanes > 0 && best.Lanes > w.MaxMulticastLanes {
		best, isMet = n.within(w.MaxMulticastLanes).best(call, w)
	}
	slowest := best.Microseconds * frugalSlowdown
	for lanes := best.Lanes / 2; isMet && w.IsFrugal && lanes >= max(w.MinLanes, 1); lanes /= 2 {
		fewer, canRun := n.within(lanes).best(call, w)
		if !canRun || fewer.Microseconds > slowest || fewer.Family.Multicasts() && w.MaxMulticastLanes > 0 && fewer.Lanes > w.MaxMulticastLanes {
			break
		}
		best = fewer
	}
	return best, isMet
}

func (c *Chooser) best(call Call, w Wish) (Option, bool) {
	narrow := *c
	narrow.limits.MinLanes = max(c.limits.MinLanes, w.MinLanes)
	if w.Ways == 0 {
		return narrow.Options(call)[0], true
	}
	narrow.Tuner = nil
	// Limits cannot tie an algorithm to a protocol, so a pair that was not asked for may crowd out those that were.
	pairs := pairsOf(w.Ways)
	if o, isFound := narrow.bestOf(call, pairs); isFound {
		return o, true
	}
	for i := range pairs {
		if o, isFound := narrow.bestOf(call, pairs[i:i+1]); isFound {
			return o, true
		}
	}
	return Option{}, false
}

// bestOf overwrites the Chooser's limits.
func (c *Chooser) bestOf(call Call, pairs []wayPair) (Option, bool) {
	var families, protocols config.Set
	var ways config.Ways
	for _, pair := range pairs {
		families, protocols, ways = families|1<<pair.family, protocols|1<<pair.protocol, ways|config.Way(pair.family, pair.protocol)
	}
	c.limits.Algorithms[call.Kind], c.limits.Protocols[call.Kind] = families, protocols
	for _, o := range c.Options(call) {
		if ways&config.Way(int(o.Family), int(o.Protocol)) != 0 {
			return o, true
		}
	}
	return Option{}, false
}

type wayPair struct{ family, protocol int }

func pairsOf(ways config.Ways) (pairs []wayPair) {
	for family := range config.AlgorithmNames {
		for protocol := range config.ProtocolNames {
			if ways&config.Way(family, protocol) != 0 {
				pairs = append(pairs, wayPair{family, protocol})
			}
		}
	}
	return pairs
}
