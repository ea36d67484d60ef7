package algo

import (
	"tutti/core/coll"
	"tutti/graph/plan"
)

// NVLS is the all-pairs plan with the switch doing the sums and the copies, so that each rank sends
// and receives the buffer about once.
func NVLS(r Request) *plan.Plan {
	ranks := len(r.Order)
	offer := each(r.Order, func(owner int) plan.Op { return move(plan.In(owner), plan.Operand{Space: plan.Summed, Index: owner}) })
	collect := func(me int) plan.Step {
		return each(r.others(me), func(owner int) plan.Op { return move(plan.Operand{Space: plan.Spread, Index: owner}, plan.Out(owner)) })
	}
	toAll := func(me int) []plan.Operand { return append(through(plan.Spread, r.others(me)), plan.Out(me)) }
	switch {
	case ranks < 2:
	case r.Kind == coll.AllReduce:
		return build(r, ranks, 2, func(me int) []plan.Step {
			return r.stages(offer, plan.Step{complete(through(plan.Summed, r.Order), toAll(me)...)}, collect(me))
		})
	case r.Kind == coll.ReduceScatter:
		return build(r, 1, 1, func(int) []plan.Step {
			return r.stages(offer, plan.Step{complete(through(plan.Summed, r.Order), plan.Out(0))})
		})
	case r.Kind == coll.AllGather:
		return build(r, 1, 1, func(me int) []plan.Step { return r.stages(plan.Step{move(plan.In(0), toAll(me)...)}, collect(me)) })
	}
	return nil
}
