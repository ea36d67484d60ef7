package choice

import (
	"slices"
	"strconv"

	"tutti/core/coll"
	"tutti/graph/algo"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Given is an algorithm from a file. Its plans have no lag, and take a call's slices in turn.
type Given struct {
	Label string
	Plans []*plan.Verified
}

// InOneStep reports whether each reduction takes all ranks' inputs at once, in the order of ranks.
func (g *Given) InOneStep() bool {
	return !slices.ContainsFunc(g.Plans, func(p *plan.Verified) bool { return !p.InOneStep })
}

// SameBits reports whether all ranks of an AllReduce get each element from one expression.
func (g *Given) SameBits() bool {
	return !slices.ContainsFunc(g.Plans, func(p *plan.Verified) bool { return !p.SameBits })
}

// AllowsGiven reports whether the limits let a file take the place of the built-in choice.
func (c *Chooser) AllowsGiven(kind coll.Kind) bool { return c.limits.Algorithms[kind].Has(int(MSCCL)) }

// Follow returns the way to run a call by a given algorithm, unless that would break Limits.Invariant. It
// takes another protocol where the one that is asked for is ruled out, or cannot serve.
func (c *Chooser) Follow(given *Given, call Call, protocol fifo.Protocol) (Option, bool) {
	if c.given[given] == nil {
		c.given[given] = c.adopt(given)
	}
	algorithm := c.given[given]
	var options []Option
	for _, p := range []fifo.Protocol{protocol, fifo.Simple, fifo.LL128, fifo.LL} {
		if o, canRun := c.option(call, algorithm, p, 0); canRun {
			options = append(options, o)
		}
	}
	if options == nil {
		return Option{}, false
	}
	return prefer(options, func(o Option) bool { return c.limits.Protocols[call.Kind].Has(int(o.Protocol)) })[0], true
}

func (c *Chooser) adopt(given *Given) *Algorithm {
	first, label := given.Plans[0], strconv.Quote(given.Label)
	r := recipe{Family: MSCCL, variant: label, isInRankOrder: given.InOneStep(), verified: given.Plans, LinkLanes: c.geometry.Lanes}
	if c.machine.cluster != nil {
		for _, p := range given.Plans {
			r.generators = append(r.generators, func(algo.Request) *plan.Plan { return p.Plan })
		}
		return c.follow(r, algo.Request{Kind: first.Kind, Root: first.Root})
	}
	// A built-in plan with the very same operations brings its forms for bursts, pipelines and turnstiles.
	// A burst reads its root from the signature, where a file has its mark.
	if len(given.Plans) == 1 && first.Custom == nil && !first.Kind.Rooted() {
		for _, twin := range c.algorithmsFor(first.Kind, first.Root) {
			if p := twin.Plans[0]; p.Stages != 0 && p.Split == first.Split && p.Operations() == first.Operations() {
				return twin.renamed(label)
			}
		}
	}
	for _, p := range given.Plans {
		r.Plans = append(r.Plans, p.Plan)
	}
	r.load = c.machine.loadOf(r.Plans)
	return &r.Algorithm
}

func (a *Algorithm) renamed(label string) *Algorithm {
	if a == nil {
		return nil
	}
	twin := *a
	twin.Family, twin.variant, twin.pipelined, twin.lockstep = MSCCL, label, a.pipelined.renamed(label), a.lockstep.renamed(label)
	return &twin
}

// Rotates reports whether the plans take the slices in turn, and not the lanes.
func (a *Algorithm) Rotates() bool { return a.verified != nil }
