package arith

import "tutti/core/coll"

// scalarBlock is the number of elements that go through each step together.
const scalarBlock = 32

// reduceScalar defines the results in portable Go. The thread must be in IEEE mode.
func reduceScalar(dst []byte, sources []Source, t coll.Type, op coll.Op) {
	switch t {
	case coll.Int8:
		reduceIn[int8](dst, sources, t, op)
	case coll.Uint8:
		reduceIn[uint8](dst, sources, t, op)
	case coll.Int32:
		reduceIn[int32](dst, sources, t, op)
	case coll.Uint32:
		reduceIn[uint32](dst, sources, t, op)
	case coll.Int64:
		reduceIn[int64](dst, sources, t, op)
	case coll.Uint64:
		reduceIn[uint64](dst, sources, t, op)
	case coll.Float64:
		reduceIn[float64](dst, sources, t, op)
	default:
		reduceIn[float32](dst, sources, t, op)
	}
}

// reduceIn reduces with accumulators of type A. It reads a block of every source before it writes that
// block of dst, so dst may be a source.
func reduceIn[A number](dst []byte, sources []Source, t coll.Type, op coll.Op) {
	var accumulators, operands [scalarBlock]A
	step := scalarBlock * t.Size()
	for start := 0; start < len(dst); start += step {
		end := min(start+step, len(dst))
		for i := range sources {
			source, values := &sources[i], operands[:]
			if i == 0 {
				values = accumulators[:]
			}
			values = load(values, source.Data[start:end], t)
			if source.Scaled && op == coll.Sum {
				scale(values, fromBits[A](uint64(source.Scale)))
			}
			if i > 0 {
				fold(accumulators[:], values, op)
			}
		}
		store(dst[start:end], accumulators[:], t)
	}
}

// load widens data into values, and returns the part that it filled.
func load[A number](values []A, data []byte, t coll.Type) []A {
	switch format := minifloats[t]; {
	case format == nil:
		return values[:copy(values, elements[A](data))]
	case t.Size() == 1:
		return widenAll(values, data, format)
	default:
		return widenAll(values, elements[uint16](data), format)
	}
}

func widenAll[A number, Code uint8 | uint16](values []A, codes []Code, format *minifloat) []A {
	for i, code := range codes {
		values[i] = A(format.widen(uint32(code)))
	}
	return values[:len(codes)]
}

func scale[A number](values []A, factor A) {
	for i, x := range values {
		values[i] = A(x * factor) //nolint:unconvert // The conversion forbids a fused multiply-add.
	}
}

func fold[A number](accumulators, operands []A, op coll.Op) {
	accumulators = accumulators[:len(operands)]
	switch op {
	case coll.Sum:
		for i, x := range operands {
			accumulators[i] += x
		}
	case coll.Prod:
		for i, x := range operands {
			accumulators[i] *= x
		}
	case coll.Max:
		for i, x := range operands {
			accumulators[i] = max(replaceNaN(accumulators[i], x), replaceNaN(x, accumulators[i]))
		}
	case coll.Min:
		for i, x := range operands {
			accumulators[i] = min(replaceNaN(accumulators[i], x), replaceNaN(x, accumulators[i]))
		}
	}
}

func replaceNaN[A number](x, replacement A) A {
	if x != x {
		return replacement
	}
	return x
}

// store fills data from the first values.
func store[A number](data []byte, values []A, t coll.Type) {
	switch format := minifloats[t]; {
	case t == coll.Float32:
		copyCanonical(elements[A](data), values, fromBits[A](float32NaN))
	case t == coll.Float64:
		copyCanonical(elements[A](data), values, fromBits[A](float64NaN))
	case format == nil:
		copy(elements[A](data), values)
	case t.Size() == 1:
		narrowAll(data, values, format)
	default:
		narrowAll(elements[uint16](data), values, format)
	}
}

func copyCanonical[A number](dst, values []A, nan A) {
	for i := range dst {
		dst[i] = replaceNaN(values[i], nan)
	}
}

func narrowAll[A number, Code uint8 | uint16](codes []Code, values []A, format *minifloat) {
	for i := range codes {
		codes[i] = Code(format.narrow(float32(values[i])))
	}
}

// divideScalar divides integers in place, and leaves floats alone.
func divideScalar(data []byte, t coll.Type, divisor int) {
	switch t {
	case coll.Int8:
		divideAll(elements[int8](data), int64(divisor))
	case coll.Uint8:
		divideAll(data, uint64(divisor))
	case coll.Int32:
		divideAll(elements[int32](data), int64(divisor))
	case coll.Uint32:
		divideAll(elements[uint32](data), uint64(divisor))
	case coll.Int64:
		divideAll(elements[int64](data), int64(divisor))
	case coll.Uint64:
		divideAll(elements[uint64](data), uint64(divisor))
	}
}

// divideAll works in 64 bits, as the divisor need not fit in an element.
func divideAll[T integer, Wide int64 | uint64](values []T, divisor Wide) {
	for i, x := range values {
		values[i] = T(Wide(x) / divisor)
	}
}
