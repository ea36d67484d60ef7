// Package oracle says what goes into a call and what must come out. It shares no logic with the
// library.
//
// Inputs follow from a seed, so each rank checks its own output alone. They repeat with a prime
// period: a buffer of any size costs one period of arithmetic, and misplaced data still shows.
package oracle

import (
	"encoding/binary"
	"fmt"

	"tutti/core/coll"
)

// period is the number of elements after which an input repeats.
const period = 1021

// Stripe is a run of Size bytes that repeats Pattern.
type Stripe struct {
	Pattern []byte
	Size    int
}

// Repeat makes a stripe of count elements that cycles through the values.
func Repeat(t coll.Type, count int, values ...uint64) Stripe {
	pattern := make([]byte, 0, len(values)*t.Size()+8)
	for i, value := range values {
		pattern = binary.LittleEndian.AppendUint64(pattern, value)[:(i+1)*t.Size()]
	}
	return Stripe{pattern, count * t.Size()}
}

var poison = Call{Kind: coll.Send, Type: coll.Uint8, Seed: 0xdead}.InputPart(everyRank, 0, period).Pattern

// Poison is filling for memory that a call must overwrite, or must leave alone.
func Poison(size int) Stripe { return Stripe{poison, size} }

// Call is one call as all its ranks see it. A Send and its Recv share a seed.
type Call struct {
	Kind  coll.Kind
	Type  coll.Type
	Op    coll.Op
	Count int // as the API takes it
	Root  int // or the peer
	Ranks int
	Seed  uint64
	// AnyOrder picks inputs whose result does not depend on the order or the precision of the
	// steps. Without it they include NaN, infinities and subnormal numbers, and most results round.
	AnyOrder bool
}

func (c Call) String() string {
	text := fmt.Sprintf("%v of %d %v", c.Kind, c.Count, c.Type)
	if c.Kind.Reduces() {
		text += fmt.Sprintf(", %v", c.Op)
	}
	if c.Kind.Rooted() {
		text += fmt.Sprintf(", root %d", c.Root)
	} else if c.Kind >= coll.Collectives {
		text += fmt.Sprintf(", peer %d", c.Root)
	}
	return fmt.Sprintf("%s, %d ranks", text, c.Ranks)
}

// Sizes gives the bytes that a rank reads and writes.
func (c Call) Sizes(rank int) (input, output int) {
	input, output = c.Kind.Extent(c.Ranks, rank == c.Root)
	return input * c.Count * c.Type.Size(), output * c.Count * c.Type.Size()
}

// InPlace gives the offsets of a rank's input and output when they share one buffer.
func (c Call) InPlace(rank int) (input, output int) {
	inputSize, outputSize := c.Sizes(rank)
	switch own := rank * c.Count * c.Type.Size(); {
	case inputSize == 0 || outputSize == 0 || inputSize == outputSize:
		return 0, 0
	case inputSize < outputSize:
		return own, 0
	default:
		return 0, own
	}
}

// Input is the content of a rank's send buffer.
func (c Call) Input(rank int) Stripe {
	size, _ := c.Sizes(rank)
	return c.InputPart(rank, 0, size/c.Type.Size())
}

// Output is the content of a rank's receive buffer after the call.
func (c Call) Output(rank int) []Stripe {
	if _, size := c.Sizes(rank); size == 0 {
		return nil
	}
	first := 0
	if c.Kind == coll.ReduceScatter || c.Kind == coll.Scatter || c.Kind == coll.AlltoAll {
		first = rank * c.Count
	}
	switch c.Kind {
	case coll.AllReduce, coll.Reduce, coll.ReduceScatter:
		return []Stripe{c.reduced(first)}
	case coll.Broadcast, coll.Scatter, coll.Recv:
		return []Stripe{c.InputPart(c.Root, first, c.Count)}
	default:
		stripes := make([]Stripe, c.Ranks)
		for source := range stripes {
			stripes[source] = c.InputPart(source, first, c.Count)
		}
		return stripes
	}
}

// InputPart is count elements of a rank's input, from the first given.
func (c Call) InputPart(rank, first, count int) Stripe {
	return c.stripe(first, count, func(index int) uint64 { return c.element(rank, index) })
}

func (c Call) reduced(first int) Stripe {
	values, scalars := make([]uint64, c.Ranks), make([]uint64, c.Ranks)
	for rank := range scalars {
		scalars[rank] = c.Scalar(rank)
	}
	return c.stripe(first, c.Count, func(index int) uint64 {
		for rank := range values {
			values[rank] = c.element(rank, index)
		}
		return Reduce(c.Type, c.Op, values, scalars)
	})
}

func (c Call) stripe(first, count int, element func(index int) uint64) Stripe {
	values := make([]uint64, min(count, period))
	for i := range values {
		values[i] = element((first + i) % period)
	}
	return Repeat(c.Type, count, values...)
}
