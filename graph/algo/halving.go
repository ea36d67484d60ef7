package algo

import (
	"math/bits"
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// Halving returns the generator of an AllReduce in which ranks halve the buffer for some rounds,
// exchange what is left to them by recursive doubling, and gather the halves again. With no rounds it
// has the fewest hops. Each round halves the bytes that the doubling sends.
//
// Ranks past the last power of two hand their input to a partner below it, and get the result from it.
func Halving(rounds int) Generator {
	return func(r Request) *plan.Plan {
		ranks := len(r.Order)
		dimensions := bits.Len(uint(ranks)) - 1
		if r.Kind != coll.AllReduce || ranks < 2 || rounds > dimensions {
			return nil
		}
		hops := dimensions + rounds
		if ranks > 1<<dimensions {
			hops += 2
		}
		order := patRounds(1 << rounds)
		return build(r, 1<<rounds, hops, func(me int) []plan.Step {
			h := halving{me: me, rounds: rounds, dimensions: dimensions, order: order[:len(order)-1]}
			if me >= 1<<dimensions {
				return h.handOver(me - 1<<dimensions)
			}
			if guest := me + 1<<dimensions; guest < ranks {
				h.guest = []plan.Operand{plan.Rank(guest)}
			}
			return slices.Concat(h.inward(h.halve), h.double(), h.outward(h.gather))
		})
	}
}

// halving is one rank's part. The halves move as in PAT: each chunk has a binomial tree, in which a
// rank's node is the bits in which its own chunk differs.
type halving struct {
	me, rounds, dimensions int
	// order is the nodes but the root, as patRounds lists them.
	order [][]int
	// guest is the rank that hands its input to this one, if any.
	guest []plan.Operand
}

func (h halving) chunk(node int) int { return (h.me ^ node) & (1<<h.rounds - 1) }

func (h halving) parent(node int) plan.Operand { return plan.Rank(h.me ^ node&-node) }

// below returns the children of a node, the guest, and then this rank's own chunk.
func (h halving) below(node int, local func(chunk int) plan.Operand) []plan.Operand {
	operands := slices.Clone(h.guest)
	for bit := 1; bit < 1<<h.rounds && node&bit == 0; bit *= 2 {
		operands = append(operands, plan.Rank(h.me^bit))
	}
	return append(operands, local(h.chunk(node)))
}

func (h halving) halve(node int) plan.Op  { return reduce(h.below(node, plan.In), h.parent(node)) }
func (h halving) gather(node int) plan.Op { return move(h.parent(node), h.below(node, plan.Out)...) }

func (h halving) inward(op func(node int) plan.Op) (steps []plan.Step) {
	for _, nodes := range h.order {
		steps = append(steps, each(nodes, op))
	}
	return steps
}

func (h halving) outward(op func(node int) plan.Op) []plan.Step { return backward(h.inward(op)) }

// double completes this rank's own chunk. Both ranks of a pair reduce in the same order.
func (h halving) double() (steps []plan.Step) {
	sources := h.below(0, plan.In)
	for dimension := h.rounds; dimension < h.dimensions; dimension++ {
		partner, mine := h.me^1<<dimension, sources[0]
		op := reduce(sources, plan.Rank(partner))
		if len(sources) > 1 {
			mine = plan.Out(h.chunk(0))
			op.Dst = append(op.Dst, mine)
		}
		steps = append(steps, plan.Step{op})
		if sources = []plan.Operand{mine, plan.Rank(partner)}; partner < h.me {
			slices.Reverse(sources)
		}
	}
	return append(steps, plan.Step{complete(sources, h.below(0, plan.Out)...)})
}

// handOver is the part of a guest, which follows its host's order.
func (h halving) handOver(host int) []plan.Step {
	give := func(node int) plan.Op { return move(plan.In(h.chunk(node)), plan.Rank(host)) }
	take := func(node int) plan.Op { return move(plan.Rank(host), plan.Out(h.chunk(node))) }
	return slices.Concat(h.inward(give), []plan.Step{{give(0)}, {take(0)}}, h.outward(take))
}
