package algo

import (
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// Ring passes data from each rank to the next in the request's order, and uses no other link.
func Ring(r Request) *plan.Plan {
	ranks := len(r.Order)
	if ranks < 2 || r.Kind > coll.AllGather {
		return nil
	}
	split, hops := 1, ranks-1
	if r.Kind == coll.AllReduce {
		split, hops = ranks, 2*hops
	}
	return build(r, split, hops, func(me int) []plan.Step {
		return slices.Collect(slices.Chunk(plan.Step(ringPlace{r, slices.Index(r.Order, me)}.ops()), 1))
	})
}

// ringPlace is a rank's position in a ring.
type ringPlace struct {
	Request
	position int
}

// behind returns the rank that is this many hops upstream.
func (p ringPlace) behind(hops int) int {
	return p.Order[(p.position-hops+len(p.Order))%len(p.Order)]
}

func (p ringPlace) previous() plan.Operand { return plan.Rank(p.behind(1)) }
func (p ringPlace) next() plan.Operand     { return plan.Rank(p.behind(-1)) }

func (p ringPlace) withMine(chunk int) []plan.Operand {
	return []plan.Operand{p.previous(), plan.In(chunk)}
}

func (p ringPlace) ops() []plan.Op {
	me := p.behind(0)
	switch p.Kind {
	case coll.AllReduce:
		return slices.Concat(p.reduceAround(), []plan.Op{complete(p.withMine(me), p.next(), plan.Out(me))}, p.gatherAround())
	case coll.ReduceScatter:
		return append(p.reduceAround(), complete(p.withMine(me), plan.Out(0)))
	case coll.AllGather:
		return append([]plan.Op{move(plan.In(0), p.next(), plan.Out(me))}, p.gatherAround()...)
	case coll.Reduce:
		switch p.Root {
		case me:
			return []plan.Op{complete(p.withMine(0), plan.Out(0))}
		case p.behind(1):
			return []plan.Op{move(plan.In(0), p.next())}
		}
		return []plan.Op{reduce(p.withMine(0), p.next())}
	default:
		switch p.Root {
		case me:
			return []plan.Op{move(plan.In(0), p.next(), plan.Out(0))}
		case p.behind(-1):
			return []plan.Op{move(p.previous(), plan.Out(0))}
		}
		return []plan.Op{move(p.previous(), p.next(), plan.Out(0))}
	}
}

// reduceAround adds this rank's input to each other rank's chunk as it passes on the way there.
func (p ringPlace) reduceAround() []plan.Op {
	ops := []plan.Op{move(plan.In(p.behind(1)), p.next())}
	for hops := 2; hops < len(p.Order); hops++ {
		ops = append(ops, reduce(p.withMine(p.behind(hops)), p.next()))
	}
	return ops
}

// gatherAround stores each other rank's chunk as it passes on the way from there.
func (p ringPlace) gatherAround() []plan.Op {
	var ops []plan.Op
	for hops := 1; hops < len(p.Order)-1; hops++ {
		ops = append(ops, move(p.previous(), p.next(), plan.Out(p.behind(hops))))
	}
	return append(ops, move(p.previous(), plan.Out(p.behind(-1))))
}
