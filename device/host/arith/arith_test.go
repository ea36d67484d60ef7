package arith

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tutti/core/coll"
)

var floats = []coll.Type{coll.Float16, coll.Float32, coll.Float64, coll.Bfloat16, coll.Float8E4M3, coll.Float8E5M2}

func scalarResult(size int, sources []Source, typ coll.Type, op coll.Op, divisor int) []byte {
	dst := make([]byte, size)
	reduceScalar(dst, sources, typ, op)
	divideScalar(dst, typ, max(divisor, 1))
	return dst
}

// expect checks both Reduce and the portable code.
func expect(t *testing.T, want []byte, sources []Source, typ coll.Type, op coll.Op, divisor int) {
	got := make([]byte, len(want))
	Reduce(got, sources, typ, op, divisor)
	for path, got := range [][]byte{got, scalarResult(len(want), sources, typ, op, divisor)} {
		for i, differs := 0, !bytes.Equal(got, want); differs; i += typ.Size() {
			if g, w := got[i:][:typ.Size()], want[i:][:typ.Size()]; !bytes.Equal(g, w) {
				t.Helper()
				t.Fatalf("%v %v (scalar: %t, first scale %#x, divisor %d): element %d is % x, want % x",
					typ, op, path == 1, sources[0].Scale, divisor, i/typ.Size(), g, w)
			}
		}
	}
}

// filled repeats a value over more than a chunk.
func filled(typ coll.Type, x float64) []byte { return bytes.Repeat(pack(typ, encode(typ, x)), 131) }

func sourcesOf(typ coll.Type, values ...float64) (sources []Source) {
	for _, x := range values {
		sources = append(sources, Source{Data: filled(typ, x)})
	}
	return sources
}

func scaled(sources []Source, factor Scale) []Source {
	for i := range sources {
		sources[i].Scaled, sources[i].Scale = true, factor
	}
	return sources
}

// randomElement is any bits, a small number, or a neighbour of zero, infinity or the type's extremes.
func randomElement(rng *rand.Rand, typ coll.Type) uint64 {
	infinity := 0.0
	if typ.IsFloat() {
		infinity = math.Inf(1)
	}
	switch sign := rng.Uint64N(2) << (8*typ.Size() - 1); rng.IntN(8) {
	case 0:
		return sign + rng.Uint64N(3) - 1
	case 1:
		return sign + encode(typ, infinity) + rng.Uint64N(3) - 1
	case 2, 3:
		return rng.Uint64()
	default:
		return encode(typ, 3*rng.NormFloat64())
	}
}

func randomData(rng *rand.Rand, typ coll.Type, count int) []byte {
	codes := make([]uint64, count)
	for i := range codes {
		codes[i] = randomElement(rng, typ)
	}
	return pack(typ, codes...)
}

// randomSources cuts its data from pool at element boundaries, and copies it to any alignment.
func randomSources(rng *rand.Rand, typ coll.Type, pool []byte, size int) []Source {
	sources := make([]Source, []int{1, 2, 2, 3, 4, 8, 64}[rng.IntN(7)])
	for i := range sources {
		data := make([]byte, size+64)[rng.IntN(64):][:size]
		copy(data, pool[rng.IntN(len(pool)-size)&-typ.Size():])
		sources[i] = Source{Data: data, Scaled: rng.IntN(3) == 0, Scale: ScaleOf(typ, randomElement(rng, typ))}
	}
	return sources
}

func TestReduceMatchesScalarAtEveryLength(t *testing.T) {
	for typ := range coll.Types {
		t.Run(typ.String(), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(1, uint64(typ)))
			pool := randomData(rng, typ, 1<<14)
			for op := range coll.Min + 1 {
				for count := range 400 {
					size, start := count*typ.Size(), 128+rng.IntN(64)
					sources := randomSources(rng, typ, pool, size)
					divisor := []int{1, 1, 1, 2, 3, 64, 300, 1 << 40}[rng.IntN(8)]
					got := bytes.Repeat([]byte{0xa5}, start+size+128)
					want := slices.Clone(got)
					copy(want[start:], scalarResult(size, sources, typ, op, divisor))
					if alias := rng.IntN(2 * len(sources)); alias < len(sources) {
						copy(got[start:], sources[alias].Data)
						sources[alias].Data = got[start:]
					}
					Reduce(got[start:][:size], sources, typ, op, divisor)
					if !bytes.Equal(got, want) {
						t.Fatalf("%v of %d sources of %d, over %d:\n got %x\nwant %x", op, len(sources), count, divisor, got, want)
					}
				}
			}
		})
	}
}

