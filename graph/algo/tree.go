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
	return NewShape(r.Parents).Plan(r)
}

// Shape is a tree that any rank can be the root of. Its edges stay the same, so a rank's peers do.
type Shape struct {
	parents  []int
	children [][]int
	// sizes counts each rank and those below it.
	sizes       []int
	top, height int
}

// NewShape takes each rank's parent.
func NewShape(parents []int) *Shape {
	s := &Shape{parents: parents, children: make([][]int, len(parents)), sizes: make([]int, len(parents))}
	for rank, parent := range parents {
		if parent == NoParent {
			s.top = rank
		} else {
			s.children[parent] = append(s.children[parent], rank)
		}
		path := s.pathUp(rank)
		for _, above := range path {
			s.sizes[above]++
		}
		s.height = max(s.height, len(path)-1)
	}
	return s
}

// pathUp lists a rank and those above it.
func (s *Shape) pathUp(rank int) (path []int) {
	for ; rank != NoParent; rank = s.parents[rank] {
		path = append(path, rank)
	}
	return path
}

// Plan returns the plan of an AllReduce or a rooted call along the tree, and nil for other calls.
func (s *Shape) Plan(r Request) *plan.Plan {
	t := hanging{s, []int{s.top}}
	if r.Kind.Rooted() {
		t.path = s.pathUp(r.Root)
	}
	depth := s.height + len(t.path) - 1
	switch r.Kind {
	case coll.AllReduce:
		return build(r, 1, 2*depth, func(me int) []plan.Step { return t.allReduce(me, r.Pipelined) })
	case coll.Reduce:
		return build(r, 1, depth, func(me int) []plan.Step { return []plan.Step{{t.up(me)}} })
	case coll.Broadcast:
		return build(r, 1, depth, func(me int) []plan.Step { return []plan.Step{{t.down(me)}} })
	case coll.Gather, coll.Scatter:
		return build(r, 1, depth, func(me int) []plan.Step { return t.forward(me, r.Kind) })
	}
	return nil
}

// hanging is a Shape that hangs from the first rank of a path to its top.
type hanging struct {
	*Shape
	path []int
}

func (t hanging) around(rank int) (parent int, children []int) {
	at := slices.Index(t.path, rank)
	if at < 0 {
		return t.parents[rank], t.children[rank]
	}
	parent = NoParent
	if at > 0 {
		parent = t.path[at-1]
	}
	neighbours := slices.Concat(t.children[rank], t.path[at+1:min(at+2, len(t.path))])
	return parent, slices.DeleteFunc(neighbours, func(neighbour int) bool { return neighbour == parent })
}

// size counts a rank other than the root, and those below it.
func (t hanging) size(rank int) int {
	if at := slices.Index(t.path, rank); at > 0 {
		return len(t.parents) - t.sizes[t.path[at-1]]
	}
	return t.sizes[rank]
}

func (t hanging) up(me int) plan.Op {
	parent, children := t.around(me)
	sources := append(messages(children), plan.In(0))
	if parent == NoParent {
		return complete(sources, plan.Out(0))
	}
	return reduce(sources, plan.Rank(parent))
}

func (t hanging) down(me int) plan.Op {
	parent, children := t.around(me)
	destinations := append(messages(children), plan.Out(0))
	if parent == NoParent {
		return move(plan.In(0), destinations...)
	}
	return move(plan.Rank(parent), destinations...)
}

func (t hanging) allReduce(me int, isPipelined bool) []plan.Step {
	up, down := t.up(me), t.down(me)
	if me == t.path[0] {
		return []plan.Step{{complete(up.Src, down.Dst...)}}
	}
	if isPipelined {
		down.Lag = plan.MaxLag
	}
	return []plan.Step{{up}, {down}}
}

// forward gathers or scatters. An edge carries the chunks of the ranks below it, in the order of walk.
func (t hanging) forward(me int, kind coll.Kind) []plan.Step {
	// A step that waits for two messages, of which one has come, leaves the sender room for its two.
	const opsInStep = 2
	var ops plan.Step
	// pass names an operation's ends as a Gather has them.
	pass := func(from, to plan.Operand) {
		if kind == coll.Scatter {
			from, to = mirrored(to), mirrored(from)
		}
		ops = append(ops, move(from, to))
	}
	parent, children := t.around(me)
	if parent == NoParent {
		pass(plan.In(0), plan.Out(me))
		for _, child := range children {
			t.walk(child, func(rank int) { pass(plan.Rank(child), plan.Out(rank)) })
		}
	} else {
		pass(plan.In(0), plan.Rank(parent))
		for _, child := range children {
			for range t.size(child) {
				pass(plan.Rank(child), plan.Rank(parent))
			}
		}
	}
	return slices.Collect(slices.Chunk(ops, opsInStep))
}

// mirrored swaps the input and the output.
func mirrored(o plan.Operand) plan.Operand {
	if !o.Space.IsMessage() {
		o.Space = plan.Input + plan.Output - o.Space
	}
	return o
}

// walk visits a rank, and then the ranks below each of its children.
func (t hanging) walk(rank int, visit func(rank int)) {
	visit(rank)
	_, children := t.around(rank)
	for _, child := range children {
		t.walk(child, visit)
	}
}
