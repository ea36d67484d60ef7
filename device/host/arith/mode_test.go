package arith

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"

	"tutti/core/coll"
)

var foreignModes = map[string][]floatMode{
	// Flush to zero with denormals as zero; the three directed roundings; every exception trapping.
	"amd64": {0x9fc0, 0x3f80, 0x5f80, 0x7f80, 0},
	// Flush to zero; the three directed roundings.
	"arm64": {1 << 24, 1 << 22, 2 << 22, 3 << 22},
}

// underMode runs f in a mode, and checks that f leaves it in place.
func underMode(t *testing.T, mode floatMode, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setMode(mode)
	f()
	after := currentMode()
	setMode(ieeeMode)
	if after != mode {
		t.Fatalf("mode %#x became %#x", mode, after)
	}
}

func TestResultsIgnoreTheThreadsMode(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	for typ := range coll.Types {
		pool := randomData(rng, typ, 1<<14)
		for _, mode := range foreignModes[runtime.GOARCH] {
			for op := range coll.Min + 1 {
				for _, size := range []int{24, 4104} {
					sources, got := randomSources(rng, typ, pool, size), make([]byte, size)
					underMode(t, mode, func() { Reduce(got, sources, typ, op, 3) })
					if !bytes.Equal(got, scalarResult(size, sources, typ, op, 3)) {
						t.Errorf("%v %v of %d bytes differs in mode %#x", typ, op, size, mode)
					}
				}
			}
		}
	}
}

func TestScalesIgnoreTheThreadsMode(t *testing.T) {
	want := [...]Scale{0x3eaaaaab, 0x3fd5555555555555, 0x10000, 0x33800000, 0xfe}
	for _, mode := range foreignModes[runtime.GOARCH] {
		var got [len(want)]Scale
		underMode(t, mode, func() {
			got = [...]Scale{
				Reciprocal(coll.Bfloat16, 3), Reciprocal(coll.Float64, 3),
				ScaleOf(coll.Bfloat16, 1), ScaleOf(coll.Float16, 0xffff0001), ScaleOf(coll.Int8, 0x1fe),
			}
		})
		if got != want {
			t.Errorf("mode %#x: got %#x, want %#x", mode, got, want)
		}
	}
}
