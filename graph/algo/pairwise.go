package algo

import (
	"tutti/core/coll"
	"tutti/graph/plan"
)

// Pairwise is an AlltoAll for any number of ranks, a few peers a step. In round k a rank swaps chunks
// with the rank whose number adds up with its own to k, so in place it sends a chunk before it overwrites it.
func Pairwise(r Request) *plan.Plan {
	const roundsInStep = 16
	if r.Kind != coll.AlltoAll {
		return nil
	}
	ranks := len(r.Order)
	return build(r, 1, 1, func(me int) []plan.Step {
		steps := make([]plan.Step, (ranks-1)/roundsInStep+2)
		add := func(step int, from, to plan.Operand) { steps[step] = append(steps[step], move(from, to)) }
		partner := func(round int) int { return (round - me + ranks) % ranks }
		// Sends come first in a step, for the executor that takes its operations in turn.
		for round := range ranks {
			if peer := partner(round); peer != me {
				add(round/roundsInStep, plan.In(peer), plan.Rank(peer))
			}
		}
		add(1, plan.In(me), plan.Out(me))
		for round := range ranks {
			if peer := partner(round); peer != me {
				add(round/roundsInStep+1, plan.Rank(peer), plan.Out(peer))
			}
		}
		return steps
	})
}
