// Package arith does the reductions of the host-memory path, giving the same bits as the GPU kernels.
//
// The accumulator starts as the first source and takes in the others in order. Floats of 8 and 16 bits
// are widened to float32, scaled and folded there, and rounded once, to nearest even; the 8-bit ones
// saturate to their largest finite value. Scaling is a multiplication with a rounding of its own.
// Denormals are kept. A NaN result has sign 0 and all other bits 1. Min and Max skip NaN and order -0
// below +0. Integers wrap. The calling thread's floating-point mode neither matters nor changes.
package arith

import (
	"fmt"

	"tutti/core/coll"
)

// Source is one input of a reduction.
type Source struct {
	Data   []byte
	Scaled bool // Sum multiplies each element by Scale first. The other operators ignore it.
	Scale  Scale
}

// Reduce folds the sources in order into dst. Every source is at least as long as dst, and either starts
// where dst does or does not overlap it; none need be aligned. op is Sum, Prod, Max or Min. A divisor
// above 1 divides an integer result, truncating, after that has wrapped in the element's type.
//
// Reduce allocates nothing and is safe for concurrent use. It panics on arguments outside this contract.
func Reduce(dst []byte, sources []Source, t coll.Type, op coll.Op, divisor int) {
	checkArguments(dst, sources, t, op)
	if t.IsFloat() {
		defer enterIEEEMode().restore()
	}
	reduce(dst, sources, t, op)
	if divisor > 1 {
		divide(dst, t, divisor)
	}
}

func checkArguments(dst []byte, sources []Source, t coll.Type, op coll.Op) {
	switch {
	case t >= coll.Types:
		panic(fmt.Sprintf("arith: unknown type %v", t))
	case op > coll.Min:
		panic(fmt.Sprintf("arith: operator %v is not sum, prod, max or min", op))
	case len(dst)&(t.Size()-1) != 0:
		panic(fmt.Sprintf("arith: %d bytes are not a whole number of %v elements", len(dst), t))
	case len(sources) == 0:
		panic("arith: no source")
	}
	for i := range sources {
		if size := len(sources[i].Data); size < len(dst) {
			panic(fmt.Sprintf("arith: source %d has %d bytes, fewer than the destination's %d", i, size, len(dst)))
		}
	}
}
