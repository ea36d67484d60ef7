package plan

import (
	"fmt"
	"slices"

	"tutti/core/coll"
)

// cell is a slice of a chunk in a rank's memory, with the last operations that used it.
type cell struct {
	value
	readBy, writtenBy int
	// form is the space as which it was last written.
	form Space
}

type runner struct {
	tick, step    int
	input, output []cell // by chunk, then slice; in place, one is part of the other
	cells         []cell
}

// fifo holds messages, and how many of them and of its free slots a step needs.
type fifo struct {
	values          []value
	receives, sends tally
}

// tally is a count that starts anew in each attempt.
type tally struct{ attempt, count int }

func (t *tally) next(attempt int) int {
	if t.attempt != attempt {
		*t = tally{attempt: attempt}
	}
	t.count++
	return t.count
}

func (f *fifo) pop() value {
	first := f.values[0]
	f.values = f.values[:copy(f.values, f.values[1:])]
	return first
}

// run is a symbolic execution of a plan on one lane.
type run struct {
	*Verified
	depth, slices, ticks int
	inPlace              bool
	runners              []runner
	fifos                []fifo // see between
	// toSwitch and fromSwitch are indexed by rank.
	toSwitch, fromSwitch []fifo
	// all is the set of all ranks.
	all rankSet
	// attempt numbers the calls of obstacle.
	attempt int
	// Operations are numbered from 1 as they run; stepStart is the first of the current step.
	serial, stepStart int
}

func newRun(v *Verified, depth, slices, maxLag int, inPlace bool) *run {
	ranks := v.Ranks
	r := &run{Verified: v, depth: depth, slices: slices, ticks: slices + maxLag, inPlace: inPlace}
	r.runners = make([]runner, ranks)
	r.fifos = make([]fifo, int(Switch-Peer)*ranks*ranks)
	r.toSwitch, r.fromSwitch = make([]fifo, ranks), make([]fifo, ranks)
	for rank := range ranks {
		r.all = r.all.plus(r.only(rank))
		inputs, outputs := v.chunks(rank)
		input, output := make([]cell, inputs*slices), make([]cell, outputs*slices)
		switch {
		case !inPlace || inputs == 0 || outputs == 0:
		case inputs == outputs || v.Custom != nil:
			both := make([]cell, max(inputs, outputs)*slices)
			input, output = both[:len(input)], both[:len(output)]
		case inputs < outputs:
			input = output[rank*slices:][:slices]
		default:
			output = input[rank*slices:][:slices]
		}
		for i := range input {
			input[i].value = value{ranks: r.only(rank), chunk: i / slices, slice: i % slices, expression: scramble(uint64(rank))}
			if v.Custom != nil {
				// Any chunks may be mixed, and nothing is scaled.
				input[i].value = value{ranks: rankSet{Weight(rank, i/slices), 1, true}, slice: i % slices, isScaled: true}
			}
		}
		r.runners[rank] = runner{input: input, output: output, cells: make([]cell, v.Cells)}
	}
	return r
}

func (r *run) only(rank int) rankSet { return setOf(rank, r.Ranks) }

func (r *run) between(space Space, from, to int) *fifo {
	return &r.fifos[(int(space-Peer)*r.Ranks+from)*r.Ranks+to]
}

// inbox returns the FIFO of a rank's source, or nil for a chunk.
func (r *run) inbox(rank int, from Operand) *fifo {
	switch {
	case from.Space == Switch:
		return &r.fromSwitch[rank]
	case from.Space.IsMessage():
		return r.between(from.Space, from.Index, rank)
	}
	return nil
}

// outbox returns the FIFO of a rank's destination, or nil for a chunk.
func (r *run) outbox(rank int, to Operand) *fifo {
	switch {
	case to.Space == Switch:
		return &r.toSwitch[rank]
	case to.Space.IsMessage():
		return r.between(to.Space, rank, to.Index)
	}
	return nil
}

