package algo

import (
	"cmp"
	"math/bits"
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// PAT reduce-scatters or all-gathers over one binomial tree for each chunk, with the trees' messages
// sent together. A rank talks to log2 n peers, and no chunk takes more hops than that.
//
// A rank's node in a chunk's tree is its distance to the chunk's owner. Node d has the parent d less
// its lowest bit. Partial results wait in the FIFOs, so nodes run in groups that the slots can hold.
func PAT(r Request) *plan.Plan {
	ranks := len(r.Order)
	if ranks < 2 || r.Kind != coll.ReduceScatter && r.Kind != coll.AllGather {
		return nil
	}
	rounds := patRounds(ranks)
	return build(r, 1, bits.Len(uint(ranks))-1, func(me int) []plan.Step {
		at := func(distance int) int { return (me + distance + ranks) % ranks }
		var steps []plan.Step
		for _, nodes := range rounds {
			steps = append(steps, each(nodes, func(node int) plan.Op {
				var children []plan.Operand
				for bit := 1; node+bit < ranks && (node == 0 || bit < node&-node); bit *= 2 {
					children = append(children, plan.Rank(at(-bit)))
				}
				return patOp(r.Kind, at(node), children, plan.Rank(at(node&-node)), node == 0)
			}))
		}
		if r.Kind == coll.AllGather {
			return backward(steps)
		}
		return steps
	})
}

// backward reverses steps, and the operations in each.
func backward(steps []plan.Step) []plan.Step {
	slices.Reverse(steps)
	for _, step := range steps {
		slices.Reverse(step)
	}
	return steps
}

func patOp(kind coll.Kind, chunk int, children []plan.Operand, parent plan.Operand, isOwner bool) plan.Op {
	if kind == coll.AllGather {
		if isOwner {
			parent = plan.In(0)
		}
		return move(parent, append(children, plan.Out(chunk))...)
	}
	if isOwner {
		return complete(append(children, plan.In(chunk)), plan.Out(0))
	}
	return reduce(append(children, plan.In(chunk)), parent)
}

// patRounds lists the nodes in the order of a reduction, those of one step together.
func patRounds(ranks int) [][]int {
	// A group of 8 nodes has at most 4 messages waiting in a FIFO.
	const groupBits = 3
	round := func(node int) int {
		return -(node>>groupBits)*(groupBits+1) + min(bits.TrailingZeros(uint(node)), groupBits)
	}
	// Within a round, messages are sent in the order in which their parents will take them.
	var compare func(a, b int) int
	compare = func(a, b int) int {
		if a == b || round(a) != round(b) {
			return cmp.Compare(round(a), round(b))
		}
		return compare(a&(a-1), b&(b-1))
	}
	nodes := InOrder(ranks)
	slices.SortFunc(nodes, compare)
	var rounds [][]int
	for i, node := range nodes {
		if i == 0 || round(node) != round(nodes[i-1]) {
			rounds = append(rounds, nil)
		}
		rounds[len(rounds)-1] = append(rounds[len(rounds)-1], node)
	}
	return rounds
}
