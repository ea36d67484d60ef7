package sim

import (
	"math"
	"testing"

	"tutti/tests/sim/cu"
)

// format is a small float. Its codes up to largest are finite, and overflow gives `beyond`.
type format struct {
	exponentBits, fractionBits int
	largest, beyond            uint32
}

var (
	half    = format{5, 10, 0x7bff, 0x7c00}
	e4m3    = format{4, 3, 0x7e, 0x7e}
	formats = []format{half, {8, 7, 0x7f7f, 0x7f80}, e4m3, {5, 2, 0x7b, 0x7b}}
)

func (f format) sign() uint32 { return 1 << (f.exponentBits + f.fractionBits) }

func (f format) value(code uint32) float64 {
	exponent, fraction := int(code>>f.fractionBits), code%(1<<f.fractionBits)
	if exponent > 0 {
		fraction += 1 << f.fractionBits
	}
	return math.Ldexp(float64(fraction), max(exponent, 1)-(1<<(f.exponentBits-1)-1)-f.fractionBits)
}

// cases gives each code, each tie and the floats next to it, with the codes that they round to.
func (f format) cases() (inputs []float32, codes []uint32) {
	infinity := float32(math.Inf(1))
	inputs, codes = []float32{infinity, -infinity, float32(math.NaN())}, []uint32{f.beyond, f.sign() | f.beyond, f.sign() - 1}
	for code := range f.largest + 1 {
		tie, next := float32((f.value(code)+f.value(code+1))/2), min(code+1, f.beyond)
		inputs = append(inputs, -float32(f.value(code)), math.Nextafter32(tie, 0), tie, math.Nextafter32(tie, infinity))
		codes = append(codes, f.sign()|code, code, choose(code%2 == 1, next, code), next)
	}
	return inputs, codes
}

func TestNarrowingRoundsToNearestEven(t *testing.T) {
	passes(t, twoOnNVLink, func(g gpus) {
		a := arguments{data: g.zeroed(0), result: g.zeroed(0)}
		for i, f := range formats {
			inputs, codes := f.cases()
			a.mode = uint32(len(inputs))
			g.Do("cuMemcpyHtoD", a.data, &inputs[0], 4*len(inputs))
			g.run("narrow", a)
			results := g.Read(a.result, 4*len(inputs))
			for j, code := range codes {
				if results[4*j+i] != code {
					t.Fatalf("%g in %+v is %#x, want %#x", inputs[j], f, results[4*j+i], code)
				}
			}
		}
	})
}

func TestWideningIsExact(t *testing.T) {
	passes(t, twoOnNVLink, func(g gpus) {
		result := g.zeroed(0)
		g.run("widen", arguments{result: result})
		results := g.Read(result, 2<<16)
		for i, f := range []format{half, e4m3} {
			widened := func(code uint32) float64 { return float64(math.Float32frombits(results[2*int(code)+i])) }
			for code := range f.largest + 1 {
				if widened(code) != f.value(code) || widened(f.sign()|code) != -f.value(code) {
					t.Fatalf("%#x in %+v is %g, want %g", code, f, widened(code), f.value(code))
				}
			}
			cu.Equal(t, "whether the last code is NaN", math.IsNaN(widened(f.sign()-1)), true)
		}
		cu.Equal(t, "the half infinity", results[2*half.beyond], math.Float32bits(float32(math.Inf(1))))
	})
}
