package algo

import (
	"math/bits"
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// NoParent is the parent of a tree's root.
const NoParent = -1

// Chain returns each rank's parent in the tree that has no branch. The order's first rank is the root.
func Chain(order []int) []int {
	parents := make([]int, len(order))
	parents[order[0]] = NoParent
	for i, rank := range order[1:] {
		parents[rank] = order[i]
	}
	return parents
}

// DoubleBinaryTree returns two binary trees, by each rank's parent, in which no rank has children twice.
func DoubleBinaryTree(ranks int) [][]int {
	trees := make([][]int, 2)
	for shift := range trees {
		// Nodes are numbered from 1 in order from left to right, so the odd ones are the leaves.
		rankOf := func(node int) int { return (node - 1 + shift) % ranks }
		root := 1 << (bits.Len(uint(ranks)) - 1)
		trees[shift] = make([]int, ranks)
		for node := 1; node <= ranks; node++ {
			parent := node
			for ok := false; !ok && node != root; ok = parent <= ranks {
				low := parent & -parent
				parent = parent&^low | low<<1
			}
			trees[shift][rankOf(node)] = rankOf(parent)
		}
		trees[shift][rankOf(root)] = NoParent
	}
	return trees
}

// Tree all-reduces up the request's tree and then down it.
func Tree(r Request) *plan.Plan {
	if r.Kind != coll.AllReduce || len(r.Parents) < 2 {
		return nil
	}
	children, depth := make([][]int, len(r.Parents)), 0
	for rank, parent := range r.Parents {
		if parent != NoParent {
			children[parent] = append(children[parent], rank)
		}
		hops := 0
		for ; parent != NoParent; parent = r.Parents[parent] {
			hops++
		}
		depth = max(depth, hops)
	}
	return build(r, 1, 2*depth, func(me int) []plan.Step {
		below := messages(children[me])
		sources, destinations := append(slices.Clone(below), plan.In(0)), append(below, plan.Out(0))
		if r.Parents[me] == NoParent {
			return []plan.Step{{reduce(sources, destinations...)}}
		}
		down := move(plan.Rank(r.Parents[me]), destinations...)
		if r.Pipelined {
			down.Lag = plan.MaxLag
		}
		return []plan.Step{{reduce(sources, plan.Rank(r.Parents[me]))}, {down}}
	})
}
