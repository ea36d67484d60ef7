package tests

// Machines that lack a fast path, or have one that is broken.

import (
	"fmt"
	"testing"
	"time"

	"tutti/client/nccl"
	"tutti/client/platform"
	"tutti/core/coll"
	"tutti/tests/sim"
)

func TestSimulatedDevicesAreToldApart(t *testing.T) {
	split := fleet("h100", 2)
	split.MIGInstances, split.MPS = 2, true
	const sharing = "shared GPU|turn-taking"
	runScenarios(t, map[string]scenario{
		"two MIG instances": {
			machine: split, devices: []int{0, 1}, unlogged: sharing, unloaded: "nvlink", loaded: ">cpu0",
			logged: []string{routes("0", "", "", "1"), routes("1", "", "", "0"), `rank 0 .*busId 0000:14:00.0`, `rank 1 .*busId 0000:14:00.0`},
		},
		"two ranks on an instance, beside another and a GPU": {
			machine: split, devices: []int{1, 1, 0, 2}, unloaded: "nvlink",
			logged: []string{routes("0", "1", "", "2 3"), routes("2", "", "", "0 1 3"), routes("3", "", "", "0 1 2")},
		},
		"each rank sees one GPU": {
			machine: fleet("cubemesh", 8), devices: []int{5, 0, 4}, unlogged: sharing, loaded: "nvlink", unloaded: "pcie",
			logged: []string{routes("0", "2", "1", ""), routes("1", "2", "0", ""), routes("2", "0 1", "", "")},
		},
	})
}

func TestSimulatedOldestDriver(t *testing.T) {
	log := setup{env: []string{"TUTTI_SIM_CUDA_VERSION=12000", "NCCL_DEBUG=INFO"}, layout: processes}.on(simulate(t, fleet("h100", 3))).draw(t, 800, []int{3}, func(g *generator) {
		equal("the driver's version", platform.DriverVersion(), 12000)
		g.maxBytes = 128 << 10
		g.rounds(12)
		g.newWindow(1 << 20).exercise(0)
	})
	wantNoLines(t, log, "NVLS has passed")
	wantNoLines(t, log, "WARN")
}

func dropping(name string, gpus int, pairs ...[2]int) sim.Options {
	options := fleet(name, gpus)
	options.DropWrites = pairs
	return options
}

func TestSimulatedDroppedWrites(t *testing.T) {
	const warning = "between rank [01] and rank [01] loses data.*ACS"
	bothFallBack := []string{routes("0", "", "", "1"), routes("1", "", "", "0")}
	runScenarios(t, map[string]scenario{
		"one way":          {machine: dropping("pcie", 2, [2]int{0, 1}), warning: warning, logged: bothFallBack, loaded: ">cpu0"},
		"the other way":    {machine: dropping("h100", 2, [2]int{1, 0}), warning: warning, logged: bothFallBack, unloaded: "nvlink"},
		"both ways":        {machine: dropping("h100", 2, [2]int{0, 1}, [2]int{1, 0}), warning: warning, logged: bothFallBack, unloaded: "nvlink"},
		"where ranks pull": {machine: dropping("a100", 2, [2]int{0, 1}), warning: warning, logged: bothFallBack, unloaded: "nvlink"},
		"two pairs of many": {
			machine: dropping("h100", 5, [2]int{0, 1}, [2]int{3, 2}), warning: "loses data", loaded: "nvlink",
			logged: []string{routes("0", "2 3 4", "", "1"), routes("1", "2 3 4", "", "0"), routes("2", "0 1 4", "", "3"), routes("4", "0 1 2 3", "", "")},
		},
		"on the way to a relay": {
			machine: dropping("cubemesh", 8, [2]int{0, 4}), warning: "loses data", loaded: "nvlink",
			logged: []string{routes("0", "1 2 3", "5 6 7", "4"), routes("4", "5 6 7", "1 2 3", "0")},
		},
	})
}

func TestSimulatedMissingFastPaths(t *testing.T) {
	broken, isolated := fleet("h100", 4), fleet("h100", 4)
	broken.BrokenMulticast, isolated.NoPeerAccess = true, true
	forced, byNVLS := []string{"NCCL_ALGO=NVLS"}, fmt.Sprint(scenarioBytes, " bytes: NVLS")
	runScenarios(t, map[string]scenario{
		"working multicast": {machine: fleet("h100", 4), env: forced, logged: []string{byNVLS}},
		"broken multicast": {
			machine: broken, env: forced, warning: "NVLS is off.*wrong", unlogged: byNVLS,
			logged: []string{routes("0", "1 2 3", "", "")}, loaded: "nvlink",
		},
		"no peer access": {machine: isolated, logged: []string{routes("0", "", "", "1 2 3")}, unlogged: "NVLS| LL128 ", unloaded: "nvlink"},
	})
}

// The ranks disagree. Rank 0 only waits for its stream, while rank 1 asks for the error. On a real
// GPU the trap would end the other tests too.
func TestSimulatedUnreadErrorTraps(t *testing.T) {
	const limit = 10 * time.Second
	setup{ranks: 2, layout: processes}.on(simulate(t, fleet("h100", 2))).run(t, func(r *rank) {
		c := r.connect()
		work, start := c.floats(coll.AllReduce, 1000+c.rank), time.Now()
		if c.rank == 0 {
			issue(work)
			equal("whether the stream has failed", c.gpu.Sync(c.stream) != nil, true)
			equal("whether the limit has passed", time.Since(start) >= limit, true)
			r.Barrier()
			r.comms = nil
			return
		}
		refused(work.failure(), nccl.InvalidUsage, "1000", "1001")
		overdue := time.After(limit + time.Second)
		r.Barrier()
		<-overdue
		equal("whether the stream is idle", must(c.gpu.Idle(c.stream)), false)
		c.abandon()
	})
}
