package oracle

import (
	"math"

	"tutti/core/coll"
)

// Reduce folds one element of each rank, in rank order and in one step. Scalars, one a rank, are
// read for PreMulSum only. The bits of the result above the type's width are unspecified.
func Reduce(t coll.Type, op coll.Op, values, scalars []uint64) uint64 {
	switch {
	case len(values) == 1 && op != coll.PreMulSum:
		return values[0]
	case t.IsFloat():
		return reduceFloats(t, op, values, scalars)
	default:
		return reduceIntegers(t, op, values, scalars)
	}
}

func reduceFloats(t coll.Type, op coll.Op, values, scalars []uint64) uint64 {
	// A sum, product or quotient of two float32 values may be rounded to float64 first without
	// changing the result. The conversions also keep the compiler from fusing operations.
	round := func(x float64) float64 {
		if t == coll.Float64 {
			return float64(x)
		}
		return float64(float32(x))
	}
	var result float64
	for rank, bits := range values {
		x := Decode(t, bits)
		switch op {
		case coll.Avg:
			x = round(x * round(1/float64(len(values))))
		case coll.PreMulSum:
			x = round(x * Decode(t, scalars[rank]))
		}
		ordering := op == coll.Min || op == coll.Max
		switch {
		case rank == 0, ordering && math.IsNaN(result):
			result = x
		case ordering && math.IsNaN(x):
		case op == coll.Min:
			result = min(result, x) // the built-ins order -0 below +0
		case op == coll.Max:
			result = max(result, x)
		case op == coll.Prod:
			result = round(result * x)
		default:
			result = round(result + x)
		}
	}
	return Encode(t, result)
}

func reduceIntegers(t coll.Type, op coll.Op, values, scalars []uint64) uint64 {
	if t == coll.Int8 || t == coll.Int32 || t == coll.Int64 {
		return foldIntegers[int64](t.Size(), op, values, scalars)
	}
	return foldIntegers[uint64](t.Size(), op, values, scalars)
}

func foldIntegers[T int64 | uint64](size int, op coll.Op, values, scalars []uint64) uint64 {
	spare := 64 - 8*size
	wrap := func(x T) T { return x << spare >> spare }
	var result T
	for rank, bits := range values {
		x := wrap(T(bits))
		if op == coll.PreMulSum {
			x *= T(scalars[rank])
		}
		switch {
		case rank == 0:
			result = x
		case op == coll.Min:
			result = min(result, x)
		case op == coll.Max:
			result = max(result, x)
		case op == coll.Prod:
			result *= x
		default:
			result += x
		}
	}
	if op == coll.Avg {
		result = wrap(result) / T(len(values))
	}
	return uint64(result)
}
