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

// Part is one rank's share of a plan that has passed Verify or Check. Executors accept no other.
type Part struct {
	Steps []Step
	// Facts is indexed as Steps is.
	Facts [][]Facts
}

// Verified is a plan that has passed Verify.
type Verified struct {
	*Plan
	// Parts is indexed by rank.
	Parts []*Part
	// InOneStep holds if every reduction takes all ranks' inputs at once, in the order of ranks.
	InOneStep bool
	// SameBits holds unless two ranks of an AllReduce get an element from different expressions. The
	// order of the sources of an operation with only two does not count.
	SameBits bool
}

// maxVerifiedRanks bounds Verify, whose time and memory grow with the square of the ranks.
const maxVerifiedRanks = 1024

// Verify proves that a plan gives its call's result, in place and out of place, stays within its
// buffers, has no race, and cannot deadlock with FIFOs of the given depth.
//
// Ranks meet only in FIFOs and wait only for named messages, so every order of execution gives the
// same values and the same deadlocks. One symbolic run therefore decides. It is made for each
// number of slices at which the pipeline is not yet full, and for one that fills every FIFO twice.
func Verify(p *Plan, depth int) (*Verified, error) {
	if err := checkForm(p, maxVerifiedRanks); err != nil {
		return nil, err
	}
	verified := &Verified{Plan: p, Parts: make([]*Part, p.Ranks), InOneStep: true, SameBits: true}
	maxLag := 0
	for rank := range p.Ranks {
		part, err := newPart(p, rank)
		if err != nil {
			return nil, err
		}
		verified.Parts[rank] = part
		for _, step := range part.Steps {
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

func checkForm(p *Plan, maxRanks int) error {
	if p.Ranks < 1 || p.Ranks > maxRanks || p.Root < 0 || p.Root >= p.Ranks || p.Kind >= coll.Collectives {
		return fmt.Errorf("%w: %v with %d ranks and root %d", ErrForm, p.Kind, p.Ranks, p.Root)
	}
	if input, output := p.Kind.Extent(p.Ranks, true); p.Split < 1 || p.Split > p.Ranks || p.Split > 1 && input+output > 2 {
		return fmt.Errorf("%w: %v split into %d chunks", ErrForm, p.Kind, p.Split)
	}
	if p.Cells < 0 || p.Cells > MaxCells {
		return fmt.Errorf("%w: it needs %d cells of scratch, and the limit is %d", ErrForm, p.Cells, MaxCells)
	}
	return nil
}

// newPart writes a rank's steps and checks their form. The facts are still to be filled in.
func newPart(p *Plan, rank int) (*Part, error) {
	part := &Part{Steps: p.Steps(rank)}
	part.Facts = make([][]Facts, len(part.Steps))
	for i, step := range part.Steps {
		part.Facts[i] = make([]Facts, len(step))
		for _, op := range step {
			if err := checkOp(p, rank, op); err != nil {
				return nil, fmt.Errorf("rank %d, step %d, %v: %w", rank, i, op, err)
			}
		}
	}
	return part, nil
}

// has reports whether an operand exists for a rank.
func (p *Plan) has(rank int, o Operand) bool {
	input, output := p.chunks(rank)
	if limits := [spaces]int{input, output, p.Cells, p.Cells, p.Ranks, p.Ranks, p.Ranks, p.Ranks}; o.Space >= spaces || o.Index < 0 || o.Index >= limits[o.Space] {
		return false
	}
	switch o.Space {
	case Peer:
		return o.Index != rank
	case Summed, Spread:
		return (o.Space == Summed || o.Index != rank) && (p.Layout == nil || p.Layout.Node(o.Index) == p.Layout.Node(rank))
	case Switch:
		return p.Layout != nil && o.Index < p.Layout.Rails && o.Index == p.Layout.Place(rank)
	}
	return true
}

func checkOp(p *Plan, rank int, op Op) error {
	if len(op.Src) == 0 || len(op.Src) > MaxSources || len(op.Dst) == 0 || op.Lag < 0 || op.Lag > MaxLag {
		return fmt.Errorf("%w: it needs sources, a destination and a lag of 0 to %d", ErrForm, MaxLag)
	}
	if len(op.Src) > 1 && !p.Kind.Reduces() {
		return fmt.Errorf("%w: %v has no operator to reduce with", ErrForm, p.Kind)
	}
	if op.Scales && (len(op.Src) > 1 || op.Src[0].Space != Input || !p.Kind.Reduces()) {
		return fmt.Errorf("%w: only a copy of an input that is to be reduced can be scaled", ErrForm)
	}
	var counts [2][spaces]int
	for side, operands := range [][]Operand{op.Src, op.Dst} {
		for i, operand := range operands {
			if !p.has(rank, operand) {
				return fmt.Errorf("%w: %v", ErrBounds, operand)
			}
			if (operand.Space > Peer || operand.Space == Held) && slices.Contains(operands[:i], operand) {
				return fmt.Errorf("%w: it names %v twice", ErrForm, operand)
			}
			counts[side][operand.Space]++
		}
	}
	if (counts[0][Switch] > 0 || counts[1][Switch] > 0) && !p.Kind.Reduces() {
		return fmt.Errorf("%w: %v has no operator for the switch", ErrForm, p.Kind)
	}
	neighbours := p.Ranks
	if p.Layout != nil {
		neighbours = len(p.Layout.Members(rank))
	}
	return checkSpaces(op, counts[0], counts[1], neighbours)
}

// checkSpaces takes the numbers of an operation's sources and destinations in each space, and of its node's ranks.
func checkSpaces(op Op, from, to [spaces]int, ranks int) error {
	locals, stores := from[Input]+from[Output]+from[Scratch], to[Output]+to[Scratch]
	sends := len(op.Dst) - stores
	switch {
	case to[Input] > 0:
		return fmt.Errorf("%w: it writes the input", ErrBounds)
	case locals > 1 || stores > 1:
		return fmt.Errorf("%w: it has two local sources or destinations", ErrForm)
	case from[Summed] > 0 && (from[Summed] != ranks || len(op.Src) != ranks || sends != to[Spread]):
		return fmt.Errorf("%w: a summed message is read from all ranks at once, and only spread or stored", ErrForm)
	case to[Spread] > 0 && (to[Spread] != ranks-1 || sends != ranks-1 || from[Summed] == 0 && len(op.Src) != locals):
		return fmt.Errorf("%w: a spread message goes to all other ranks at once, from a chunk or a summed message", ErrForm)
	case from[Switch] > 0 && len(op.Src) > 1:
		return fmt.Errorf("%w: it reduces what the switch has reduced", ErrForm)
	case len(op.Src) > 1 && locals == 0 && from[Summed] == 0:
		return fmt.Errorf("%w: it reduces with no local source", ErrForm)
	}
	return nil
}