func TestKnownResults(t *testing.T) {
	nan, inf, minusZero := math.NaN(), math.Inf(1), math.Copysign(0, -1)
	every := append([]coll.Type{coll.Int8, coll.Uint8, coll.Int32, coll.Uint32, coll.Int64, coll.Uint64}, floats...)
	signed, unsigned := []coll.Type{coll.Int8, coll.Int32, coll.Int64}, []coll.Type{coll.Uint8, coll.Uint32, coll.Uint64}
	for _, c := range []struct {
		name    string
		types   []coll.Type
		op      coll.Op
		values  []float64
		divisor int
		want    float64
	}{
		{"sum", every, coll.Sum, []float64{1, 2, 4}, 0, 7},
		{"product", every, coll.Prod, []float64{2, -3, 2}, 0, -12},
		{"signed order", signed, coll.Max, []float64{-1, 2}, 0, 2},
		{"unsigned order", unsigned, coll.Min, []float64{-1, 2}, 0, 2},
		{"division truncates", signed, coll.Sum, []float64{-3, -4}, 2, -3},
		{"sum wraps before division", []coll.Type{coll.Int8}, coll.Sum, []float64{100, 100}, 2, -28},
		{"floats are not divided", floats, coll.Sum, []float64{3, 3}, 2, 6},
		{"sum starts from the first source", floats, coll.Sum, []float64{minusZero, minusZero}, 0, minusZero},
		{"sum is in order", []coll.Type{coll.Float32, coll.Bfloat16}, coll.Sum, []float64{0x1p30, 1, -0x1p30, 2}, 0, 2},
		{"max of zeros", floats, coll.Max, []float64{minusZero, 0, minusZero}, 0, 0},
		{"min of zeros", floats, coll.Min, []float64{0, minusZero, 0}, 0, minusZero},
		{"max of only NaN", floats, coll.Max, []float64{nan, nan, nan, nan}, 0, nan},
		{"min of only NaN", floats, coll.Min, []float64{nan, nan, nan, nan}, 0, nan},
		{"new NaN is canonical", floats[:4], coll.Sum, []float64{inf, -inf}, 0, nan},
		{"e4m3 saturates", []coll.Type{coll.Float8E4M3}, coll.Sum, []float64{448, 448}, 0, 448},
		{"e5m2 saturates", []coll.Type{coll.Float8E5M2}, coll.Prod, []float64{1024, -1024}, 0, -57344},
		{"float16 overflows", []coll.Type{coll.Float16}, coll.Sum, []float64{65504, 16}, 0, inf},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, typ := range c.types {
				expect(t, filled(typ, c.want), sourcesOf(typ, c.values...), typ, c.op, c.divisor)
			}
		})
	}
}

func TestOnlySumScales(t *testing.T) {
	for typ := range coll.Types {
		sources := scaled(sourcesOf(typ, 1, 3), ScaleOf(typ, encode(typ, 2)))
		for op, want := range map[coll.Op]float64{coll.Sum: 8, coll.Prod: 3, coll.Max: 3, coll.Min: 1} {
			expect(t, filled(typ, want), sources, typ, op, 1)
		}
	}
}

// A fused multiply-add would keep the square of epsilon.
func TestScalingRoundsBeforeAdding(t *testing.T) {
	for typ, epsilon := range map[coll.Type]float64{coll.Float32: 0x1p-20, coll.Float64: 0x1p-40} {
		sources := sourcesOf(typ, -1-2*epsilon, 1+epsilon)
		scaled(sources[1:], ScaleOf(typ, encode(typ, 1+epsilon)))
		expect(t, filled(typ, 0), sources, typ, coll.Sum, 1)
	}
}

func TestDivisionIsExactAroundMultiples(t *testing.T) {
	for typ := range coll.Uint32 + 1 {
		for divisor := uint64(2); divisor < 1<<33; divisor += 1 + divisor/300*100 {
			var codes []uint64
			for i := range uint64(256) {
				codes = append(codes, i, 1<<31/divisor*divisor+i-128, 1<<32/divisor*divisor+i-128)
			}
			sources := []Source{{Data: pack(typ, codes...)}}
			expect(t, scalarResult(len(sources[0].Data), sources, typ, coll.Sum, int(divisor)), sources, typ, coll.Sum, int(divisor))
		}
	}
}

