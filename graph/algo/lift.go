package algo

import (
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// Lifted returns the generator that runs another over the nodes, once on each rail. It serves the calls
// up to AllGather.
//
// Where the node reads its input, its ranks feed the rail's owner, which reduces what they send. Where
// it writes a chunk of its output for the last time, the owner sends that to the ranks that collect it.
// Each rail takes a share of a split count. In an AllGather or a ReduceScatter it takes the chunk of one
// rank of each node instead, in as many passes as the largest node needs.
//
// A rank's step feeds the node's next step, runs this one, and collects from the one before. All rails
// keep the same order of steps, so the plan can deadlock only if the one over nodes can. A step of the
// node reads and finishes at most one chunk, so no more than four messages wait in a FIFO inside it.
func (c *Cluster) Lifted(generate Generator) Generator {
	return func(r Request) *plan.Plan {
		if r.Kind > coll.AllGather {
			return nil
		}
		hasChunkPerRank, passes := r.Kind == coll.AllGather || r.Kind == coll.ReduceScatter, 1
		if hasChunkPerRank {
			passes = (c.Largest + c.Rails - 1) / c.Rails
		}
		// With a lag, the messages of all passes would wait in one FIFO.
		r.Pipelined = r.Pipelined && passes == 1
		between := c.overNodes(generate, r)
		if between == nil {
			return nil
		}
		split := between.Split * c.Rails
		if hasChunkPerRank {
			split = 1
		}
		return c.build(r, split, between.Hops, 2*min(c.Largest-1, 1), func(me int) []plan.Step {
			l := lifting{Cluster: c, kind: r.Kind, root: []int{r.Root}, me: me, members: c.Members(me)}
			return l.steps(l.cutUp(l.mark(between.Steps(c.Node(me)))), passes)
		})
	}
}

// lifting is one rank's part in a lifted plan.
type lifting struct {
	*Cluster
	kind          coll.Kind
	me            int
	root, members []int
}

// nodeOp is an operation of a plan over nodes.
type nodeOp struct {
	*plan.Op
	chunk int
	// isFed marks the first read of a chunk of the input, and isCollected the last write to one of the output.
	isFed, isCollected bool
	// isKept is set if the chunk is read again. The owner then keeps the node's reduction in its output,
	// rounded as the other nodes get it.
	isKept bool
}

func localIn(operands []plan.Operand, space plan.Space) (chunk int, isThere bool) {
	if i := slices.IndexFunc(operands, func(o plan.Operand) bool { return o.Space == space }); i >= 0 {
		return operands[i].Index, true
	}
	return 0, false
}

// mark finds where a node's steps meet its ranks' buffers.
func (l lifting) mark(steps []plan.Step) [][]nodeOp {
	marked := make([][]nodeOp, len(steps))
	firstReads, lastWrites := map[int]*nodeOp{}, map[int]*nodeOp{}
	for i, step := range steps {
		marked[i] = make([]nodeOp, len(step))
		for j := range step {
			op := &marked[i][j]
			input, reads := localIn(step[j].Src, plan.Input)
			output, writes := localIn(step[j].Dst, plan.Output)
			if *op = (nodeOp{Op: &step[j], chunk: output, isFed: reads, isCollected: writes}); !writes || l.kind == coll.ReduceScatter {
				op.chunk = input
			}
			// Only an AllReduce comes back to a chunk, and a lone rank can read its input again.
			if l.kind != coll.AllReduce || len(l.members) == 1 {
				continue
			}
			if first := firstReads[input]; reads && first != nil {
				first.isKept, op.isFed = true, false
			} else if reads {
				firstReads[input] = op
			}
			if writes {
				if last := lastWrites[output]; last != nil {
					last.isCollected = false
				}
				lastWrites[output] = op
			}
		}
	}
	return marked
}

// cutUp splits steps so that each has at most one operation that is fed, and one that is collected.
func (l lifting) cutUp(steps [][]nodeOp) (parts [][]nodeOp) {
	if len(l.members) == 1 {
		return steps
	}
	for _, step := range steps {
		start, isFed, isCollected := 0, false, false
		for i, op := range step {
			if isFed && op.isFed || isCollected && op.isCollected {
				parts = append(parts, step[start:i])
				start, isFed, isCollected = i, false, false
			}
			isFed, isCollected = isFed || op.isFed, isCollected || op.isCollected
		}
		parts = append(parts, step[start:])
	}
	return parts
}

func (l lifting) steps(core [][]nodeOp, passes int) []plan.Step {
	place := l.Place(l.me)
	steps := make([]plan.Step, passes*len(core)+2)
	var ops plan.Step
	// add appends what this rank does on a rail for a step of the node.
	add := func(step, rail int, lift func(share) (plan.Op, bool)) {
		if step < 0 || step >= passes*len(core) {
			return
		}
		for _, op := range core[step%len(core)] {
			if s, exists := l.shareOf(op, step/len(core), rail); exists {
				if lifted, isMine := lift(s); isMine {
					lifted.Lag = op.Lag
					ops = append(ops, lifted)
				}
			}
		}
	}
	onOtherRails := func(step int, lift func(share) (plan.Op, bool)) {
		for i := range l.Rails {
			if rail := (place + 1 + i) % l.Rails; rail != place {
				add(step, rail, lift)
			}
		}
	}
	for i := range steps {
		ops = ops[:0]
		onOtherRails(i, l.feed)
		if place < l.Rails {
			add(i-1, place, l.own)
		}
		onOtherRails(i-2, l.collect)
		steps[i] = slices.Clone(ops)
	}
	return steps
}

// share is a rail's part of a node's operation.
type share struct {
	nodeOp
	rail, owner int
	// givers hold the node's input, in the chunk in. takers need its output, in the chunk out.
	givers, takers []int
	in, out        plan.Operand
}

// shareOf returns a rail's share in a pass. There is none if the chunk's node has too few ranks.
func (l lifting) shareOf(op nodeOp, pass, rail int) (s share, exists bool) {
	chunk := op.chunk*l.Rails + rail
	s = share{op, rail, l.members[rail], l.members, l.members, plan.In(chunk), plan.Out(chunk)}
	switch l.kind {
	case coll.Broadcast:
		s.givers = l.root
	case coll.Reduce:
		s.takers = l.root
	case coll.AllGather, coll.ReduceScatter:
		ranks, place := l.Nodes[op.chunk], pass*l.Rails+rail
		if place >= len(ranks) {
			return s, false
		}
		if l.kind == coll.AllGather {
			s.givers, s.in, s.out = ranks[place:place+1], plan.In(0), plan.Out(ranks[place])
		} else {
			s.takers, s.in, s.out = ranks[place:place+1], plan.In(ranks[place]), plan.Out(0)
		}
	}
	return s, true
}

// copiesOwn reports whether a rank that feeds the owner has the result already.
func (l lifting) copiesOwn(s share, rank int) bool {
	return !l.kind.Reduces() && s.isFed && s.isCollected && rank == s.givers[0]
}

func (l lifting) feed(s share) (plan.Op, bool) {
	switch {
	case !s.isFed || !slices.Contains(s.givers, l.me):
		return plan.Op{}, false
	case l.copiesOwn(s, l.me):
		return move(s.in, plan.Rank(s.owner), s.out), true
	}
	return move(s.in, plan.Rank(s.owner)), true
}

func (l lifting) collect(s share) (plan.Op, bool) {
	if !s.isCollected || !slices.Contains(s.takers, l.me) || l.copiesOwn(s, l.me) {
		return plan.Op{}, false
	}
	return move(plan.Rank(s.owner), s.out), true
}

// own is the node's operation as the rail's owner runs it.
func (l lifting) own(s share) (plan.Op, bool) {
	// One allocation serves both lists, unless the node's other ranks lengthen them.
	sources := len(s.Src)
	room := make([]plan.Operand, sources+len(s.Dst))
	op := plan.Op{Src: room[:0:sources], Dst: room[sources:sources], Completes: s.Completes}
	for _, from := range s.Src {
		switch {
		case from.Space.IsMessage():
			op.Src = append(op.Src, l.onRail(from, s.rail))
		case s.isFed:
			op.Src = l.appendEach(op.Src, s.givers, s.in)
		default:
			op.Src = append(op.Src, s.out)
		}
	}
	for _, to := range s.Dst {
		switch {
		case to.Space.IsMessage():
			op.Dst = append(op.Dst, l.onRail(to, s.rail))
		case s.isCollected:
			op.Dst = slices.DeleteFunc(l.appendEach(op.Dst, s.takers, s.out), func(o plan.Operand) bool {
				return o.Space == plan.Peer && l.copiesOwn(s, o.Index)
			})
		default:
			op.Dst = append(op.Dst, s.out)
		}
	}
	if s.isKept {
		op.Dst = append(op.Dst, s.out)
	}
	return op, true
}

// appendEach appends a message for each of some ranks, but a chunk for this one.
func (l lifting) appendEach(operands []plan.Operand, ranks []int, mine plan.Operand) []plan.Operand {
	operands = slices.Grow(operands, len(ranks))
	for _, rank := range ranks {
		if rank == l.me {
			operands = append(operands, mine)
		} else {
			operands = append(operands, plan.Rank(rank))
		}
	}
	return operands
}
