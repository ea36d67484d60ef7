package tests

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"tutti/core/coll"
)

// isInRankOrder reports whether this process's settings promise reductions in one step and in the
// order of ranks, which are checked bit for bit. All others get inputs that are exact in any order.
func isInRankOrder() bool {
	switch algorithm := os.Getenv("NCCL_ALGO"); {
	case os.Getenv("TUTTI_INVARIANT") == "1":
		return true
	case nodes != nil:
		return false
	case algorithm == "OneShot":
		return true
	case algorithm == "", algorithm == "TwoShot":
		return machine.GPUs <= 1
	}
	return false
}

// bitForBit returns the settings that it takes on this machine to have that promise.
func bitForBit() []string {
	if machine.GPUs > 1 || nodes != nil {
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
	"TUTTI_INVARIANT=1", "NCCL_MAX_CTAS=1", "NCCL_MAX_CTAS=3", "NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1",
	"NCCL_ALGO=Halving", "NCCL_ALGO=NVLSTree",
}

var third = flag.Int("third", 0, "try only the first, second or third of every three settings, and NVLS")

func TestRandomCallsUnderSettings(t *testing.T) {
	t.Parallel()
	sizes := []int{several(), 2, 5}[:scaled(3, 1)]
	for i, setting := range settingsMatrix {
		if *third != 0 && *third != 1+i%3 && !strings.Contains(setting, "NVLS") {
			continue
		}
		t.Run(setting, func(t *testing.T) {
			if strings.Contains(setting, "LL128") {
				needGPU(t, "LL128")
			}
			if nodes == nil && (setting == "NCCL_ALGO=Halving" || setting == "NCCL_ALGO=NVLSTree") || nodes != nil && setting == "NCCL_ALGO=NVLS" {
				t.Skip("depends on the number of nodes")
			}
			if strings.Contains(setting, "NVLS") && machine.GPUs < 3 {
				t.Skip("needs three GPUs on an NVSwitch")
			}
			s := setup{env: append(strings.Fields(setting), "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING")}
			if setting == "NCCL_SHM_DISABLE=1" { // which leaves the network, and its algorithms
				s.env = append(s.env, "NCCL_P2P_DISABLE=1", "TUTTI_INVARIANT=1")
			}
			if setting == "NCCL_P2P_DISABLE=1" {
				s.layout = pairs // pinned memory is shared both within and between processes
			}
			wantForced(t, setting, s.draw(t, uint64(3+i), sizes, func(g *generator) {
				g.staples()
				g.rounds(scaled(50, 10))
				if g.size == sizes[0] && !testing.Short() {
					g.sweep(reducingKinds...)
				}
			}))
		})
	}
}

// wantForced fails unless the log shows a call by the algorithm and protocol that a setting names.
// It skips where they are the ones that need particular links.
func wantForced(t *testing.T, setting, log string) {
	values := map[string]string{}
	for assignment := range strings.FieldsSeq(setting) {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	algorithm, protocol := values["NCCL_ALGO"], values["NCCL_PROTO"]
	if !onGPU() {
		protocol = "Simple"
	}
	kind := `\w+`
	if algorithm == "NVLS" {
		kind = "ReduceScatter" // init tests multicast by an all-reduce
	}
	choice := fmt.Sprintf(`%s of \d+ bytes: %s( \(.*\))? %s on `, kind, cmp.Or(algorithm, `\w+`), cmp.Or(protocol, `\w+`))
	if machine.GPUs > 1 && (strings.HasPrefix(algorithm, "NVLS") || protocol == "LL128") && !regexp.MustCompile(choice).MatchString(log) {
		t.Skipf("the results were right, but this machine's links do not allow %s", setting)
	}
	wantMatches(t, log, choice)
}

// With one block, a call of a few MiB goes round its slots, and runs the pipelined form of its plan.
func TestCallsOfManyTicks(t *testing.T) {
	const bytes = 4<<20 + 20
	env := []string{"NCCL_MAX_CTAS=1", "NCCL_BUFFSIZE=1048576", "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING"}
	log := setup{ranks: 3, env: env, oneNode: true}.run(t, func(r *rank) {
		for algorithm := range strings.FieldsSeq("OneShot TwoShot Ring Tree PAT NVLS") {
			for _, protocol := range []string{"Simple", "LL128"}[:scaled(2, 1)] {
				r.setenv("NCCL_ALGO="+algorithm, "NCCL_PROTO="+protocol)
				c := r.connect()
				for _, kind := range []coll.Kind{coll.AllReduce, coll.ReduceScatter, coll.AllGather, coll.Reduce, coll.Broadcast}[:scaled(5, 3)] {
					inputs, outputs := kind.Extent(c.size, true)
					perform(c.floats(kind, bytes/4/max(inputs, outputs)))
					c.recycle()
				}
				c.destroy()
			}
		}
	})
	if few := regexp.MustCompile(`.* \d{6,} bytes: .* [1-4] ticks.*`).FindString(log); few != "" || !strings.Contains(log, " ticks") {
		t.Errorf("not every call took five ticks or more: %s", few)
	}
}
