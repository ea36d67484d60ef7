package msccl

import (
	"fmt"
	"slices"

	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// maxRounds bounds a plan's steps.
const maxRounds = 2048

// scheduler turns a flow into steps, round by round. A rank's step uses only messages, free slots and
// stored values of earlier rounds, so the rounds are themselves a run without deadlock.
type scheduler struct {
	*plan.Plan
	ranks  []rankState
	pipes  map[[2]int]*pipe
	inputs map[[2]int]*node // by rank and chunk
	round  int
	// isForced follows a round in which nothing could run. Values then go to scratch rather than wait.
	isForced bool
}

type rankState struct {
	inboxes []*pipe
	// reductions have still to run, and stored nodes still have uses.
	reductions, stored []*node
	steps              [][]*plan.Op
	// ops and links are those of this round's step.
	ops   []*plan.Op
	links int
	// free cells can be written in this round, and freed ones in the next.
	free, freed []int
	cells       int
}

// pipe holds all the messages from one rank to another. Those before head have been taken.
type pipe struct {
	messages []*node
	head     int
}

// schedule fills in a plan's steps, hops and cells.
func (f *flow) schedule(p *plan.Plan) error {
	f.fuse()
	s := &scheduler{Plan: p, ranks: make([]rankState, p.Ranks), pipes: map[[2]int]*pipe{}, inputs: map[[2]int]*node{}}
	for _, n := range f.nodes {
		if r := &s.ranks[n.rank]; n.isInput() {
			r.stored, s.inputs[[2]int{n.rank, n.at.Index}] = append(r.stored, n), n
		} else if n.isReduction() {
			r.reductions = append(r.reductions, n)
		}
		p.Hops = max(p.Hops, n.hops)
	}
	for left := f.nodes; len(left) > 0; left = slices.DeleteFunc(left, func(n *node) bool { return len(n.uses) == 0 }) {
		if s.round++; s.round > maxRounds {
			return fmt.Errorf("%w: it takes more than %d rounds of messages", errTooLarge, maxRounds)
		}
		hasRun := false
		for rank := range s.ranks {
			hasRun = s.fillStep(&s.ranks[rank]) || hasRun
		}
		s.isForced = !hasRun
	}
	steps := make([][]plan.Step, p.Ranks)
	for rank, r := range s.ranks {
		for _, ops := range r.steps {
			step := make(plan.Step, len(ops))
			for i, op := range ops {
				step[i] = *op
			}
			steps[rank] = append(steps[rank], step)
		}
		p.Cells = max(p.Cells, r.cells)
	}
	if p.Cells > plan.MaxCells {
		return fmt.Errorf("%w: a rank holds more than %d chunks at once", errTooLarge, plan.MaxCells)
	}
	p.Steps = func(rank int) []plan.Step { return steps[rank] }
	return nil
}

// fillStep runs all that a rank can in this round, and reports whether that was anything.
func (s *scheduler) fillStep(r *rankState) bool {
	r.ops, r.links, r.free, r.freed = nil, 0, append(r.free, r.freed...), r.freed[:0]
	for _, p := range r.inboxes {
		for p.head < len(p.messages) && p.messages[p.head].sentIn < s.round {
			if !s.take(p.messages[p.head]) {
				break
			}
		}
	}
	r.reductions = slices.DeleteFunc(r.reductions, func(n *node) bool { return n.takenIn != 0 || s.reduce(n) })
	for _, n := range r.stored {
		if n.since < s.round && s.run(n, []plan.Operand{n.at}) {
			s.noteRead(n)
		}
	}
	r.stored = slices.DeleteFunc(r.stored, func(n *node) bool { return len(n.uses) == 0 })
	if r.ops != nil {
		r.steps = append(r.steps, r.ops)
	}
	return r.ops != nil
}

func (s *scheduler) pipeOf(message *node) *pipe {
	key := [2]int{message.terms[0].from.rank, message.rank}
	if s.pipes[key] == nil {
		s.pipes[key] = &pipe{}
		s.ranks[message.rank].inboxes = append(s.ranks[message.rank].inboxes, s.pipes[key])
	}
	return s.pipes[key]
}

func (s *scheduler) pop(message *node) {
	message.takenIn = s.round
	s.pipeOf(message).head++
}

// take tries to run the operation that receives the message at the head of a pipe.
func (s *scheduler) take(message *node) bool {
	if use := message.uses[0]; use.way == isDirect {
		if isDone := s.reduce(use.to); isDone || !s.isForced {
			return isDone
		}
		use.way = isHeld
	}
	source := message.terms[0].from
	if !s.run(message, []plan.Operand{plan.Rank(source.rank)}) {
		return false
	}
	// Its owner's factor does not travel further than this.
	if source.isInput() && s.Kind.Reduces() && s.Custom == nil {
		message.sender.Scales = true
	}
	s.pop(message)
	return true
}

// reduce tries to run a reduction.
func (s *scheduler) reduce(n *node) bool {
	var sources []plan.Operand
	for _, e := range n.terms {
		at, isThere := e.at, e.since != 0 && e.since < s.round
		switch from := e.from; e.way {
		case isLocal:
			at, isThere = from.at, from.isStored && from.since < s.round
		case isDirect:
			at = plan.Rank(from.terms[0].from.rank)
			p := s.pipeOf(from)
			next := p.head + count(sources, at)
			isThere = next < len(p.messages) && p.messages[next] == from && from.sentIn < s.round
		}
		if !isThere {
			return false
		}
		sources = append(sources, at)
	}
	if !s.run(n, sources) {
		return false
	}
	for _, e := range n.terms {
		e.from.uses = slices.DeleteFunc(e.from.uses, func(use *edge) bool { return use == e })
		switch e.way {
		case isLocal:
			s.noteRead(e.from)
		case isDirect:
			s.pop(e.from)
		default:
			s.ranks[n.rank].freed = append(s.ranks[n.rank].freed, e.at.Index)
		}
	}
	n.takenIn = s.round
	return true
}

func count(operands []plan.Operand, wanted plan.Operand) (found int) {
	for _, o := range operands {
		if o == wanted {
			found++
		}
	}
	return found
}

func (s *scheduler) noteRead(n *node) {
	if n.readIn = s.round; len(n.uses) == 0 && n.at.Space == plan.Scratch {
		s.ranks[n.rank].freed = append(s.ranks[n.rank].freed, n.at.Index)
	}
}

func (r *rankState) takeCell(space plan.Space) plan.Operand {
	if len(r.free) == 0 {
		r.free, r.cells = append(r.free, r.cells), r.cells+1
	}
	cell := r.free[len(r.free)-1]
	r.free = r.free[:len(r.free)-1]
	return plan.Operand{Space: space, Index: cell}
}

// hasSlot reports whether a message can be sent in this round.
func (s *scheduler) hasSlot(message *node) bool {
	sent := s.pipeOf(message).messages
	if len(sent) < fifo.SimpleDepth {
		return true
	}
	taken := sent[len(sent)-fifo.SimpleDepth].takenIn
	return taken != 0 && taken < s.round
}

// mayWrite reports whether a node can go to a chunk of the output, which in place is a chunk of the input.
func (s *scheduler) mayWrite(n *node, chunk int) bool {
	switch inputs, outputs := s.Kind.Extent(s.Ranks, true); {
	case inputs < outputs:
		chunk -= n.rank
	case inputs > outputs:
		chunk += n.rank
	}
	shared := s.inputs[[2]int{n.rank, chunk}]
	switch {
	case shared == nil || shared == n && n.at.Space == plan.Input:
		return true
	case shared.readIn == s.round:
		return false
	}
	isOwnRead := func(use *edge) bool { return !n.isStored && use.to == n && use.way == isLocal }
	return shared.at.Space != plan.Input || len(shared.uses) == 0 || len(shared.uses) == 1 && isOwnRead(shared.uses[0])
}

// divide parts a node's uses into those that an operation can serve now and the others.
func (s *scheduler) divide(n *node, links int) (now, later []*edge, writesOutput bool) {
	for _, e := range n.uses {
		switch {
		case e.way == toOutput && !writesOutput && s.mayWrite(n, e.at.Index):
			now, writesOutput = append(now, e), true
		case links < plan.MaxLinks && (e.way == isHeld || e.way == toPeer && s.hasSlot(e.to)):
			now, links = append(now, e), links+1
		default:
			later = append(later, e)
		}
	}
	return now, later, writesOutput
}

// run tries to add the operation that gets a node from some sources, and passes it on.
func (s *scheduler) run(n *node, sources []plan.Operand) bool {
	r := &s.ranks[n.rank]
	links := r.links + linksIn(sources)
	now, later, writesOutput := s.divide(n, links)
	waitsForOutput := !writesOutput && slices.ContainsFunc(later, func(e *edge) bool { return e.way == toOutput })
	waitsForSlot := slices.ContainsFunc(later, func(e *edge) bool { return e.way == toPeer })
	// Inputs that are to change places in one buffer wait for each other, until one moves to scratch.
	needsCell := !n.isStored && !writesOutput && later != nil || s.isForced && n.isInput() && n.at.Space == plan.Input && waitsForOutput
	switch {
	case len(r.ops) == plan.MaxOps, links > plan.MaxLinks, now == nil && !needsCell:
		return false
	case !n.isStored && !s.isForced && (waitsForOutput || waitsForSlot):
		return false
	}
	op := &plan.Op{Src: sources}
	for _, e := range now {
		switch e.since = s.round; e.way {
		case toPeer:
			p := s.pipeOf(e.to)
			e.at, e.to.sender, e.to.sentIn, p.messages = plan.Rank(e.to.rank), op, s.round, append(p.messages, e.to)
		case isHeld:
			e.at = r.takeCell(plan.Held)
		}
		op.Dst = append(op.Dst, e.at)
	}
	if needsCell {
		op.Dst = append(op.Dst, r.takeCell(plan.Scratch))
	}
	if n.uses = later; needsCell || !n.isStored && later != nil {
		if !n.isStored {
			r.stored = append(r.stored, n)
		}
		n.at = op.Dst[slices.IndexFunc(op.Dst, func(o plan.Operand) bool { return o.Space < plan.Held })]
		n.isStored, n.since = true, s.round
	}
	r.ops, r.links = append(r.ops, op), links+linksIn(op.Dst)
	return true
}

func linksIn(operands []plan.Operand) (links int) {
	for _, o := range operands {
		if o.Space >= plan.Held {
			links++
		}
	}
	return links
}
