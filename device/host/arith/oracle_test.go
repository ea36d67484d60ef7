package arith

import (
	"encoding/binary"
	"math"
	"sort"

	"tutti/core/coll"
)

// oracle defines a small float format by the float64 value of each code, sharing nothing with minifloat.
type oracle struct {
	sign      uint64
	values    []float64 // of the finite non-negative codes, then what the next code would be if it were finite
	infinite  bool      // that next code is infinity
	saturates bool
}

var oracles = map[coll.Type]oracle{
	coll.Float16:    newOracle(5, 10, 65504, true, false),
	coll.Bfloat16:   newOracle(8, 7, 0x1.fep127, true, false),
	coll.Float8E4M3: newOracle(4, 3, 448, false, true),
	coll.Float8E5M2: newOracle(5, 2, 57344, true, true),
}

func newOracle(exponentBits, fractionBits int, largest float64, infinite, saturates bool) oracle {
	o := oracle{sign: 1 << (exponentBits + fractionBits), infinite: infinite, saturates: saturates}
	bias := 1<<(exponentBits-1) - 1
	for code, value := 0, 0.0; value <= largest; code++ {
		exponent, significand := code>>fractionBits, code%(1<<fractionBits)
		if exponent > 0 {
			significand += 1 << fractionBits
		}
		value = math.Ldexp(float64(significand), max(exponent, 1)-bias-fractionBits)
		o.values = append(o.values, value)
	}
	return o
}

func (o oracle) decode(code uint64) float64 {
	switch beyond := uint64(len(o.values) - 1); {
	case code >= o.sign:
		return -o.decode(code - o.sign)
	case code < beyond:
		return o.values[code]
	case code == beyond && o.infinite:
		return math.Inf(1)
	default:
		return math.NaN()
	}
}

func (o oracle) encode(x float64) uint64 {
	if math.IsNaN(x) {
		return o.sign - 1
	}
	if math.Signbit(x) {
		return o.sign + o.encode(-x)
	}
	last := len(o.values) - 1
	if o.saturates {
		last--
	}
	return uint64(sort.Search(last, func(code int) bool {
		midpoint := (o.values[code] + o.values[code+1]) / 2
		return x < midpoint || x == midpoint && code%2 == 0
	}))
}

// encode gives the bits of the element of type t that is nearest to x.
func encode(t coll.Type, x float64) uint64 {
	switch {
	case !t.IsFloat():
		return uint64(int64(x))
	case math.IsNaN(x):
		return 1<<(8*t.Size()-1) - 1
	case t == coll.Float64:
		return math.Float64bits(x)
	case t == coll.Float32:
		return uint64(math.Float32bits(float32(x)))
	default:
		return oracles[t].encode(x)
	}
}

func pack(t coll.Type, codes ...uint64) (data []byte) {
	for _, code := range codes {
		data = binary.LittleEndian.AppendUint64(data, code)[:len(data)+t.Size()]
	}
	return data
}
