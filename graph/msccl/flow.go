package msccl

import (
	"cmp"
	"slices"

	"tutti/graph/plan"
)

// node is a value in one plan. Equal values are one node.
type node struct {
	rank int
	// terms is empty for an input, has one edge for a message, and more for a reduction.
	terms []*edge
	// uses holds the edges that have still to take it.
	uses []*edge
	// hops is its longest chain of messages, and first the lowest of its inputs, by rank and chunk.
	hops, first int

	// at is where it lies from a round on, if isStored. An input is there from the start.
	at       plan.Operand
	isStored bool
	since    int
	// readIn is the last round in which it was read from there.
	readIn int
	// A message is sent by an operation in a round, and taken in a later one.
	sender          *plan.Op
	sentIn, takenIn int
}

// way is how an edge takes a node's value.
type way uint8

const (
	toOutput way = iota
	toPeer
	// A reduction has one term that isLocal. It takes each other one from its FIFO, or from a Held cell.
	isLocal
	isDirect
	isHeld
)

type edge struct {
	from, to *node // to is nil for an output
	way      way
	// at is a chunk of the output, or the Held cell that was written in the round since.
	at    plan.Operand
	since int
}

// flow is all that one plan computes.
type flow struct {
	// nodes has each after its terms.
	nodes []*node
	// chunkOf gives the plan's number for a chunk of the file's input.
	chunkOf func(int) int
	of      map[*value]*node
	byKey   map[nodeKey]*node
}

type nodeKey struct {
	rank, chunk int
	a, b        *node
}

func newFlow(chunkOf func(int) int) *flow {
	return &flow{chunkOf: chunkOf, of: map[*value]*node{}, byKey: map[nodeKey]*node{}}
}

// deliver asks for a value in a chunk of its rank's output.
func (f *flow) deliver(v *value, chunk int) {
	n := f.add(v)
	n.uses = append(n.uses, &edge{from: n, at: plan.Out(chunk)})
}

func (f *flow) add(v *value) *node {
	if f.of[v] != nil {
		return f.of[v]
	}
	var operands [2]*node
	for i, operand := range v.operands {
		operands[i] = f.add(operand)
	}
	key := nodeKey{v.rank, 0, operands[0], operands[1]}
	if len(v.operands) == 0 {
		key.chunk = f.chunkOf(v.chunk)
	}
	n := cmp.Or(f.byKey[key], f.byKey[nodeKey{v.rank, key.chunk, key.b, key.a}])
	if n == nil {
		n = newNode(key, operands[:len(v.operands)])
		f.nodes, f.byKey[key] = append(f.nodes, n), n
	}
	f.of[v] = n
	return n
}

func newNode(key nodeKey, operands []*node) *node {
	if len(operands) == 0 {
		return &node{rank: key.rank, first: key.rank*maxChunks + key.chunk, at: plan.In(key.chunk), isStored: true}
	}
	n := &node{rank: key.rank, first: operands[0].first}
	for _, operand := range operands {
		e := &edge{from: operand, to: n, way: toPeer}
		n.terms, operand.uses = append(n.terms, e), append(operand.uses, e)
		n.hops, n.first = max(n.hops, operand.hops), min(n.first, operand.first)
	}
	if len(operands) == 1 {
		n.hops++
	}
	return n
}

func (n *node) isInput() bool     { return len(n.terms) == 0 }
func (n *node) isMessage() bool   { return len(n.terms) == 1 }
func (n *node) isReduction() bool { return len(n.terms) > 1 }

// fuse makes one reduction of those whose terms come at the same time, and puts its terms in the order
// of their ranks. It then rounds once, and gives the same bits on each rank that makes it.
func (f *flow) fuse() {
	for _, n := range f.nodes {
		if !n.isReduction() {
			continue
		}
		for _, e := range slices.Clone(n.terms) {
			if inner := e.from; inner.isReduction() && len(inner.uses) == 1 && inner.hops == n.hops && len(inner.terms)+len(n.terms) <= plan.MaxSources+1 {
				n.terms = append(slices.DeleteFunc(n.terms, func(other *edge) bool { return other == e }), inner.terms...)
				inner.uses = nil
			}
		}
		slices.SortStableFunc(n.terms, func(a, b *edge) int { return a.from.first - b.from.first })
		for _, e := range n.terms {
			e.to = n
		}
	}
	f.nodes = slices.DeleteFunc(f.nodes, func(n *node) bool { return n.uses == nil })
	for _, n := range f.nodes {
		if n.isReduction() {
			n.chooseWays()
		}
	}
}

// chooseWays takes for the local term an input, or else a value that must be stored anyway.
func (n *node) chooseWays() {
	for _, e := range n.terms {
		if e.way = isHeld; e.from.isMessage() && len(e.from.uses) == 1 {
			e.way = isDirect
		}
	}
	local := slices.IndexFunc(n.terms, func(e *edge) bool { return e.from.isInput() })
	if local < 0 {
		local = max(slices.IndexFunc(n.terms, func(e *edge) bool { return e.way == isHeld }), 0)
	}
	n.terms[local].way = isLocal
}
