package tests

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"tutti/client/job"
	"tutti/client/nccl"
	"tutti/core/coll"
	"tutti/tests/sim"
)

// simulate starts a machine for a test. In the test's ranks it returns the machine that they run on.
func simulate(t *testing.T, options sim.Options) *sim.Machine {
	if job.InRank() {
		return must(sim.Current(options))
	}
	if testing.Short() || onGPU() {
		t.Skip("simulated machines are started without -short, and beside a GPU only with TUTTI_DEVICE=host")
	}
	sim.NeedKernels(t)
	return sim.Start(t, options)
}

// on returns the setup for a job on a simulated machine.
func (s setup) on(m *sim.Machine) setup {
	s.env, s.slow = slices.Concat(m.Env(), []string{"TUTTI_DEVICE=cuda"}, s.env), true
	return s
}

// fleet returns one of sim.Fleet with only its first GPUs.
func fleet(name string, gpus int) sim.Options {
	options := sim.Fleet()[name]
	options.GPUs = gpus
	return options
}

func saved(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// scenario is a job of a few checked calls, with one process a rank, and what it must show.
type scenario struct {
	machine sim.Options
	env     []string
	// envOf holds settings that only one rank has.
	envOf map[int]string
	// devices gives the one GPU or MIG instance that each rank sees. By default there is a rank on each.
	devices []int

	// refusal, if set, makes init fail on all ranks, and holds what their messages must name.
	refusal []string
	// The rest are regular expressions: for lines that are in the log, and one that is not; for the
	// only warning; and for links that must carry data, and that must not.
	logged           []string
	unlogged         string
	warning          string
	loaded, unloaded string
}

func runScenarios(t *testing.T, scenarios map[string]scenario) {
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, s.run)
	}
}

func (s scenario) run(t *testing.T) {
	m := simulate(t, s.machine)
	ranks := setup{
		ranks: cmp.Or(len(s.devices), len(m.UUIDs())), layout: processes,
		env: append([]string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,GRAPH,TUNING"}, s.env...),
	}
	for _, device := range s.devices {
		// A rank that sees one GPU expects the arithmetic of one GPU.
		ranks.visible, ranks.env = append(ranks.visible, m.UUIDs()[device]), append(ranks.env, "TUTTI_INVARIANT=1")
	}
	log := ranks.on(m).run(t, func(r *rank) { s.play(r, m) })
	if s.refusal != nil {
		return
	}
	wantMatches(t, log, s.logged...)
	if s.unlogged != "" && regexp.MustCompile(s.unlogged).MatchString(log) {
		t.Errorf("%q matches in:\n%s", s.unlogged, log)
	}
	warnings := regexp.MustCompile(`NCCL WARN.*`).FindAllString(log, -1)
	if want := min(len(s.warning), 1); len(warnings) != want {
		t.Errorf("want %d warnings, got %q", want, warnings)
	} else if want == 1 {
		wantMatches(t, warnings[0], s.warning)
	}
	traffic := must(m.Traffic())
	if s.loaded != "" && carried(traffic, s.loaded) < scenarioBytes/16 {
		t.Errorf("the links %q carried too little: %v", s.loaded, traffic)
	}
	if s.unloaded != "" && carried(traffic, s.unloaded) > 0 {
		t.Errorf("the links %q were used: %v", s.unloaded, traffic)
	}
}

const scenarioBytes = 128 << 10

func (s scenario) play(r *rank, m *sim.Machine) {
	if setting, hasOwn := s.envOf[r.Index]; hasOwn {
		r.setenv(setting)
	} else {
		r.setenv()
	}
	if s.refusal != nil {
		_, err := r.lib.InitRank(r.Size, r.sharedID(), r.Index, 0)
		refused(err, nccl.InvalidUsage, s.refusal...)
		return
	}
	c := r.connect()
	r.resetTraffic(m)
	c.exercise()
	perform(c.floats(coll.AllReduce, scenarioBytes/4), c.floats(coll.AlltoAll, scenarioBytes/4/c.size))
}

func (r *rank) resetTraffic(m *sim.Machine) {
	if r.Barrier(); r.Index == 0 {
		check(m.ResetTraffic())
	}
	r.Barrier()
}

// carried sums the data that kernels have moved over the links whose names match.
func carried(traffic map[string]sim.Bytes, links string) (sum uint64) {
	for name, bytes := range traffic {
		if regexp.MustCompile(links).MatchString(name) {
			sum += bytes.Stored + bytes.Loaded
		}
	}
	return sum
}

// routes matches a rank's log of the peers that it reaches directly, through a third GPU, and through host memory.
func routes(rank, direct, relayed, staged string) string {
	return `^rank ` + rank + ` \|.*ranks \[` + direct + `\] via P2P, \[` + relayed + `\] via P2P/indirect, \[` + staged + `\] via SHM`
}
