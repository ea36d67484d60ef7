package oracle

import (
	"math"
	"sync"

	"tutti/core/coll"
)

// format is a binary floating-point format.
type format struct {
	exponentBits, fractionBits int
	saturates                  bool // results beyond the largest finite value become that value
	finite                     bool // no infinities: the top exponent holds numbers, and one NaN
	fnuz                       bool // finite, with a bias of one more, and the code of -0 for the one NaN
}

var formats = [coll.Types]format{
	coll.Float16:    {exponentBits: 5, fractionBits: 10},
	coll.Float32:    {exponentBits: 8, fractionBits: 23},
	coll.Float64:    {exponentBits: 11, fractionBits: 52},
	coll.Bfloat16:   {exponentBits: 8, fractionBits: 7},
	coll.Float8E4M3: {exponentBits: 4, fractionBits: 3, saturates: true, finite: true},
	coll.Float8E5M2: {exponentBits: 5, fractionBits: 2, saturates: true},
}

// useFNUZ gives the 8-bit types the encodings of AMD's MI200 and MI300, for the whole process.
var useFNUZ = sync.OnceFunc(func() {
	formats[coll.Float8E4M3].fnuz, formats[coll.Float8E5M2].fnuz = true, true
})

func (f format) bias() int {
	if f.fnuz {
		return 1 << (f.exponentBits - 1)
	}
	return 1<<(f.exponentBits-1) - 1
}

func (f format) sign() uint64     { return 1 << (f.exponentBits + f.fractionBits) }
func (f format) fraction() uint64 { return 1<<f.fractionBits - 1 }
func (f format) nan() uint64      { return f.sign() - 1 }

// largest is the code of the largest finite value. The next code is infinity, where there is one.
func (f format) largest() uint64 {
	if f.fnuz {
		return f.sign() - 1
	}
	if f.finite {
		return f.nan() - 1
	}
	return f.nan() - f.fraction() - 1
}

// Decode gives the value of an element of a floating-point type.
func Decode(t coll.Type, bits uint64) float64 {
	f := formats[t]
	magnitude := bits &^ f.sign()
	exponent, significand := int(magnitude>>f.fractionBits), magnitude&f.fraction()
	if exponent > 0 {
		significand |= 1 << f.fractionBits
	}
	var value float64
	switch {
	case f.fnuz && bits&(2*f.sign()-1) == f.sign():
		return math.NaN()
	case magnitude <= f.largest():
		value = math.Ldexp(float64(significand), max(exponent, 1)-f.bias()-f.fractionBits)
	case magnitude == f.largest()+1 && !f.finite:
		value = math.Inf(1)
	default:
		return math.NaN()
	}
	if bits&f.sign() != 0 {
		return -value
	}
	return value
}

// Encode rounds a value to a floating-point type, to nearest with ties to even. Any NaN becomes the
// code with a clear sign and all other bits set, or FNUZ's own.
func Encode(t coll.Type, value float64) uint64 {
	f := formats[t]
	if math.IsNaN(value) && f.fnuz {
		return f.sign()
	} else if math.IsNaN(value) {
		return f.nan()
	}
	limit := f.largest()
	if !f.saturates {
		limit++
	}
	code := limit
	if !math.IsInf(value, 0) {
		exponent := max(math.Ilogb(value), 1-f.bias())
		significand := math.RoundToEven(math.Ldexp(math.Abs(value), f.fractionBits-exponent))
		// The leading bit of a normal significand, and any carry out of it, add to the exponent.
		code = min(uint64(exponent+f.bias()-1)<<f.fractionBits+uint64(significand), limit)
	}
	if math.Signbit(value) && (code != 0 || !f.fnuz) {
		code |= f.sign()
	}
	return code
}
