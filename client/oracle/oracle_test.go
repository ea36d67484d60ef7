package oracle

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tutti/client/native"
	"tutti/client/platform"
	"tutti/core/coll"
)

func TestEncodeKnownValues(t *testing.T) {
	for _, c := range []struct {
		datatype coll.Type
		value    float64
		want     uint64
	}{
		{coll.Float16, 1, 0x3c00}, {coll.Float16, 65519, 0x7bff}, {coll.Float16, 65520, 0x7c00},
		{coll.Float16, 0x1p-24, 1}, {coll.Float16, 0x1p-25, 0}, {coll.Float16, math.Copysign(0, -1), 0x8000},
		{coll.Bfloat16, 257, 0x4380}, {coll.Bfloat16, 263, 0x4384}, {coll.Bfloat16, math.NaN(), 0x7fff},
		{coll.Float8E4M3, 448, 0x7e}, {coll.Float8E4M3, math.Inf(-1), 0xfe}, {coll.Float8E4M3, 0x1p-9, 1},
		{coll.Float8E5M2, 57344, 0x7b}, {coll.Float8E5M2, math.Inf(1), 0x7b}, {coll.Float8E5M2, -1.125, 0xbc},
	} {
		if got := Encode(c.datatype, c.value); got != c.want {
			t.Errorf("%v as %v is %#x, want %#x", c.value, c.datatype, got, c.want)
		}
	}
}

func TestWideFormatsMatchTheMachine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		bits := random.Uint64()
		if value := math.Float64frombits(bits); !math.IsNaN(value) {
			if Decode(coll.Float64, bits) != value || Encode(coll.Float64, value) != bits {
				t.Fatalf("float64 %#x does not survive", bits)
			}
		}
		value := math.Ldexp(random.NormFloat64(), random.IntN(300)-160)
		want := uint64(math.Float32bits(float32(value)))
		if got := Encode(coll.Float32, value); got != want || Decode(coll.Float32, want) != float64(float32(value)) {
			t.Fatalf("%v as float32 is %#x, want %#x", value, got, want)
		}
	}
}

func TestReduceKnownResults(t *testing.T) {
	for _, c := range []struct {
		datatype coll.Type
		op       coll.Op
		values   []uint64
		want     uint64
	}{
		{coll.Int8, coll.Avg, []uint64{100, 100, 1}, 0xee}, // 201 wraps to -55, and -55/3 is -18
		{coll.Uint8, coll.Avg, []uint64{100, 100, 1}, 67},
		{coll.Int8, coll.Min, []uint64{1, 0x80}, 0x80},
		{coll.Float16, coll.Min, []uint64{0x7e00, 0, 0x8000}, 0x8000},
		{coll.Float16, coll.Max, []uint64{0x8000, 0, 0x7e00}, 0},
		{coll.Float16, coll.Sum, []uint64{0x7c00, 0xfc00}, 0x7fff},
		{coll.Float16, coll.Sum, []uint64{0xfe01}, 0xfe01},
		{coll.Bfloat16, coll.Sum, []uint64{0x4380, 0x3f80, 0x3f80}, 0x4381},
	} {
		got := Reduce(c.datatype, c.op, c.values, nil) & (1<<(8*c.datatype.Size()) - 1)
		if got != c.want {
			t.Errorf("%v of %v %#x is %#x, want %#x", c.op, c.datatype, c.values, got, c.want)
		}
	}
}

// ring reduces one element in a random order, and rounds at each hop.
func ring(c Call, index int, random *rand.Rand) uint64 {
	hop := c.Op
	if hop >= coll.Avg {
		hop = coll.Sum
	}
	var result uint64
	for step, rank := range random.Perm(c.Ranks) {
		value := c.element(rank, index)
		switch c.Op {
		case coll.Avg:
			value = Encode(c.Type, Decode(c.Type, value)*Decode(c.Type, Encode(c.Type, 1/float64(c.Ranks))))
		case coll.PreMulSum:
			value = Encode(c.Type, Decode(c.Type, value)*Decode(c.Type, c.Scalar(rank)))
		}
		if step > 0 {
			value = Reduce(c.Type, hop, []uint64{result, value}, nil)
		}
		result = value
	}
	return result
}

func TestAnyOrderInputsHaveOneResult(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for datatype := coll.Float16; datatype < coll.Types; datatype++ {
		for op := range coll.Ops {
			for _, ranks := range []int{2, 3, 5, 8, 9, 32} {
				c := Call{Kind: coll.AllReduce, Type: datatype, Op: op, Count: 64, Ranks: ranks, AnyOrder: true}
				results := make([]uint64, c.Count)
				for index := range results {
					results[index] = ring(c, index, random)
				}
				if !slices.Equal(Repeat(datatype, c.Count, results...).Pattern, c.Output(0)[0].Pattern) {
					t.Errorf("%v depends on the order", c)
				}
			}
		}
	}
}

func TestStagerFindsOneWrongByte(t *testing.T) {
	stripes := []Stripe{Poison(5), Call{Kind: coll.Send, Type: coll.Int32, Count: stagingSize}.Input(0)}
	size := stripes[0].Size + stripes[1].Size
	memory, allocErr := platform.Host{}.AllocPinned(size)
	stager, err := NewStager(platform.Host{}, 0)
	if err := errors.Join(allocErr, err); err != nil {
		t.Fatal(err)
	}
	address := native.Address(&memory[0])
	if err := errors.Join(stager.Write(address, stripes...), stager.Compare(address, stripes...)); err != nil {
		t.Fatal(err)
	}
	for _, offset := range []int{0, 5, stagingSize, size - 1} {
		memory[offset]++
		err := stager.Compare(address, stripes...)
		if mismatch, ok := errors.AsType[*Mismatch](err); !ok || offset < mismatch.Offset || offset >= mismatch.Offset+8 {
			t.Errorf("a wrong byte at %d gives: %v", offset, err)
		}
		memory[offset]--
	}
}
