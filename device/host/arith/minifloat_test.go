package arith

import (
	"bytes"
	"math"
	"testing"

	"tutti/core/coll"
)

func TestEveryCodeWidensExactly(t *testing.T) {
	for typ, o := range oracles {
		for code := range 2 * o.sign {
			if got, want := ScaleOf(typ, code), encode(coll.Float32, o.decode(code)); uint64(got) != want {
				t.Fatalf("%v %#x widens to %#x, want %#x", typ, code, got, want)
			}
		}
	}
}

// The scaled case moves each value to other bits, so an error in widening cannot cancel one in narrowing.
func TestEveryCodePassesThroughReduce(t *testing.T) {
	for typ, o := range oracles {
		for _, factor := range []float32{1, 0.7, 1.0 / 1024, 37} {
			var codes, want []uint64
			for code := range 2 * o.sign {
				codes = append(codes, code)
				want = append(want, o.encode(float64(float32(o.decode(code))*factor)))
			}
			source := Source{Data: pack(typ, codes...), Scaled: factor != 1, Scale: Scale(math.Float32bits(factor))}
			expect(t, pack(typ, want...), []Source{source}, typ, coll.Sum, 1)
		}
	}
}

// Scaling 1 puts any float32 in the accumulator. These are all values and midpoints, and their neighbours.
func TestEveryRoundingBoundary(t *testing.T) {
	for typ, o := range oracles {
		points := []float64{math.MaxFloat32, math.Inf(1)}
		for code, value := range o.values[1:] {
			points = append(points, o.values[code], (o.values[code]+value)/2)
		}
		ones := bytes.Repeat(pack(typ, o.encode(1)), 32)
		for _, point := range points {
			for _, step := range []uint32{math.MaxUint32, 0, 1, 1<<31 - 1, 1 << 31, 1<<31 + 1} {
				bits := math.Float32bits(float32(point)) + step
				want := bytes.Repeat(pack(typ, o.encode(float64(math.Float32frombits(bits)))), 32)
				expect(t, want, []Source{{Data: ones, Scaled: true, Scale: Scale(bits)}}, typ, coll.Sum, 1)
			}
		}
	}
}
