// Package algo writes the built-in algorithms as plans.
package algo

import (
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// Request is what a plan is written for.
type Request struct {
	Kind coll.Kind
	Root int
	// Order lists all ranks. Rings connect them in this order.
	Order []int
	// Parents gives each rank's parent, for trees.
	Parents []int
	// Pipelined asks for a plan that overlaps the stages of successive slices, where one can.
	Pipelined bool
	// Lockstep, with Pipelined, asks of OneShot and TwoShot that each message be read in the tick after
	// the one in which it is sent.
	Lockstep bool
}

// Generator returns a plan, or nil if the algorithm does not serve the request.
type Generator func(Request) *plan.Plan

// build makes a plan from a function that gives one rank's steps. Empty steps are dropped.
func build(r Request, split, hops int, steps func(me int) []plan.Step) *plan.Plan {
	return &plan.Plan{Kind: r.Kind, Root: r.Root, Split: split, Hops: hops, Ranks: len(r.Order), Steps: func(me int) []plan.Step {
		return slices.DeleteFunc(steps(me), func(step plan.Step) bool { return len(step) == 0 })
	}}
}

// stages returns the stages as steps or, for a pipelined request, as one step in which each stage
// lags a tick behind the one before it.
func (r Request) stages(stages ...plan.Step) []plan.Step {
	if !r.Pipelined {
		return stages
	}
	var fused plan.Step
	for lag, stage := range stages {
		for _, op := range stage {
			op.Lag = lag
			fused = append(fused, op)
		}
	}
	return []plan.Step{fused}
}

func move(from plan.Operand, to ...plan.Operand) plan.Op { return reduce([]plan.Operand{from}, to...) }

func reduce(from []plan.Operand, to ...plan.Operand) plan.Op { return plan.Op{Src: from, Dst: to} }

// complete is the last reduction of a chunk.
func complete(from []plan.Operand, to ...plan.Operand) plan.Op {
	return plan.Op{Src: from, Dst: to, Completes: true}
}

// InOrder returns the ranks from 0 up.
func InOrder(ranks int) []int {
	order := make([]int, ranks)
	for rank := range order {
		order[rank] = rank
	}
	return order
}

// others lists all ranks but me, starting after me so that ranks do not all turn to the same peer.
func (r Request) others(me int) []int {
	ranks := make([]int, len(r.Order)-1)
	for i := range ranks {
		ranks[i] = (me + 1 + i) % len(r.Order)
	}
	return ranks
}

func messages(ranks []int) []plan.Operand { return through(plan.Peer, ranks) }

func through(space plan.Space, ranks []int) []plan.Operand {
	operands := make([]plan.Operand, len(ranks))
	for i, rank := range ranks {
		operands[i] = plan.Operand{Space: space, Index: rank}
	}
	return operands
}

// each makes a step of one operation for each of the ranks.
func each(ranks []int, op func(rank int) plan.Op) plan.Step {
	step := make(plan.Step, len(ranks))
	for i, rank := range ranks {
		step[i] = op(rank)
	}
	return step
}
