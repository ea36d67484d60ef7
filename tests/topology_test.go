package tests

// The settings that describe a machine or limit its use.

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"tutti/core/coll"
	"tutti/graph/topo/topotest"
	"tutti/tests/sim"
)

// Each setting is tried on all ranks, and then on one alone, whom the others must follow.
func TestSimulatedSettingsTakeEffect(t *testing.T) {
	const moreThanTwoLanes = ` ([3-9]|\d\d+) lanes`
	scenarios := map[string]scenario{
		"none on PCIe":     {machine: fleet("pcie", 3), logged: []string{routes("0", "1", "", "2")}},
		"none on a mesh":   {machine: fleet("cubemesh", 6), logged: []string{routes("0", "1 2 3 4", "5", "")}, unloaded: "pcie"},
		"none on a switch": {machine: fleet("h100", 3), logged: []string{"NVLS has passed", moreThanTwoLanes}, unloaded: "pcie"},
		"a wider level": {
			machine: fleet("pcie", 3), env: []string{"NCCL_P2P_LEVEL=PHB"}, logged: []string{routes("0", "1 2", "", "")},
		},
		"a wider level on one rank": {
			machine: fleet("pcie", 3), envOf: map[int]string{0: "NCCL_P2P_LEVEL=PHB"}, logged: []string{routes("0", "1", "", "2")},
		},
		"no host memory, and no need": {machine: fleet("h100", 3), env: []string{"NCCL_SHM_DISABLE=1"}, loaded: "nvlink", unloaded: "pcie"},
		"two limits": {
			machine: fleet("h100", 3), envOf: map[int]string{0: "NCCL_MAX_CTAS=5", 2: "NCCL_MAX_NCHANNELS=2"},
			logged: []string{`^rank 0 .* on 2 lanes`}, unlogged: moreThanTwoLanes,
		},
		"algorithms that overlap": {
			machine: fleet("h100", 3), envOf: map[int]string{0: "NCCL_ALGO=Ring,Tree", 1: "NCCL_ALGO=^Ring"},
			logged: []string{`^rank 2 .*AllReduce.*: Tree`}, unlogged: `AllReduce.*bytes: [^T]`,
		},
		"algorithms that do not": {
			machine: fleet("h100", 3), envOf: map[int]string{0: "NCCL_ALGO=Ring", 2: "NCCL_ALGO=Tree"}, refusal: []string{"NCCL_ALGO", "rank 2"},
		},
		"protocols that do not": {
			machine: fleet("h100", 3), envOf: map[int]string{0: "NCCL_PROTO=LL", 1: "NCCL_PROTO=^LL"}, refusal: []string{"NCCL_PROTO", "rank 1"},
		},
	}
	for setting, s := range map[string]scenario{
		"NCCL_P2P_LEVEL=LOC":   {machine: fleet("h100", 3), logged: []string{routes("0", "", "", "1 2")}, loaded: "pcie", unloaded: "nvlink"},
		"NCCL_P2P_LEVEL=NVL":   {machine: fleet("pcie", 2), logged: []string{routes("0", "", "", "1")}, loaded: ">cpu0"},
		"NCCL_P2P_DISABLE=1":   {machine: fleet("h100", 3), logged: []string{routes("0", "", "", "1 2")}, loaded: "pcie", unloaded: "nvlink"},
		"NCCL_NVB_DISABLE=1":   {machine: fleet("cubemesh", 6), logged: []string{routes("0", "1 2 3 4", "", "5")}, loaded: "pcie"},
		"NCCL_SHM_DISABLE=1":   {machine: fleet("pcie", 3), logged: []string{"3 nodes on 1 rails via NET/Socket"}},
		"NCCL_NVLS_ENABLE=0":   {machine: fleet("h100", 3), env: []string{"NCCL_ALGO=NVLS"}, unlogged: "NVLS", loaded: "nvlink"},
		"NCCL_MAX_CTAS=2":      {machine: fleet("h100", 3), logged: []string{`^rank 0 .* on 2 lanes`}, unlogged: moreThanTwoLanes},
		"NCCL_MAX_NCHANNELS=2": {machine: fleet("h100", 3), logged: []string{`^rank 0 .* on 2 lanes`}, unlogged: moreThanTwoLanes},
	} {
		onAll, onOne := s, s
		onAll.env, onOne.envOf = append(s.env, setting), map[int]string{1: setting}
		scenarios[setting], scenarios[setting+" on one rank"] = onAll, onOne
	}
	runScenarios(t, scenarios)
}

