package tests

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"tutti/core/coll"
)

// isInRankOrder reports whether this process's settings promise reductions in one step and in the
// order of ranks, which are checked bit for bit. All others get inputs that are exact in any order.
func isInRankOrder() bool {
	switch algorithm := os.Getenv("NCCL_ALGO"); {
	case os.Getenv("TUTTI_INVARIANT") == "1", algorithm == "OneShot":
		return true
	case algorithm == "", algorithm == "TwoShot":
		return machine.GPUs <= 1
	}
	return false
}

// bitForBit returns the settings that it takes on this machine to have that promise.
func bitForBit() []string {
	if machine.GPUs > 1 {
		return []string{"TUTTI_INVARIANT=1"}
	}
	return nil
}

// staples makes the calls that every algorithm and protocol may serve, which random ones seldom are.
func (g *generator) staples() {
	types := []coll.Type{coll.Float32, coll.Bfloat16, coll.Float16}
	for kind := range coll.AllGather + 1 {
		for _, bytes := range []int{g.maxBytes / 256, g.maxBytes} {
			inputs, outputs := kind.Extent(g.size, true)
			datatype := types[g.calls%3]
			most := bytes / datatype.Size() / max(inputs, outputs)
			spec := g.plain(kind, datatype, most-g.shared.IntN(most/2))
			spec.Root = g.shared.IntN(g.size)
			g.play(false, []*task{g.prepare(g.place(spec))})
		}
	}
}

var settingsMatrix = []string{
	"NCCL_PROTO=LL", "NCCL_PROTO=LL128", "NCCL_PROTO=Simple",
	"NCCL_ALGO=OneShot", "NCCL_ALGO=TwoShot", "NCCL_ALGO=Ring", "NCCL_ALGO=Tree", "NCCL_ALGO=PAT", "NCCL_ALGO=NVLS",
	"NCCL_ALGO=Ring NCCL_PROTO=LL", "NCCL_ALGO=Ring NCCL_PROTO=LL128",
	"NCCL_ALGO=Tree NCCL_PROTO=LL128", "NCCL_ALGO=PAT NCCL_PROTO=LL128",
	"NCCL_ALGO=Tree NCCL_PROTO=Simple", "NCCL_ALGO=PAT NCCL_PROTO=Simple",
	"TUTTI_INVARIANT=1", "NCCL_MAX_CTAS=1", "NCCL_MAX_CTAS=3", "NCCL_P2P_DISABLE=1",
}

func TestRandomCallsUnderSettings(t *testing.T) {
	t.Parallel()
	sizes := []int{3, 2, 5}[:scaled(3, 1)]
	for i, setting := range settingsMatrix {
		t.Run(setting, func(t *testing.T) {
			if strings.Contains(setting, "LL128") {
				needGPU(t, "LL128")
			}
			if strings.Contains(setting, "NVLS") && machine.GPUs < 3 {
				t.Skip("needs three GPUs on an NVSwitch")
			}
			s := setup{ranks: slices.Max(sizes), env: append(strings.Fields(setting), "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING")}
			if setting == "NCCL_P2P_DISABLE=1" {
				s.layout = pairs // pinned memory is shared both within and between processes
			}
			wantForced(t, setting, s.run(t, func(r *rank) {
				r.eachSize(sizes, func(c *comm) {
					g := newGenerator(c, uint64(3+i))
					g.staples()
					g.rounds(scaled(50, 10))
					if c.size == 3 && !testing.Short() {
						g.sweep(reducingKinds...)
					}
				})
			}))
		})
	}
}

// wantForced fails unless the log shows a call by the algorithm and protocol that a setting names.
// It skips where they are the ones that need particular links.
func wantForced(t *testing.T, setting, log string) {
	values := map[string]string{}
	for _, assignment := range strings.Fields(setting) {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	algorithm, protocol := values["NCCL_ALGO"], values["NCCL_PROTO"]
	if !onGPU() {
		protocol = "Simple"
	}
	if machine.GPUs > 1 && (algorithm == "NVLS" && !strings.Contains(log, " NVLS ") || protocol == "LL128" && !strings.Contains(log, " LL128 ")) {
		t.Skipf("the results were right, but this machine's links do not allow %s", setting)
	}
	wantMatches(t, log, fmt.Sprintf(`bytes: %s %s on `, cmp.Or(algorithm, `\w+`), cmp.Or(protocol, `\w+`)))
}
