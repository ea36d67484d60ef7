package plan

import (
	"errors"
	"fmt"
	"slices"

	"tutti/core/coll"
)

// The kinds of fault that Verify finds.
var (
	ErrForm     = errors.New("malformed")
	ErrBounds   = errors.New("out of bounds")
	ErrRace     = errors.New("race")
	ErrDeadlock = errors.New("deadlock")
	ErrResult   = errors.New("wrong result")
)

// Facts is what verification learns about an operation, and an executor needs.
type Facts struct {
	// Chunk is the chunk of a split count that the operation moves. It gives the length.
	Chunk int
	// Raw has bit i set if source i is one rank's input as it stands, and so still to be scaled.
	Raw uint64
	// Final marks the operation that completes a reduction.
	Final bool
}

// Verified is a plan that has passed Verify. Executors accept no other.
type Verified struct {
	*Plan
	// Facts is indexed as Plan.Ranks is.
	Facts [][][]Facts
	// InOneStep holds if every reduction takes all ranks' inputs at once, in the order of ranks.
	InOneStep bool
}

// Verify proves that a plan gives its call's result, in place and out of place, stays within its
// buffers, has no race, and cannot deadlock with FIFOs of the given depth.
//
// Ranks meet only in FIFOs and wait only for named messages, so every order of execution gives the
// same values and the same deadlocks. One symbolic run therefore decides. It is made for each
// number of slices at which the pipeline is not yet full, and for one that fills every FIFO twice.
func Verify(p *Plan, depth int) (*Verified, error) {
	if err := checkForm(p); err != nil {
		return nil, err
	}
	verified := &Verified{Plan: p, Facts: make([][][]Facts, len(p.Ranks)), InOneStep: true}
	maxLag := 0
	for rank, steps := range p.Ranks {
		for _, step := range steps {
			verified.Facts[rank] = append(verified.Facts[rank], make([]Facts, len(step)))
			for _, op := range step {
				maxLag = max(maxLag, op.Lag)
			}
		}
	}
	for count := 1; count <= maxLag+2; count++ {
		if count == maxLag+2 {
			count += 2 * depth
		}
		for _, inPlace := range []bool{false, true} {
			if err := newRun(verified, depth, count, maxLag, inPlace).finish(); err != nil {
				return nil, err
			}
		}
	}
	return verified, nil
}

func checkForm(p *Plan) error {
	ranks := len(p.Ranks)
	if ranks < 1 || ranks > coll.MaxRanks || p.Root < 0 || p.Root >= ranks || p.Kind >= coll.Collectives {
		return fmt.Errorf("%w: %v with %d ranks and root %d", ErrForm, p.Kind, ranks, p.Root)
	}
	if input, output := p.Kind.Extent(ranks, true); p.Split < 1 || p.Split > ranks || p.Split > 1 && input+output > 2 {
		return fmt.Errorf("%w: %v split into %d chunks", ErrForm, p.Kind, p.Split)
	}
	for rank, steps := range p.Ranks {
		for i, step := range steps {
			for _, op := range step {
				if err := checkOp(p, rank, op); err != nil {
					return fmt.Errorf("rank %d, step %d, %v: %w", rank, i, op, err)
				}
			}
		}
	}
	return nil
}

func checkOp(p *Plan, rank int, op Op) error {
	if len(op.Src) == 0 || len(op.Src) > coll.MaxRanks || len(op.Dst) == 0 || op.Lag < 0 || op.Lag > MaxLag {
		return fmt.Errorf("%w: it needs sources, a destination and a lag of 0 to %d", ErrForm, MaxLag)
	}
	if len(op.Src) > 1 && !p.Kind.Reduces() {
		return fmt.Errorf("%w: %v has no operator to reduce with", ErrForm, p.Kind)
	}
	input, output := p.chunks(rank)
	limits := [spaces]int{input, output, len(p.Ranks), len(p.Ranks), len(p.Ranks)}
	var counts [2][spaces]int
	for side, operands := range [][]Operand{op.Src, op.Dst} {
		for i, operand := range operands {
			isToSelf := operand.Index == rank && (operand.Space == Peer || operand.Space == Spread)
			if operand.Space >= spaces || operand.Index < 0 || operand.Index >= limits[operand.Space] || isToSelf {
				return fmt.Errorf("%w: %v", ErrBounds, operand)
			}
			if operand.Space > Peer && slices.Contains(operands[:i], operand) {
				return fmt.Errorf("%w: it names %v twice", ErrForm, operand)
			}
			counts[side][operand.Space]++
		}
	}
	return checkSpaces(op, counts[0], counts[1], len(p.Ranks))
}

// checkSpaces takes the numbers of an operation's sources and destinations in each space.
func checkSpaces(op Op, from, to [spaces]int, ranks int) error {
	locals, sends := from[Input]+from[Output], len(op.Dst)-to[Output]
	switch {
	case to[Input] > 0:
		return fmt.Errorf("%w: it writes the input", ErrBounds)
	case locals > 1 || to[Output] > 1:
		return fmt.Errorf("%w: it has two local sources or destinations", ErrForm)
	case from[Summed] > 0 && (from[Summed] != ranks || len(op.Src) != ranks || sends != to[Spread]):
		return fmt.Errorf("%w: a summed message is read from all ranks at once, and only spread or stored", ErrForm)
	case to[Spread] > 0 && (to[Spread] != ranks-1 || sends != ranks-1 || from[Summed] == 0 && len(op.Src) != locals):
		return fmt.Errorf("%w: a spread message goes to all other ranks at once, from a chunk or a summed message", ErrForm)
	case len(op.Src) > 1 && locals == 0 && from[Summed] == 0:
		return fmt.Errorf("%w: it reduces with no local source", ErrForm)
	}
	return nil
}