// oneRing is a graph file for the first four GPUs of the cube mesh.
const oneRing = `<graphs version="1">
  <graph id="0" pattern="4" crossnic="0" nchannels="1" speedintra="20" speedinter="20" typeintra="NVL" typeinter="PIX" samechannels="1">
    <channel><gpu dev="0"/><gpu dev="2"/><gpu dev="1"/><gpu dev="3"/></channel>
  </graph>
</graphs>`

// regrouped puts the PCIe machine's GPUs 0 and 2 under one switch.
const regrouped = `<system version="1"><cpu numaid="0">
  <pci busid="ffff:ff:01.0"><pci busid="0000:12:00.0"/><pci busid="0000:42:00.0"/></pci>
  <pci busid="0000:13:00.0"/>
</cpu></system>`

func TestSimulatedFilesAreRead(t *testing.T) {
	topology := func(name, text string) []string { return []string{"NCCL_TOPO_FILE=" + saved(t, name, text)} }
	graph := func(name, text string) []string { return []string{"NCCL_GRAPH_FILE=" + saved(t, name, text)} }
	runScenarios(t, map[string]scenario{
		"a topology": {machine: fleet("pcie", 3), env: topology("good.xml", regrouped), logged: []string{routes("0", "2", "", "1")}},
		"a truncated topology": {
			machine: fleet("pcie", 3), env: topology("cut.xml", strings.TrimSuffix(regrouped, "</system>")),
			refusal: []string{"NCCL_TOPO_FILE", `cut\.xml`, "line 4", "unexpected EOF"},
		},
		"a topology with a bad bus id": {
			machine: fleet("pcie", 3), env: topology("bad.xml", strings.Replace(regrouped, "0000:13:00.0", "slot3", 1)),
			refusal: []string{"NCCL_TOPO_FILE", "line 3", "slot3"},
		},
		"an absent topology": {
			machine: fleet("pcie", 3), env: []string{"NCCL_TOPO_FILE=" + filepath.Join(t.TempDir(), "absent.xml")},
			warning: "NCCL_TOPO_FILE is ignored.*absent.xml", logged: []string{routes("0", "1", "", "2")},
		},
		"a graph": {
			machine: fleet("cubemesh", 4), env: append(graph("good.xml", oneRing), "NCCL_ALGO=Ring"),
			logged: []string{`pattern 4 channel 0: ranks \[0 2 1 3\]`, "bytes: Ring"}, unlogged: "pattern 4 channel 1",
		},
		"a graph that repeats a GPU": {
			machine: fleet("cubemesh", 4), env: graph("bad.xml", strings.Replace(oneRing, `dev="3"`, `dev="2"`, 1)),
			refusal: []string{"NCCL_GRAPH_FILE", `bad\.xml`, "line 3"},
		},
	})
}

// fillsIn runs on the machine of a PCI skeleton, with A100s on an NVSwitch for its GPUs.
func fillsIn(t *testing.T, skeleton string) {
	topology, graph := filepath.Join(t.TempDir(), "topology.xml"), filepath.Join(t.TempDir(), "graph.xml")
	scenario{
		machine: sim.Options{Topology: skeleton, GPUs: 8, Capability: 80, SwitchLinks: 12},
		env:     []string{"NCCL_TOPO_FILE=" + skeleton, "NCCL_TOPO_DUMP_FILE=" + topology, "NCCL_GRAPH_DUMP_FILE=" + graph},
		logged:  []string{routes("0", "1 2 3 4 5 6 7", "", "")}, loaded: "nvlink", unloaded: "pcie",
	}.run(t)
	dump, given := topotest.Load(t, topology), topotest.Load(t, skeleton)
	if count := len(dump.Devices()); count != 8 {
		t.Fatalf("the dump has %d GPUs", count)
	}
	for rank, device := range dump.Devices() {
		gpu := dump.Find(device.BusID).GPU
		if given.Find(device.BusID) == nil || gpu.SM != 80 || len(gpu.Links) != 1 || gpu.Links[0].Count != 12 {
			t.Errorf("rank %d is dumped as %v, %+v", rank, device.BusID, gpu)
		}
	}
	// The dumps are what the job worked from, so the command can read them back.
	shown := runProgram(t, nil, filepath.Join(build, "bin", "tutti"), "topo", topology, "--graph", graph)
	wantMatches(t, shown, `^GPU 0 +- +(NVL 240 *){7}$`, `^Rings: \d+ x .* over NVL`)
	wantMatches(t, string(must(os.ReadFile(graph))), `<graph id="0" pattern="4" .*typeintra="NVL"`, `<graph id="1" `)
}

