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
	coll.Reduce:        plan.Spreads | plan.Reduces | plan.ToRoot,
	coll.Gather:        plan.Spreads | plan.Gathers | plan.ToRoot,
	coll.Broadcast:     plan.Spreads | plan.Gathers | plan.FromRoot,
	coll.Scatter:       plan.Scatters | plan.Gathers | plan.FromRoot,
	coll.AlltoAll:      plan.Scatters | plan.Gathers,
}

// OneShot sends all data straight to the ranks that need it: one hop, for every call.
func OneShot(r Request) *plan.Plan {
	if len(r.Order) == 1 {
		return build(r, 1, 0, func(int) []plan.Step { return []plan.Step{{move(plan.In(0), plan.Out(0))}} })
	}
	return r.allPairs(oneShotStages[r.Kind])
}

// allPairs writes out the plan that stages describe.
func (r Request) allPairs(stages plan.Stages) *plan.Plan {
	split, hops := 1, 1
	if stages.Has(plan.Reduces | plan.Gathers) {
		split, hops = len(r.Order), 2
	}
	p := build(r, split, hops, func(me int) []plan.Step { return direct{r, stages, me}.steps() })
	p.Stages = stages
	return p
}

// direct is one rank's part in a plan of stages.
type direct struct {
	Request
	plan.Stages
	me int
}

func (d direct) gives(rank int) bool { return !d.Has(plan.FromRoot) || rank == d.Root }
func (d direct) takes(rank int) bool { return !d.Has(plan.ToRoot) || rank == d.Root }

func (d direct) input(to int) plan.Operand {
	if d.Has(plan.Scatters) {
		return plan.In(to)
	}
	return plan.In(0)
}

func (d direct) output(from int) plan.Operand {
	if d.Has(plan.Gathers) && !d.Has(plan.FromRoot) {
		return plan.Out(from)
	}
	return plan.Out(0)
}

func (d direct) steps() []plan.Step {
	takers := slices.DeleteFunc(d.others(d.me), func(peer int) bool { return !d.gives(d.me) || !d.takes(peer) })
	givers := slices.DeleteFunc(d.others(d.me), func(peer int) bool { return !d.gives(peer) || !d.takes(d.me) })
	send := each(takers, func(peer int) plan.Op { return move(d.input(peer), plan.Rank(peer)) })
	if d.Has(plan.Spreads) && len(takers) > 0 {
		send = plan.Step{move(plan.In(0), messages(takers)...)}
	}
	gather := each(givers, func(peer int) plan.Op { return move(plan.Rank(peer), d.output(peer)) })
	own := move(d.input(d.me), d.output(d.me))
	switch {
	case !d.gives(d.me) || !d.takes(d.me):
	case d.Has(plan.Reduces | plan.Gathers):
		return d.stages(send, plan.Step{complete(d.inputs(d.me, d.me), append(messages(takers), own.Dst[0])...)}, gather)
	case d.Has(plan.Reduces):
		gather = plan.Step{complete(d.inputs(d.me, own.Src[0].Index), own.Dst[0])}
	case d.Has(plan.Spreads) && len(send) > 0:
		send[0].Dst = append(send[0].Dst, own.Dst[0])
	case len(gather) > 0:
		gather = append(gather, own)
	default:
		send = append(send, own)
	}
	if (len(send) == 0 || len(gather) == 0) && !d.Lockstep {
		return []plan.Step{send, gather}
	}
	return d.stages(send, gather)
}

// TwoShot gives each chunk to one rank, which reduces it or passes it on: two hops, and each rank
// sends and receives the buffer at most twice, whatever their number.
func TwoShot(r Request) *plan.Plan {
	switch ranks := len(r.Order); {
	case r.Kind == coll.AllReduce && ranks > 1:
		return r.allPairs(plan.Scatters | plan.Reduces | plan.Gathers)
	case r.Kind == coll.Reduce && ranks > 2:
		return r.rootedTwoShot(plan.ToRoot, r.twoShotReduce)
	case r.Kind == coll.Broadcast && ranks > 2:
		return r.rootedTwoShot(plan.FromRoot, r.twoShotBroadcast)
	}
	return nil
}

// In the rooted calls the root owns no chunk, as its links are the busiest.
func (r Request) rootedTwoShot(way plan.Stages, steps func(me int) []plan.Step) *plan.Plan {
	p := build(r, len(r.Order)-1, 2, steps)
	p.Stages = plan.Scatters | plan.Reduces | plan.Gathers | way
	return p
}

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
	return r.stages(send, plan.Step{complete(r.inputs(me, r.chunkOf(me)), plan.Rank(r.Root))})
}

func (r Request) twoShotBroadcast(me int) []plan.Step {
	owners := r.otherOwners(me)
	if me == r.Root {
		return []plan.Step{each(owners, func(owner int) plan.Op {
			return move(plan.In(r.chunkOf(owner)), plan.Rank(owner), plan.Out(r.chunkOf(owner)))
		})}
	}
	passOn := plan.Step{move(plan.Rank(r.Root), append(messages(owners), plan.Out(r.chunkOf(me)))...)}
	if r.Lockstep {
		return r.stages(nil, passOn, r.collect(owners))
	}
	return r.stages(passOn, r.collect(owners))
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
