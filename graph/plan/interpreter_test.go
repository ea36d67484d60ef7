package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// The interpreter shares no logic with the verifier. It runs a plan on numbers as an executor would, with ranks and a
// step's operations in a random order. The operator is a sum with a factor for each rank, and one more at the end.
const (
	sliceLength = 2
	finalFactor = 7
)

func factorOf(rank int) uint64 { return uint64(2*rank + 3) }

type channel struct {
	space    plan.Space
	from, to int
}

type interpreter struct {
	*plan.Verified
	random                    *rand.Rand
	depth, count, chunkLength int
	inputs, outputs           [][]uint64
	fifos                     map[channel][][]uint64
}

// task is an operation in one tick, with the slots of its messages.
type task struct {
	plan.Op
	plan.Facts
	start, length int
	from, to      [][]uint64
}

// interpret returns how a plan fails on a count, or nil.
func interpret(v *plan.Verified, depth, count int, inPlace bool, random *rand.Rand) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	in := &interpreter{Verified: v, random: random, depth: depth, count: count, fifos: map[channel][][]uint64{}}
	in.chunkLength = (count + v.Split - 1) / v.Split
	var originals [][]uint64
	for rank := range v.Ranks {
		in.addBuffers(rank, inPlace)
		originals = append(originals, slices.Clone(in.inputs[rank]))
	}
	if err := in.run(); err != nil {
		return err
	}
	for link, messages := range in.fifos {
		if len(messages) > 0 {
			return fmt.Errorf("a message is left in %+v", link)
		}
	}
	for rank, output := range in.outputs {
		for i, got := range output {
			if want := in.expected(originals, rank, i); got != want {
				return fmt.Errorf("element %d of rank %d is %#x, want %#x", i, rank, got, want)
			}
		}
	}
	return nil
}

func (in *interpreter) addBuffers(rank int, inPlace bool) {
	noise := func(counts int) []uint64 {
		buffer := make([]uint64, counts*in.count)
		for i := range buffer {
			buffer[i] = in.random.Uint64()
		}
		return buffer
	}
	inputs, outputs := in.Kind.Extent(in.Ranks, rank == in.Root)
	input, output := noise(inputs), noise(outputs)
	if own := rank * in.count; inPlace && inputs > 0 && outputs > 0 {
		switch inputs {
		case outputs:
			output = input
		case 1:
			input = output[own : own+in.count]
		default:
			output = input[own : own+in.count]
		}
	}
	in.inputs, in.outputs = append(in.inputs, slices.Clip(input)), append(in.outputs, slices.Clip(output))
}

func (in *interpreter) expected(inputs [][]uint64, rank, i int) (sum uint64) {
	switch in.Kind {
	case coll.Broadcast:
		return inputs[in.Root][i]
	case coll.Scatter:
		return inputs[in.Root][rank*in.count+i]
	case coll.AllGather, coll.Gather:
		return inputs[i/in.count][i%in.count]
	case coll.AlltoAll:
		return inputs[i/in.count][rank*in.count+i%in.count]
	case coll.ReduceScatter:
		i += rank * in.count
	}
	for owner, input := range inputs {
		sum += factorOf(owner) * input[i]
	}
	return finalFactor * sum
}

func (in *interpreter) run() error {
	ticks, done := (in.chunkLength+sliceLength-1)/sliceLength+plan.MaxLag, make([]int, in.Ranks)
	for {
		isWaiting, hasMoved := false, false
		for _, rank := range in.random.Perm(len(done)) {
			if steps := len(in.Parts[rank].Steps); done[rank] < ticks*steps && !hasMoved {
				if isWaiting, hasMoved = true, in.tryStep(rank, done[rank]/steps, done[rank]%steps); hasMoved {
					done[rank]++
				}
			}
		}
		if !isWaiting {
			return nil
		} else if !hasMoved {
			return errors.New("every rank waits")
		}
	}
}

func (in *interpreter) tryStep(rank, tick, step int) bool {
	var tasks []task
	for i, op := range in.Parts[rank].Steps[step] {
		t := task{Op: op, Facts: in.Parts[rank].Facts[step][i], start: (tick - op.Lag) * sliceLength}
		if t.start >= 0 && t.start < in.chunkLength {
			t.length = max(0, min(sliceLength, in.chunkLength-t.start, in.count-t.Chunk*in.chunkLength-t.start))
			tasks = append(tasks, t)
		}
	}
	if !in.isReady(rank, tasks) {
		return false
	}
	for i := range tasks {
		in.bind(rank, &tasks[i])
	}
	for _, i := range in.random.Perm(len(tasks)) {
		tasks[i].run(rank)
	}
	return true
}

func (in *interpreter) isReady(rank int, tasks []task) bool {
	taken, given := map[channel]int{}, map[channel]int{}
	for _, t := range tasks {
		for _, from := range t.Src {
			link := channel{from.Space, from.Index, rank}
			if taken[link]++; from.Space.IsMessage() && taken[link] > len(in.fifos[link]) {
				return false
			}
		}
		for _, to := range t.Dst {
			link := channel{to.Space, rank, to.Index}
			if given[link]++; to.Space.IsMessage() && len(in.fifos[link])+given[link] > in.depth {
				return false
			}
		}
	}
	return true
}

// bind finds a task's memory. An access beyond a buffer or a message panics.
func (in *interpreter) bind(rank int, t *task) {
	chunk := func(o plan.Operand) []uint64 {
		if t.length == 0 {
			return nil
		}
		buffers := map[plan.Space][][]uint64{plan.Input: in.inputs, plan.Output: in.outputs}[o.Space]
		return buffers[rank][o.Index*in.chunkLength+t.start:][:t.length]
	}
	for _, from := range t.Src {
		if link := (channel{from.Space, from.Index, rank}); from.Space.IsMessage() {
			t.from, in.fifos[link] = append(t.from, in.fifos[link][0]), in.fifos[link][1:]
		} else {
			t.from = append(t.from, chunk(from))
		}
	}
	for _, to := range t.Dst {
		if link, slot := (channel{to.Space, rank, to.Index}), make([]uint64, t.length); to.Space.IsMessage() {
			t.to, in.fifos[link] = append(t.to, slot), append(in.fifos[link], slot)
		} else {
			t.to = append(t.to, chunk(to))
		}
	}
}

func (t *task) run(rank int) {
	for at := range t.length {
		var sum uint64
		for i, from := range t.Src {
			switch element := t.from[i][at]; {
			case t.Raw>>i&1 == 0:
				sum += element
			case from.Space.IsMessage():
				sum += factorOf(from.Index) * element
			default:
				sum += factorOf(rank) * element
			}
		}
		if t.Final {
			sum *= finalFactor
		}
		for _, to := range t.to {
			to[at] = sum
		}
	}
}
