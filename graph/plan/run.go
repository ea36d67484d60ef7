package plan

import (
	"fmt"
	"math/bits"

	"tutti/core/coll"
)

// value is one slice of one input chunk, reduced over a set of ranks. With no ranks it is undefined.
type value struct {
	ranks        uint64
	chunk, slice int
}

func (v value) String() string {
	if v.ranks == 0 {
		return "nothing"
	}
	var ranks []int
	for rest := v.ranks; rest != 0; rest &= rest - 1 {
		ranks = append(ranks, bits.TrailingZeros64(rest))
	}
	return fmt.Sprintf("slice %d of in[%d] of ranks %v", v.slice, v.chunk, ranks)
}

// cell is a slice of a chunk in a rank's memory, with the last operations that used it.
type cell struct {
	value
	readBy, writtenBy int
}

type runner struct {
	tick, step    int
	input, output []cell // by chunk, then slice; in place, one is part of the other
}

// run is a symbolic execution of a plan on one lane.
type run struct {
	*Verified
	depth, slices, ticks int
	inPlace              bool
	runners              []runner
	fifos                [][]value // see fifo
	// Operations are numbered from 1 as they run; stepStart is the first of the current step.
	serial, stepStart int
}

func newRun(v *Verified, depth, slices, maxLag int, inPlace bool) *run {
	ranks := len(v.Ranks)
	r := &run{Verified: v, depth: depth, slices: slices, ticks: slices + maxLag, inPlace: inPlace}
	r.runners = make([]runner, ranks)
	r.fifos = make([][]value, int(spaces-Peer)*ranks*ranks)
	for rank := range ranks {
		inputs, outputs := v.chunks(rank)
		input, output := make([]cell, inputs*slices), make([]cell, outputs*slices)
		switch {
		case !inPlace || inputs == 0 || outputs == 0:
		case inputs == outputs:
			output = input
		case inputs < outputs:
			input = output[rank*slices:][:slices]
		default:
			output = input[rank*slices:][:slices]
		}
		for i := range input {
			input[i].value = value{1 << rank, i / slices, i % slices}
		}
		r.runners[rank] = runner{input: input, output: output}
	}
	return r
}