func TestSimulatedSkeletonIsFilledIn(t *testing.T) {
	t.Parallel()
	t.Run("own", func(t *testing.T) { fillsIn(t, "testdata/skeleton.xml") })
	for _, name := range []string{"aws-g5.48xl", "aws-p4d-24xl", "azure-ndv2", "azure-ndv4", "oci-flattened-b4"} {
		t.Run(name, func(t *testing.T) { fillsIn(t, topotest.Public(t, name)) })
	}
}

func affinity() (set unix.CPUSet) {
	check(unix.SchedGetaffinity(0, &set))
	return set
}

// The GPUs' node has only one of the caller's processors. Rank 1 is pinned to another, and has the library ignore that.
func TestSimulatedInitKeepsTheCallersAffinity(t *testing.T) {
	var allowed []int
	for cpu, set := 0, affinity(); cpu < 32; cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	if len(allowed) < 2 {
		t.Skip("needs two of the first 32 processors")
	}
	file := saved(t, "near.xml", strings.Replace(regrouped, `numaid="0"`, fmt.Sprintf(`numaid="0" affinity="%08x"`, 1<<allowed[0]), 1))
	env := []string{"NCCL_TOPO_FILE=" + file, "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=GRAPH"}
	log := setup{ranks: 2, layout: processes, env: env}.on(simulate(t, fleet("pcie", 2))).run(t, func(r *rank) {
		if r.Index == 1 {
			var far unix.CPUSet
			far.Set(allowed[1])
			check(unix.SchedSetaffinity(0, &far))
			check(os.Setenv("NCCL_IGNORE_CPU_AFFINITY", "1"))
		}
		before := affinity()
		c := r.connect()
		equal("the affinity after init", affinity(), before)
		c.exercise()
		c.destroy()
		equal("the affinity at the end", affinity(), before)
	})
	wantMatches(t, log, "rank 0 allocates on 1 processors", "rank 1 allocates on 1 processors")
}

// The command detects the machine, and must choose as the library does.
func TestSimulatedPlanAgreesWithTheLibrary(t *testing.T) {
	options := fleet("cubemesh", 6)
	options.Multiprocessors = multiprocessors
	ranks := setup{ranks: 6, env: []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING", "NCCL_NVB_DISABLE=1"}}.on(simulate(t, options))
	sizes := []int{1 << 10, 2 << 20}
	log := ranks.run(t, func(r *rank) {
		c := r.connect()
		for _, bytes := range sizes {
			perform(c.floats(coll.AllReduce, bytes/4))
		}
	})
	for _, bytes := range sizes {
		plan := runProgram(t, ranks.env, filepath.Join(build, "bin", "tutti"), "plan", fmt.Sprint("--size=", bytes), fmt.Sprint("--multiprocessors=", multiprocessors))
		row := regexp.MustCompile(`(?m)^\* +(\w+) +(\w+)\D+(\d+) +(\d+) x \S+ +(\S+) us`).FindStringSubmatch(plan)
		if row == nil {
			t.Fatalf("no choice in:\n%s", plan)
		}
		wantMatches(t, log, fmt.Sprintf(`of %d bytes: %s %s on %s lanes, %s ticks .* predicted %s us`, bytes, row[1], row[2], row[3], row[4], row[5]))
	}
}