// Rounding after each source would lose the ones that follow 256.
func TestBfloat16SumRoundsOnce(t *testing.T) {
	for large := range 8 {
		values := slices.Repeat([]float64{1}, 8)
		values[large] = 256
		expect(t, filled(coll.Bfloat16, 264), sourcesOf(coll.Bfloat16, values...), coll.Bfloat16, coll.Sum, 1)
	}
}

func TestFloat16AverageNeitherOverflowsNorUnderflows(t *testing.T) {
	for ranks, x := range map[int]float64{10: 65504, 4: 0x1p-24} {
		sources := scaled(sourcesOf(coll.Float16, slices.Repeat([]float64{x}, ranks)...), Reciprocal(coll.Float16, ranks))
		expect(t, filled(coll.Float16, x), sources, coll.Float16, coll.Sum, 1)
	}
}

func TestMinAndMaxSkipNaNInAnyOrder(t *testing.T) {
	for _, typ := range floats {
		// The code after -infinity is a negative NaN, and a signalling one in the formats that have those.
		signalling := encode(typ, math.Inf(-1)) + 1
		if typ == coll.Float8E5M2 {
			signalling = 0xfd
		}
		for _, nan := range []uint64{encode(typ, math.NaN()), signalling} {
			held := append(sourcesOf(typ, 1, 3, 4), Source{Data: bytes.Repeat(pack(typ, nan), 131)})
			for permutation := range 24 {
				sources := slices.Clone(held)
				for n, rest := 4, permutation; n > 1; n, rest = n-1, rest/n {
					sources[n-1], sources[rest%n] = sources[rest%n], sources[n-1]
				}
				expect(t, filled(typ, 1), sources, typ, coll.Min, 1)
				expect(t, filled(typ, 4), sources, typ, coll.Max, 1)
			}
		}
	}
}

func TestReduceAllocatesNothing(t *testing.T) {
	for typ := range coll.Types {
		for _, size := range []int{8, 256, 264} {
			allocations := testing.AllocsPerRun(10, func() {
				var a, b [264]byte
				Reduce(a[:size], []Source{{Data: a[:]}, {Data: b[:], Scaled: true}}, typ, coll.Sum, 2)
			})
			if allocations != 0 {
				t.Errorf("%v, %d bytes: %v allocations", typ, size, allocations)
			}
		}
	}
}

func TestMisusePanicsWithTheCause(t *testing.T) {
	dst := make([]byte, 256)
	sources := []Source{{Data: dst}}
	for cause, call := range map[string]func(){
		"unknown type":           func() { Reduce(dst, sources, coll.Types, coll.Sum, 1) },
		"operator avg":           func() { Reduce(dst, sources, coll.Int8, coll.Avg, 1) },
		"not a whole number":     func() { Reduce(dst[1:], sources, coll.Int32, coll.Sum, 1) },
		"no source":              func() { Reduce(dst, nil, coll.Int8, coll.Sum, 1) },
		"source 1 has 255 bytes": func() { Reduce(dst, append(sources, Source{Data: dst[1:]}), coll.Int8, coll.Sum, 1) },
		"int8 has no reciprocal": func() { Reciprocal(coll.Int8, 2) },
	} {
		t.Run(cause, func(t *testing.T) {
			defer func() {
				if message := fmt.Sprint(recover()); !strings.Contains(message, cause) {
					t.Errorf("panicked with %q", message)
				}
			}()
			call()
		})
	}
}

// BenchmarkReduce reports bytes of dst per second.
func BenchmarkReduce(b *testing.B) {
	for typ := range coll.Types {
		for _, op := range []coll.Op{coll.Sum, coll.Max} {
			for _, c := range []struct{ size, sources int }{{8, 2}, {1 << 10, 2}, {64 << 10, 2}, {64 << 10, 8}} {
				b.Run(fmt.Sprintf("%v/%v/%dx%dB", typ, op, c.sources, c.size), func(b *testing.B) {
					dst, sources := make([]byte, c.size), make([]Source, c.sources)
					for i := range sources {
						sources[i].Data = bytes.Repeat(pack(typ, encode(typ, float64(i+1))), c.size/typ.Size())
					}
					b.SetBytes(int64(c.size))
					for b.Loop() {
						Reduce(dst, sources, typ, op, 1)
					}
				})
			}
		}
	}
}
