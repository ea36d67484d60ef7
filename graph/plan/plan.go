// Package plan is the form in which an algorithm is written, and the verifier that it must pass.
//
// A plan sees a buffer as a few chunks. An executor cuts the chunks into slices, deals the slices
// out to lanes, and on each lane runs a rank's steps once a tick, starting a new slice in each tick.
// Between two ranks, each lane's messages of one space arrive in the order of tick, step and operation.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tutti/core/coll"
)

// Space is where an operand lies.
type Space uint8

const (
	// Input is a chunk of this rank's input.
	Input Space = iota
	// Output is a chunk of this rank's output.
	Output
	// Scratch is a cell of the lane's own memory, which holds one slice from one step to a later one.
	Scratch
	// Held is such a cell in the form of a message, so that it does not count as a local operand. A cell
	// is read in the form in which it was written.
	Held
	// Peer is the next message from, or to, another rank.
	Peer
	// Summed is a message that the switch adds up on its way. An operation reads one from every rank
	// of its node, itself included, and nothing else.
	Summed
	// Spread is a message that the switch copies. An operation writes one to every other rank of its
	// node, and sends nothing else.
	Spread
	// Switch is the network's switch. Each node's owner of a rail sends it a message, and each then
	// receives their reduction, which is neither scaled nor divided. It is an operation's only source.
	Switch
	spaces
)

// IsMessage reports whether the space is not memory of this rank.
func (s Space) IsMessage() bool { return s >= Peer }

// IsCell reports whether the space is Scratch or Held.
func (s Space) IsCell() bool { return s == Scratch || s == Held }

// Operand is a source or a destination. Index is a chunk, a cell, a rank, or for Switch a rail.
type Operand struct {
	Space Space
	Index int
}

// In is a chunk of the input.
func In(chunk int) Operand { return Operand{Input, chunk} }

// Out is a chunk of the output.
func Out(chunk int) Operand { return Operand{Output, chunk} }

// Rank is a message from or to a rank.
func Rank(rank int) Operand { return Operand{Peer, rank} }

const (
	// MaxLag is the greatest lag of an operation.
	MaxLag = 3
	// MaxSources is the most sources of an operation, and so the most ranks that reduce in one step.
	MaxSources = 32
	// MaxRanks is the most ranks of a plan.
	MaxRanks = 1<<16 - 1
	// MaxCells is the most cells of a lane.
	MaxCells = 1024
	// MaxOps and MaxLinks bound a step's operations, and its messages and Held operands together.
	MaxOps, MaxLinks = 2 * coll.MaxRanks, 4 * coll.MaxRanks
)

// Op reads its sources, reduces them in order, and writes the result to each destination. It has at
// most one local source and one local destination, and a reduction of Peer messages has a local source.
type Op struct {
	Src, Dst []Operand
	// Lag makes the operation work on the slice that was started this many ticks ago. It lets one
	// step hold all the stages of a pipeline.
	Lag int
	// Completes is the generator's word that the operation completes a reduction. Check takes it for
	// Facts.Final, which Verify works out.
	Completes bool
	// Scales applies this rank's factor, if the call has one, to a copy of its input. Any rank can then
	// reduce that copy, and not only one that has it straight from its owner.
	Scales bool
}

// Step waits for all the messages and free slots that its operations need, runs them in any order
// or at once, and then signals.
type Step []Op

// Stages describes a plan in which data goes straight from rank to rank. The kernels
// run such a plan from this description alone, in one burst or a stream of them.
type Stages uint8

const (
	// Spreads sends the input to every peer.
	Spreads Stages = 1 << iota
	// Scatters sends each peer its chunk of the input instead.
	Scatters
	// Reduces reduces what has come with this rank's own chunk. Without it, that chunk is copied.
	Reduces
	// Gathers stores what each peer sends in its chunk of the output. With Reduces, each sends its result.
	Gathers
	// FromRoot leaves out all inputs but the root's. Without Reduces, the output is then one chunk.
	FromRoot
	// ToRoot leaves out all outputs but the root's. With either of these, and both Reduces and Gathers, the root owns no chunk.
	ToRoot
)

// Has reports whether all of some stages are among these.
func (s Stages) Has(some Stages) bool { return s&some == some }