func (r *run) fifo(space Space, from, to int) *[]value {
	return &r.fifos[(int(space-Peer)*len(r.Ranks)+from)*len(r.Ranks)+to]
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
		hasMoved = false
		for rank := range r.runners {
			for me := &r.runners[rank]; !r.isDone(rank) && r.obstacle(rank) == nil; hasMoved = true {
				if err := r.runStep(rank); err != nil {
					return err
				}
				if me.step++; me.step == len(r.Ranks[rank]) {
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
	return r.runners[rank].tick == r.ticks || len(r.Ranks[rank]) == 0
}

// sliceOf returns the slice on which an operation works in the rank's current tick, if any.
func (r *run) sliceOf(rank int, op Op) (int, bool) {
	slice := r.runners[rank].tick - op.Lag
	return slice, slice >= 0 && slice < r.slices
}

// obstacle returns a peer whose message or free slot the rank's next step lacks, or nil.
func (r *run) obstacle(rank int) *Operand {
	var receives, sends [spaces][coll.MaxRanks]uint8
	for _, op := range r.Ranks[rank][r.runners[rank].step] {
		if _, isActive := r.sliceOf(rank, op); !isActive {
			continue
		}
		for i, from := range op.Src {
			count := &receives[from.Space][from.Index]
			if *count++; from.Space.IsMessage() && int(*count) > len(*r.fifo(from.Space, from.Index, rank)) {
				return &op.Src[i]
			}
		}
		for i, to := range op.Dst {
			count := &sends[to.Space][to.Index]
			if *count++; to.Space.IsMessage() && int(*count)+len(*r.fifo(to.Space, rank, to.Index)) > r.depth {
				return &op.Dst[i]
			}
		}
	}
	return nil
}

func (r *run) runStep(rank int) error {
	me := &r.runners[rank]
	r.stepStart = r.serial + 1
	for i, op := range r.Ranks[rank][me.step] {
		if slice, isActive := r.sliceOf(rank, op); isActive {
			r.serial++
			result, err := r.readSources(rank, op, slice, &r.Facts[rank][me.step][i])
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
	if operand.Space == Input {
		return &r.runners[rank].input[operand.Index*r.slices+slice]
	}
	return &r.runners[rank].output[operand.Index*r.slices+slice]
}

// isConcurrent reports whether an operation is another one of the current step.
func (r *run) isConcurrent(serial int) bool { return serial >= r.stepStart && serial != r.serial }

func (r *run) read(rank int, from Operand, slice int) (value, error) {
	if from.Space.IsMessage() {
		fifo := r.fifo(from.Space, from.Index, rank)
		received := (*fifo)[0]
		*fifo = (*fifo)[:copy(*fifo, (*fifo)[1:])]
		return received, nil
	}
	c := r.cell(rank, from, slice)
	if r.isConcurrent(c.writtenBy) {
		return value{}, fmt.Errorf("%w: another operation of the step writes %v", ErrRace, from)
	}
	if !r.isConcurrent(c.readBy) {
		c.readBy = r.serial
	}
	return c.value, r.checkLength(from, c.value)
}

// checkLength keeps each part of a split count in its own chunk, since their lengths differ.
func (r *run) checkLength(operand Operand, v value) error {
	if r.Split > 1 && v.ranks != 0 && v.chunk != operand.Index {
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
		if v.ranks == 0 || v.slice != slice || i > 0 && v.chunk != result.chunk || v.ranks&result.ranks != 0 {
			return result, fmt.Errorf("%w: on slice %d, %v gives %v", ErrResult, slice, from, v)
		}
		if len(op.Src) > 1 && bits.OnesCount64(v.ranks) == 1 {
			// Only its owner's message says by what an input is scaled.
			if from.Space == Output || from.Space.IsMessage() && v.ranks != 1<<from.Index {
				return result, fmt.Errorf("%w: %v holds an input at second hand", ErrResult, from)
			}
			facts.Raw |= 1 << i
		}
		if len(op.Src) > 1 && (len(op.Src) != len(r.Ranks) || v.ranks != 1<<i || from.Space == Summed) {
			r.InOneStep = false
		}
		result.ranks, result.chunk = result.ranks|v.ranks, v.chunk
	}
	facts.Final = len(op.Src) > 1 && result.ranks == r.allRanks()
	if r.Split > 1 {
		facts.Chunk = result.chunk
	}
	return result, nil
}

func (r *run) writeDestinations(rank int, op Op, result value) error {
	for _, to := range op.Dst {
		if to.Space.IsMessage() {
			fifo := r.fifo(to.Space, rank, to.Index)
			*fifo = append(*fifo, result)
			continue
		}
		c := r.cell(rank, to, result.slice)
		// Executors skip a copy onto itself.
		if len(op.Src) == 1 && !op.Src[0].Space.IsMessage() && c == r.cell(rank, op.Src[0], result.slice) {
			continue
		}
		if r.isConcurrent(c.readBy) || r.isConcurrent(c.writtenBy) {
			return fmt.Errorf("%w: another operation of the step uses %v", ErrRace, to)
		}
		if err := r.checkLength(to, result); err != nil {
			return err
		}
		c.value, c.writtenBy = result, r.serial
	}
	return nil
}

func (r *run) allRanks() uint64 { return 1<<len(r.Ranks) - 1 }

// expected returns the ranks and the input chunk that make up a chunk of a rank's output.
func (r *run) expected(rank, chunk int) (ranks uint64, from int) {
	switch r.Kind {
	case coll.AllReduce, coll.Reduce:
		return r.allRanks(), chunk
	case coll.ReduceScatter:
		return r.allRanks(), rank
	case coll.Broadcast:
		return 1 << r.Root, chunk
	case coll.Scatter:
		return 1 << r.Root, rank
	case coll.AlltoAll:
		return 1 << chunk, rank
	default:
		return 1 << chunk, 0
	}
}

func (r *run) checkEnd() error {
	for i, fifo := range r.fifos {
		if ranks := len(r.Ranks); len(fifo) > 0 {
			return fmt.Errorf("rank %d: %w: rank %d never receives %v", i/ranks%ranks, ErrResult, i%ranks, fifo[0])
		}
	}
	for rank, me := range r.runners {
		for i, c := range me.output {
			ranks, from := r.expected(rank, i/r.slices)
			if want := (value{ranks, from, i % r.slices}); c.value != want {
				return fmt.Errorf("rank %d: %w: %v holds %v, not %v", rank, ErrResult, Out(i/r.slices), c.value, want)
			}
		}
	}
	return nil
}
