package msccl

import (
	"fmt"
	"math/big"
	"slices"

	"tutti/graph/plan"
)

// value is a chunk's data on one rank: an input, a message, or a reduction.
type value struct {
	rank int
	// operands is nothing for an input, what was sent for a message, and two values for a reduction.
	operands []*value
	// by is the step that sent or reduced it.
	by *event
	// It is made of this chunk of the inputs of some ranks. In a custom collective only weight tells: see plan.Custom.
	chunk  int
	ranks  *big.Int
	weight uint64
	terms  int
}

func (v *value) String() string {
	if v == nil {
		return "nothing"
	}
	var ranks []int
	for rank := range v.ranks.BitLen() {
		if v.ranks.Bit(rank) != 0 {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) == 1 {
		return fmt.Sprintf("i[%d] of GPU %d", v.chunk, ranks[0])
	}
	return fmt.Sprintf("i[%d] reduced over GPUs %v", v.chunk, ranks)
}

// trail lists the last steps that made some values, in the order in which they run.
func trail(values ...*value) (lines []string) {
	const enough = 12
	var made []*value
	for ; len(values) > 0 && len(made) < enough; values = values[1:] {
		if v := values[0]; v != nil && v.by != nil && !slices.Contains(made, v) {
			made, values = append(made, v), append(values, v.operands...)
		}
	}
	slices.Reverse(made)
	slices.SortStableFunc(made, func(a, b *value) int { return a.by.serial - b.by.serial })
	for _, v := range made {
		if len(v.operands) == 1 {
			lines = append(lines, fmt.Sprintf("%v sends %v to GPU %d", v.by, v, v.rank))
		} else {
			lines = append(lines, fmt.Sprintf("%v makes %v", v.by, v))
		}
	}
	return lines
}

// content is what a cell holds, and the step that wrote it, if any did.
type content struct {
	*value
	writer *event
}

// evaluation is a symbolic run of a file that has no race.
type evaluation struct {
	memory
	cells   map[cell]content
	reduces bool
}

// at returns what a place holds by now.
func (v *evaluation) at(rank int, p place) content {
	c := v.cellOf(rank, p)
	if _, isKnown := v.cells[c]; !isKnown {
		size := v.gpus[rank].chunks[input]
		if inputs, _ := v.Kind.Extent(v.Ranks, true); !v.IsCustom {
			size = inputs * v.perCount()
		} else if v.isInPlace {
			size = max(size, v.gpus[rank].chunks[output])
		}
		start := v.cellOf(rank, place{input, 0})
		if chunk := c.offset - start.offset; c.buffer == start.buffer && chunk >= 0 && chunk < size {
			ranks := new(big.Int).SetBit(new(big.Int), rank, 1)
			v.cells[c] = content{value: &value{rank: rank, chunk: chunk, ranks: ranks, weight: plan.Weight(rank, chunk), terms: 1}}
		}
	}
	return v.cells[c]
}

func (m memory) evaluate(order []*event) (*evaluation, error) {
	v := &evaluation{memory: m, cells: map[cell]content{}}
	messages := map[*event][]*value{}
	for _, e := range order {
		if m.IsCustom && !m.isInPlace && e.does(stores) && e.destination.buffer == input {
			return nil, faultAt(e, plan.ErrBounds, "it writes the input of a custom collective")
		}
		for i := range e.count {
			var operands []*value
			if e.does(receives) {
				operands = append(operands, messages[e.sender][i])
			}
			result, err := v.combine(e, i, operands)
			if err != nil {
				return nil, err
			}
			if e.does(stores) {
				v.cells[m.cellOf(e.rank, e.destination.plus(i))] = content{result, e}
			}
			if e.does(sends) {
				message := *result
				message.rank, message.operands, message.by = e.send, []*value{result}, e
				messages[e] = append(messages[e], &message)
			}
		}
	}
	return v, nil
}

// combine adds to the operands those that a step reads for one of its chunks, and reduces them.
func (v *evaluation) combine(e *event, chunk int, operands []*value) (*value, error) {
	for i, p := range [2]place{e.source.plus(chunk), e.destination.plus(chunk)} {
		if !e.does([2]action{readsSource, readsDestination}[i]) {
			continue
		}
		operand := v.at(e.rank, p).value
		if operand == nil {
			return nil, faultAt(e, plan.ErrResult, "it reads %v, which nothing has written", p)
		}
		operands = append(operands, operand)
	}
	if len(operands) == 1 {
		return operands[0], nil
	}
	a, b := operands[0], operands[1]
	switch {
	case !v.Kind.Reduces():
		return nil, faultAt(e, plan.ErrForm, "%v has no operator to reduce with", v.Kind)
	case a.terms+b.terms > maxMoves:
		return nil, faultAt(e, plan.ErrForm, "its result has more than %d terms", maxMoves)
	case !v.IsCustom && (a.chunk != b.chunk || new(big.Int).And(a.ranks, b.ranks).Sign() != 0):
		return nil, faultAt(e, plan.ErrResult, "it reduces %v with %v", a, b).with(trail(a, b)...)
	}
	v.reduces = true
	return &value{e.rank, operands, e, a.chunk, new(big.Int).Or(a.ranks, b.ranks), a.weight + b.weight, a.terms + b.terms}, nil
}

// firstWrong returns the first chunk of a rank's output that is wrong, or their number, and what it should hold.
func (v *evaluation) firstWrong(rank, root int) (chunk int, wanted *value) {
	call := plan.Plan{Kind: v.Kind, Root: root}
	_, outputs := v.Kind.Extent(v.Ranks, rank == root)
	for ; chunk < outputs*v.perCount(); chunk++ {
		owner, part := call.Origin(rank, chunk/v.perCount())
		wanted = &value{chunk: part*v.perCount() + chunk%v.perCount(), ranks: big.NewInt(1)}
		if owner == plan.AllRanks {
			wanted.ranks.Lsh(wanted.ranks, uint(v.Ranks)).Sub(wanted.ranks, big.NewInt(1))
		} else {
			wanted.ranks.Lsh(wanted.ranks, uint(owner))
		}
		if got := v.at(rank, place{output, chunk}).value; got == nil || got.chunk != wanted.chunk || got.ranks.Cmp(wanted.ranks) != 0 {
			return chunk, wanted
		}
	}
	return chunk, nil
}

// root returns the rank that the file treats as the root, which it does not state.
func (v *evaluation) root() (root int) {
	if _, outputs := v.Kind.Extent(v.Ranks, false); outputs == 0 {
		most := 0
		for rank := range v.Ranks {
			if right, _ := v.firstWrong(rank, rank); right > most {
				root, most = rank, right
			}
		}
	} else if first := v.at(0, place{output, 0}).value; first != nil && v.Kind.Rooted() {
		root = first.ranks.BitLen() - 1
	}
	return root
}

func (v *evaluation) checkResult(root int) error {
	for rank := range v.Ranks {
		chunk, wanted := v.firstWrong(rank, root)
		if wanted == nil {
			continue
		}
		p := place{output, chunk}
		got := v.at(rank, p)
		if got.writer == nil {
			return faultAt(fmt.Sprint("GPU ", rank), plan.ErrResult, "no step writes %v, which should hold %v", p, wanted)
		}
		return faultAt(got.writer, plan.ErrResult, "it leaves %v in %v, which should hold %v", got.value, p, wanted).with(trail(got.value)...)
	}
	return nil
}
