package arith

import (
	"math"

	"tutti/core/coll"
)

const (
	float32Fraction = 23
	float32Bias     = 127
	float32Infinity = 0x7f800000
	float32NaN      = math.MaxInt32
	float64NaN      = math.MaxInt64
)

// minifloat describes a float format of 8 or 16 bits. Its conversions do not depend on the thread's mode.
type minifloat struct {
	signBit  uint32 // position of the sign
	fraction uint32 // number of fraction bits
	bias     uint32
	largest  uint32 // code of the largest finite value; the next is infinity unless it is the canonical NaN
	overflow uint32 // code that values too large round to
}

// minifloats is nil for the types that are their own accumulator.
var minifloats = [coll.Types]*minifloat{
	coll.Float16:    {signBit: 15, fraction: 10, bias: 15, largest: 0x7bff, overflow: 0x7c00},
	coll.Bfloat16:   {signBit: 15, fraction: 7, bias: 127, largest: 0x7f7f, overflow: 0x7f80},
	coll.Float8E4M3: {signBit: 7, fraction: 3, bias: 7, largest: 0x7e, overflow: 0x7e},
	coll.Float8E5M2: {signBit: 7, fraction: 2, bias: 15, largest: 0x7b, overflow: 0x7b},
}

// nan is the canonical NaN, which is also the mask of a code's magnitude.
func (f *minifloat) nan() uint32 { return 1<<f.signBit - 1 }

// widen is exact.
func (f *minifloat) widen(code uint32) float32 {
	magnitude := code & f.nan()
	rebias := float32Bias - f.bias
	var bits uint32
	switch {
	case magnitude == f.nan() || magnitude > f.largest+1:
		return math.Float32frombits(float32NaN)
	case magnitude > f.largest:
		bits = float32Infinity
	case magnitude>>f.fraction == 0 && rebias != 0: // a denormal here, but not in float32
		smallest := math.Float32frombits((rebias + 1 - f.fraction) << float32Fraction)
		bits = math.Float32bits(float32(magnitude) * smallest)
	default:
		bits = magnitude<<(float32Fraction-f.fraction) + rebias<<float32Fraction
	}
	return math.Float32frombits(code>>f.signBit<<31 | bits)
}

// narrow rounds to nearest even.
func (f *minifloat) narrow(x float32) uint32 {
	bits := math.Float32bits(x)
	magnitude := bits & math.MaxInt32
	if magnitude > float32Infinity {
		return f.nan()
	}
	// Lower the exponent to this format's bias. What it cannot give up is shifted out of the fraction.
	rebias := float32Bias - f.bias
	lowered := min(rebias, max(magnitude>>float32Fraction, 1)-1)
	magnitude -= lowered << float32Fraction
	dropped := min(float32Fraction-f.fraction+rebias-lowered, 31)
	code := (magnitude + 1<<(dropped-1) - 1 + magnitude>>dropped&1) >> dropped
	return bits>>31<<f.signBit | min(code, f.overflow)
}