// Plan is one algorithm for one call, rank count and root.
type Plan struct {
	Kind coll.Kind
	Root int
	// Split is the number of chunks into which the call's count is cut; the last ones may be short or
	// empty. It is 1 for calls whose buffers hold one count a rank, where each of those is a chunk.
	Split int
	// Hops is the length of the longest chain of messages. InsideHops are those of them that are known
	// to stay in a node of the Layout. Only the cost model uses them.
	Hops, InsideHops int
	// Stages is set if they describe the plan.
	Stages Stages
	// Layout gives the nodes for Summed, Spread and Switch. Without it all ranks are one node.
	Layout *Layout
	// Custom, if set, takes the place of Kind in saying what the buffers hold.
	Custom *Custom
	// Cells is the number of cells that each lane needs.
	Cells int
	Ranks int
	// Steps writes one rank's steps, so that no rank need hold a large plan whole.
	Steps func(rank int) []Step
}

// Custom is a collective that no call of the API names. All its chunks have one length.
type Custom struct {
	// Inputs is the number of chunks in each rank's input.
	Inputs []int
	// Outputs holds, by rank and chunk, the sum of the Weights of the input chunks that are reduced into
	// it, or 0 if it is left alone.
	Outputs [][]uint64
}

// Weight stands for a chunk of a rank's input in a Custom.
func Weight(rank, chunk int) uint64 { return scramble(uint64(rank)<<32 | uint64(chunk)) }

// chunks returns the number of chunks in a rank's buffers.
func (p *Plan) chunks(rank int) (input, output int) {
	if p.Custom != nil {
		return p.Custom.Inputs[rank], len(p.Custom.Outputs[rank])
	}
	input, output = p.Kind.Extent(p.Ranks, rank == p.Root)
	return input * p.Split, output * p.Split
}

// AllRanks is the Origin of a reduction.
const AllRanks = -1

// Origin returns the rank and the chunk of its input that belong in a chunk of a rank's output.
func (p *Plan) Origin(rank, chunk int) (owner, from int) {
	switch p.Kind {
	case coll.AllReduce, coll.Reduce:
		return AllRanks, chunk
	case coll.ReduceScatter:
		return AllRanks, rank
	case coll.Broadcast:
		return p.Root, chunk
	case coll.Scatter:
		return p.Root, rank
	case coll.AlltoAll:
		return chunk, rank
	default:
		return chunk, 0
	}
}

func (o Operand) String() string {
	return fmt.Sprintf([...]string{"in[%d]", "out[%d]", "scratch[%d]", "held[%d]", "rank%d", "summed%d", "spread%d", "switch%d"}[o.Space], o.Index)
}

func (o Op) String() string {
	join := func(operands []Operand, separator string) string {
		names := make([]string, len(operands))
		for i, operand := range operands {
			names[i] = operand.String()
		}
		return strings.Join(names, separator)
	}
	text := join(o.Src, " + ") + " -> " + join(o.Dst, ", ")
	if o.Scales {
		text += " scaled"
	}
	if o.Lag != 0 {
		text += fmt.Sprintf(" lag %d", o.Lag)
	}
	return text
}

// String gives a line for each rank, and under it one for each step.
func (p *Plan) String() string {
	var text strings.Builder
	for rank := range p.Ranks {
		text.WriteString(p.RankString(rank))
	}
	return text.String()
}

// Operations describes each rank's operations, whatever their steps and the order of their destinations.
func (p *Plan) Operations() string {
	var lines []string
	for rank := range p.Ranks {
		for _, op := range slices.Concat(p.Steps(rank)...) {
			op.Dst = slices.SortedFunc(slices.Values(op.Dst), func(a, b Operand) int { return cmp.Or(cmp.Compare(a.Space, b.Space), a.Index-b.Index) })
			lines = append(lines, fmt.Sprint(rank, ": ", op))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// RankString is one rank's lines of String.
func (p *Plan) RankString(rank int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "rank %d\n", rank)
	for _, step := range p.Steps(rank) {
		ops := make([]string, len(step))
		for i, op := range step {
			ops[i] = op.String()
		}
		fmt.Fprintf(&text, "  %s\n", strings.Join(ops, " | "))
	}
	return text.String()
}