// advanceSwitch reduces one message on each rail whose owners have all sent one and all have room.
func (r *run) advanceSwitch() (hasMoved bool, err error) {
	for rail := 0; r.Layout != nil && rail < r.Layout.Rails; rail++ {
		nodes := r.Layout.Nodes
		if slices.ContainsFunc(nodes, func(members []int) bool {
			return len(r.toSwitch[members[rail]].values) == 0 || len(r.fromSwitch[members[rail]].values) == r.depth
		}) {
			continue
		}
		result := value{slice: r.toSwitch[nodes[0][rail]].values[0].slice}
		for _, members := range nodes {
			v := r.toSwitch[members[rail]].pop()
			if !result.fits(v) {
				return false, fmt.Errorf("rank %d: %w: the switch cannot add %v to %v", members[rail], ErrResult, v, result)
			}
			result = result.with(v, len(nodes))
		}
		for _, members := range nodes {
			f := &r.fromSwitch[members[rail]]
			f.values = append(f.values, result)
		}
		hasMoved, r.InOneStep = true, false
	}
	return hasMoved, nil
}

func (r *run) finish() error {
	err := r.advanceAll()
	if err == nil {
		err = r.checkEnd()
	}
	if err != nil && r.inPlace {
		return fmt.Errorf("in place: %w", err)
	}
	return err
}

func (r *run) advanceAll() error {
	for hasMoved := true; hasMoved; {
		var err error
		if hasMoved, err = r.advanceSwitch(); err != nil {
			return err
		}
		for rank := range r.runners {
			for me := &r.runners[rank]; !r.isDone(rank) && r.obstacle(rank) == nil; hasMoved = true {
				if err := r.runStep(rank); err != nil {
					return err
				}
				if me.step++; me.step == len(r.Parts[rank].Steps) {
					me.tick, me.step = me.tick+1, 0
				}
			}
		}
	}
	for rank, me := range r.runners {
		if !r.isDone(rank) {
			return fmt.Errorf("rank %d, step %d: %w: with %d slices it waits for %v", rank, me.step, ErrDeadlock, r.slices, r.obstacle(rank))
		}
	}
	return nil
}

func (r *run) isDone(rank int) bool {
	return r.runners[rank].tick == r.ticks || len(r.Parts[rank].Steps) == 0
}

// sliceOf returns the slice on which an operation works in the rank's current tick, if any.
func (r *run) sliceOf(rank int, op Op) (int, bool) {
	slice := r.runners[rank].tick - op.Lag
	return slice, slice >= 0 && slice < r.slices
}

// obstacle returns a peer whose message or free slot the rank's next step lacks, or nil.
func (r *run) obstacle(rank int) *Operand {
	r.attempt++
	for _, op := range r.Parts[rank].Steps[r.runners[rank].step] {
		if _, isActive := r.sliceOf(rank, op); !isActive {
			continue
		}
		for i, from := range op.Src {
			if f := r.inbox(rank, from); f != nil && f.receives.next(r.attempt) > len(f.values) {
				return &op.Src[i]
			}
		}
		for i, to := range op.Dst {
			if f := r.outbox(rank, to); f != nil && f.sends.next(r.attempt)+len(f.values) > r.depth {
				return &op.Dst[i]
			}
		}
	}
	return nil
}

func (r *run) runStep(rank int) error {
	me := &r.runners[rank]
	r.stepStart = r.serial + 1
	for i, op := range r.Parts[rank].Steps[me.step] {
		if slice, isActive := r.sliceOf(rank, op); isActive {
			r.serial++
			result, err := r.readSources(rank, op, slice, &r.Parts[rank].Facts[me.step][i])
			if err == nil {
				err = r.writeDestinations(rank, op, result)
			}
			if err != nil {
				return fmt.Errorf("rank %d, step %d, %v: %w", rank, me.step, op, err)
			}
		}
	}
	return nil
}

func (r *run) cell(rank int, operand Operand, slice int) *cell {
	if operand.Space.IsCell() {
		return &r.runners[rank].cells[operand.Index]
	}
	if operand.Space == Input {
		return &r.runners[rank].input[operand.Index*r.slices+slice]
	}
	return &r.runners[rank].output[operand.Index*r.slices+slice]
}

// isConcurrent reports whether an operation is another one of the current step.
func (r *run) isConcurrent(serial int) bool { return serial >= r.stepStart && serial != r.serial }

func (r *run) read(rank int, from Operand, slice int) (value, error) {
	if f := r.inbox(rank, from); f != nil {
		return f.pop(), nil
	}
	c := r.cell(rank, from, slice)
	if r.isConcurrent(c.writtenBy) {
		return value{}, fmt.Errorf("%w: another operation of the step writes %v", ErrRace, from)
	}
	if from.Space.IsCell() && from.Space != c.form {
		return value{}, nil
	}
	if !r.isConcurrent(c.readBy) {
		c.readBy = r.serial
	}
	return c.value, r.checkLength(from, c.value)
}

