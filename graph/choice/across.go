package choice

import (
	"fmt"
	"math/bits"

	"tutti/core/coll"
	"tutti/graph/algo"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

const (
	// maxAllPairs is the most ranks, or nodes, that all talk to each other across a network.
	maxAllPairs = 16
	// MaxInvariantRanks is the most ranks that can reduce under Limits.Invariant.
	MaxInvariantRanks = plan.MaxSources
)

// recipe is how to write an algorithm across nodes.
type recipe struct {
	Algorithm
	// generators has one for each plan that runs side by side.
	generators []algo.Generator
	// canLag is set if asking for a pipelined form may give one.
	canLag bool
}

// recipes lists the algorithms that may serve a call across nodes.
func (c *Chooser) recipes(kind coll.Kind) (recipes []recipe) {
	plans, nodes, ranks := c.machine.cluster.plans, c.machine.Nodes(), c.machine.Ranks()
	add := func(a Algorithm, canLag bool, generators ...algo.Generator) {
		recipes = append(recipes, recipe{a, generators[:min(len(generators), c.geometry.Lanes)], canLag})
	}
	isSmall := ranks <= maxAllPairs || ranks <= MaxInvariantRanks && (c.limits.Invariant || kind > coll.AllGather)
	for family, generate := range []algo.Generator{OneShot: algo.OneShot, TwoShot: algo.TwoShot} {
		if isSmall {
			add(Algorithm{Family: Family(family), isInRankOrder: true}, true, plans.Flat(generate))
		}
		if nodes <= maxAllPairs && nodes < ranks {
			add(Algorithm{Family: Family(family), variant: "by rail"}, true, plans.Lifted(generate))
		}
	}
	switch {
	case kind == coll.AlltoAll && !isSmall:
		add(Algorithm{Family: OneShot}, false, plans.Flat(algo.Pairwise))
	case kind > coll.AllGather && !isSmall:
		add(Algorithm{Family: Tree}, false, plans.Flat(plans.RankTree.Plan))
	}
	add(Algorithm{Family: Ring}, false, plans.Lifted(algo.Ring))
	add(Algorithm{Family: Tree}, true, plans.Lifted(plans.Trees[0].Plan), plans.Lifted(plans.Trees[1].Plan))
	add(Algorithm{Family: PAT}, false, plans.Lifted(algo.PAT))
	last := -1
	for _, rounds := range []int{0, 3, 5} {
		if rounds = min(rounds, bits.Len(uint(nodes))-1); rounds > last {
			add(Algorithm{Family: Halving, variant: fmt.Sprint("to 1/", 1<<rounds)}, false, plans.Lifted(algo.Halving(rounds)))
		}
		last = rounds
	}
	if c.machine.CanMulticast {
		add(Algorithm{Family: NVLSTree}, true, plans.Multicast(plans.Trees[0].Plan), plans.Multicast(plans.Trees[1].Plan))
	}
	if c.machine.cluster.HasSwitch && c.limits.ChainsToSwitch() {
		chains := make([]algo.Generator, plans.Rails)
		for rail := range chains {
			chains[rail] = plans.SwitchChain(rail)
		}
		add(Algorithm{Family: CollNetChain, UsesSwitch: true}, true, chains...)
	} else if c.machine.cluster.HasSwitch {
		add(Algorithm{Family: CollNetDirect, UsesSwitch: true}, true, plans.Lifted(algo.InSwitch))
		if c.machine.CanMulticast {
			add(Algorithm{Family: NVLS, UsesSwitch: true}, true, plans.Multicast(algo.InSwitch))
		}
	}
	return recipes
}

// ChainsToSwitch reports whether chains lead to the network's switch, and not the other algorithms. A chain
// starts in the lane of its rail, and the proxy must know where a call starts, so a communicator has only one kind.
func (l Limits) ChainsToSwitch() bool {
	allowed := l.Algorithms[coll.AllReduce]
	return allowed.Has(int(CollNetChain)) && !allowed.Has(int(CollNetDirect))
}

// writeAcross writes the algorithms for a call across nodes.
func (c *Chooser) writeAcross(kind coll.Kind, root int) (algorithms []*Algorithm) {
	for _, r := range c.recipes(kind) {
		algorithm := c.follow(r, algo.Request{Kind: kind, Root: root})
		if algorithm == nil {
			continue
		}
		if r.canLag {
			if pipelined := c.follow(r, algo.Request{Kind: kind, Root: root, Pipelined: true}); pipelined.demand.lag > 0 {
				algorithm.pipelined = pipelined
			}
		}
		algorithms = append(algorithms, algorithm)
	}
	return algorithms
}

func (c *Chooser) follow(r recipe, request algo.Request) *Algorithm {
	algorithm := r.Algorithm
	for _, generate := range r.generators {
		p := generate(request)
		if p == nil {
			return nil
		}
		algorithm.Plans = append(algorithm.Plans, p)
	}
	if algorithm.LinkLanes = c.geometry.Lanes; request.Kind == coll.AlltoAll {
		algorithm.LinkLanes = c.lanesToAll(0)
	}
	algorithm.demand = c.machine.cluster.demandOf(algorithm.Plans)
	if algorithm.Plans[0].Layout == nil && (algorithm.Family == TwoShot || !request.Kind.Rooted()) {
		// All ranks use the network, and not only the rails' owners.
		layout := c.machine.cluster.plans
		algorithm.demand.outside *= float64(layout.Largest) / float64(layout.Rails)
	}
	return &algorithm
}

// optionAcross returns the fastest cut on some numbers of lanes. Each slice is a message with a cost
// of its own, so more lanes need not pay, while shorter slices fill a pipeline sooner.
func (c *Chooser) optionAcross(algorithm *Algorithm, protocol fifo.Protocol, bytes uint64, fewestLanes, mostLanes int) (best Option) {
	// The model takes overlap to be perfect, so it must clearly favour fewer lanes or shorter slices.
	const margin = 1.03
	minSlice := c.machine.Profile.Protocols[protocol].MinSliceBytes
	longest := c.geometry.SlotBytes[fifo.Collective.With(protocol)]
	for lanes := mostLanes; lanes >= fewestLanes; lanes /= 2 {
		for slot := longest; slot >= min(longest, minRemoteSliceBytes); slot = slot / 2 &^ (fifo.RowBytes - 1) {
			o := Option{Algorithm: algorithm, Protocol: protocol, Cut: cutUp(bytes, protocol, lanes, minSlice, slot)}
			if o.Ticks > 1 && algorithm.pipelined != nil {
				o.Algorithm = algorithm.pipelined
			}
			if o.Microseconds = c.machine.timeAcross(o); best.Algorithm == nil || margin*o.Microseconds < best.Microseconds {
				best = o
			}
		}
	}
	return best
}
