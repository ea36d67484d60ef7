package arith

import (
	"fmt"
	"math"

	"tutti/core/coll"
)

// Scale is a factor in the accumulator's type: the bits of a float32 for float32 and the four smaller
// floats, the bits of a float64, or the integer.
type Scale uint64

// ScaleOf widens one element of type t, given in the low bits.
func ScaleOf(t coll.Type, bits uint64) Scale {
	bits &= math.MaxUint64 >> (64 - 8*t.Size())
	if format := minifloats[t]; format != nil {
		return Scale(math.Float32bits(format.widen(uint32(bits))))
	}
	return Scale(bits)
}

// Reciprocal is 1/n, rounded to nearest in the accumulator of the float type t.
func Reciprocal(t coll.Type, n int) Scale {
	if !t.IsFloat() {
		panic(fmt.Sprintf("arith: %v has no reciprocals", t))
	}
	defer enterIEEEMode().restore()
	return reciprocal(t, n)
}

// reciprocal is a call of its own so that the compiler cannot move the division past a change of mode.
//
//go:noinline
func reciprocal(t coll.Type, n int) Scale {
	if t == coll.Float64 {
		return Scale(math.Float64bits(1 / float64(n)))
	}
	return Scale(math.Float32bits(1 / float32(n)))
}