// checkLength keeps each part of a split count in its own chunk, since their lengths differ.
func (r *run) checkLength(operand Operand, v value) error {
	if r.Split > 1 && !operand.Space.IsCell() && v.ranks.count != 0 && v.chunk != operand.Index {
		return fmt.Errorf("%w: %v may be shorter than %v", ErrBounds, operand, v)
	}
	return nil
}

func (r *run) readSources(rank int, op Op, slice int, facts *Facts) (value, error) {
	result := value{slice: slice}
	for i, from := range op.Src {
		v, err := r.read(rank, from, slice)
		if err != nil {
			return result, err
		}
		if !result.fits(v) {
			return result, fmt.Errorf("%w: on slice %d, %v gives %v", ErrResult, slice, from, v)
		}
		if len(op.Src) > 1 && v.isRaw() {
			// Only its owner's message says by what an input is scaled.
			if from.Space != Input && (!from.Space.IsMessage() || v.ranks != r.only(from.Index)) {
				return result, fmt.Errorf("%w: %v holds an input at second hand", ErrResult, from)
			}
			facts.Raw |= 1 << i
		}
		if len(op.Src) > 1 && (len(op.Src) != r.Ranks || v.ranks != r.only(i) || v.isScaled || from.Space == Summed) {
			r.InOneStep = false
		}
		result = result.with(v, len(op.Src))
	}
	if op.Scales {
		result.isScaled, result.expression = true, scramble(result.expression)
	}
	facts.Final = len(op.Src) > 1 && result.ranks == r.all
	if r.Split > 1 {
		facts.Chunk = result.chunk
	}
	return result, nil
}

func (r *run) writeDestinations(rank int, op Op, result value) error {
	for _, to := range op.Dst {
		if f := r.outbox(rank, to); f != nil {
			f.values = append(f.values, result)
			continue
		}
		c := r.cell(rank, to, result.slice)
		// Executors skip a copy onto itself.
		if len(op.Src) == 1 && op.Src[0].Space <= Output && c == r.cell(rank, op.Src[0], result.slice) {
			continue
		}
		if r.isConcurrent(c.readBy) || r.isConcurrent(c.writtenBy) {
			return fmt.Errorf("%w: another operation of the step uses %v", ErrRace, to)
		}
		if to.Space.IsCell() && to.Space != c.form && max(c.readBy, c.writtenBy) == r.serial {
			return fmt.Errorf("%w: it uses %v in both forms", ErrRace, to)
		}
		if err := r.checkLength(to, result); err != nil {
			return err
		}
		c.value, c.writtenBy, c.form = result, r.serial, to.Space
	}
	return nil
}

// expected returns the ranks and the input chunk that make up a chunk of a rank's output.
func (r *run) expected(rank, chunk int) (ranks rankSet, from int) {
	owner, from := r.Origin(rank, chunk)
	if owner == AllRanks {
		return r.all, from
	}
	return r.only(owner), from
}

func (r *run) checkEnd() error {
	for i := range r.fifos {
		if left := r.fifos[i].values; len(left) > 0 {
			return fmt.Errorf("rank %d: %w: rank %d never receives %v", i/r.Ranks%r.Ranks, ErrResult, i%r.Ranks, left[0])
		}
	}
	for rank, me := range r.runners {
		if len(r.toSwitch[rank].values)+len(r.fromSwitch[rank].values) > 0 {
			return fmt.Errorf("rank %d: %w: a message is left in the switch", rank, ErrResult)
		}
		for i, c := range me.output {
			if r.Custom != nil {
				if want := r.Custom.Outputs[rank][i/r.slices]; want != 0 && c.ranks.sum != want || want == 0 && c.writtenBy != 0 {
					return fmt.Errorf("rank %d: %w: %v holds the wrong inputs", rank, ErrResult, Out(i/r.slices))
				}
				continue
			}
			ranks, from := r.expected(rank, i/r.slices)
			if want := (value{ranks: ranks, chunk: from, slice: i % r.slices, expression: c.expression}); c.value != want {
				return fmt.Errorf("rank %d: %w: %v holds %v, not %v", rank, ErrResult, Out(i/r.slices), c.value, want)
			}
			if r.Kind == coll.AllReduce && c.expression != r.runners[0].output[i].expression {
				r.SameBits = false
			}
		}
	}
	return nil
}
