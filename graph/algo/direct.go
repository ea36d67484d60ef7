package algo

import (
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

var oneShotStages = map[coll.Kind]plan.Stages{
	coll.AllReduce:     plan.Spreads | plan.Reduces,
	coll.ReduceScatter: plan.Scatters | plan.Reduces,
	coll.AllGather:     plan.Spreads | plan.Gathers,
	coll.AlltoAll:      plan.Scatters | plan.Gathers,
}

// OneShot sends all data straight to the ranks that need it: one hop, for every call.
func OneShot(r Request) *plan.Plan {
	if len(r.Order) == 1 {
		return build(r, 1, 0, func(int) []plan.Step { return []plan.Step{{move(plan.In(0), plan.Out(0))}} })
	}
	if !r.Kind.Rooted() {
		return r.allPairs(oneShotStages[r.Kind])
	}
	return build(r, 1, 1, func(me int) []plan.Step {
		others := r.others(me)
		switch {
		case me != r.Root && (r.Kind == coll.Reduce || r.Kind == coll.Gather):
			return []plan.Step{{move(plan.In(0), plan.Rank(r.Root))}}
		case me != r.Root:
			return []plan.Step{{move(plan.Rank(r.Root), plan.Out(0))}}
		case r.Kind == coll.Reduce:
			return []plan.Step{{reduce(r.inputs(me, 0), plan.Out(0))}}
		case r.Kind == coll.Broadcast:
			return []plan.Step{{move(plan.In(0), append(messages(others), plan.Out(0))...)}}
		case r.Kind == coll.Gather:
			return []plan.Step{append(gather(others), move(plan.In(0), plan.Out(me)))}
		default:
			return []plan.Step{append(scatter(others), move(plan.In(me), plan.Out(0)))}
		}
	})
}

// allPairs writes out the plan that stages describe.
func (r Request) allPairs(stages plan.Stages) *plan.Plan {
	reduces, gathers := stages&plan.Reduces != 0, stages&plan.Gathers != 0
	split, hops := 1, 1
	if reduces && gathers {
		split, hops = len(r.Order), 2
	}
	p := build(r, split, hops, func(me int) []plan.Step {
		others, ownInput, ownOutput := r.others(me), 0, 0
		first := plan.Step{move(plan.In(0), messages(others)...)}
		if stages&plan.Scatters != 0 {
			first, ownInput = scatter(others), me
		}
		if gathers {
			ownOutput = me
		}
		switch own := plan.Out(ownOutput); {
		case !gathers:
			return r.stages(first, plan.Step{reduce(r.inputs(me, ownInput), own)})
		case reduces:
			return r.stages(first, plan.Step{reduce(r.inputs(me, ownInput), append(messages(others), own)...)}, gather(others))
		case stages&plan.Scatters != 0:
			return r.stages(first, append(plan.Step{move(plan.In(me), own)}, gather(others)...))
		default:
			first[0].Dst = append(first[0].Dst, own)
			return r.stages(first, gather(others))
		}
	})
	p.Stages = stages
	return p
}

// TwoShot gives each chunk to one rank, which reduces it or passes it on: two hops, and each rank
// sends and receives the buffer at most twice, whatever their number.
func TwoShot(r Request) *plan.Plan {
	switch ranks := len(r.Order); {
	case r.Kind == coll.AllReduce && ranks > 1:
		return r.allPairs(plan.Scatters | plan.Reduces | plan.Gathers)
	case r.Kind == coll.Reduce && ranks > 2:
		return build(r, ranks-1, 2, r.twoShotReduce)
	case r.Kind == coll.Broadcast && ranks > 2:
		return build(r, ranks-1, 2, r.twoShotBroadcast)
	}
	return nil
}

// In the rooted calls the root owns no chunk, as its links are the busiest.
func (r Request) chunkOf(owner int) int { return (owner - r.Root - 1 + len(r.Order)) % len(r.Order) }

func (r Request) otherOwners(me int) []int {
	return slices.DeleteFunc(r.others(me), func(rank int) bool { return rank == r.Root })
}

func (r Request) collect(owners []int) plan.Step {
	return each(owners, func(owner int) plan.Op { return move(plan.Rank(owner), plan.Out(r.chunkOf(owner))) })
}

func (r Request) twoShotReduce(me int) []plan.Step {
	owners := r.otherOwners(me)
	send := each(owners, func(owner int) plan.Op { return move(plan.In(r.chunkOf(owner)), plan.Rank(owner)) })
	if me == r.Root {
		return r.stages(send, nil, r.collect(owners))
	}
	return r.stages(send, plan.Step{reduce(r.inputs(me, r.chunkOf(me)), plan.Rank(r.Root))})
}

func (r Request) twoShotBroadcast(me int) []plan.Step {
	owners := r.otherOwners(me)
	if me == r.Root {
		return []plan.Step{each(owners, func(owner int) plan.Op {
			return move(plan.In(r.chunkOf(owner)), plan.Rank(owner), plan.Out(r.chunkOf(owner)))
		})}
	}
	return r.stages(plan.Step{move(plan.Rank(r.Root), append(messages(owners), plan.Out(r.chunkOf(me)))...)}, r.collect(owners))
}

// inputs lists every rank's contribution in the order of ranks; mine is a chunk of the input.
func (r Request) inputs(me, chunk int) []plan.Operand {
	operands := make([]plan.Operand, len(r.Order))
	for rank := range operands {
		operands[rank] = plan.Rank(rank)
	}
	operands[me] = plan.In(chunk)
	return operands
}

func scatter(peers []int) plan.Step {
	return each(peers, func(peer int) plan.Op { return move(plan.In(peer), plan.Rank(peer)) })
}

func gather(peers []int) plan.Step {
	return each(peers, func(peer int) plan.Op { return move(plan.Rank(peer), plan.Out(peer)) })
}
