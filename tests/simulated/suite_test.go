// Package simulated runs the black-box suite, unchanged, on the machines of the simulated driver.
//
// The three layouts of a machine share the forced settings among them. The suite runs with -short.
// With -long, each machine runs it at full size instead, in one layout, and each layout has two machines:
//
//	go test ./tests/simulated -long -timeout 2h
package simulated

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"tutti/tests/sim"
)

var long = flag.Bool("long", false, "run the suite at full size, in one layout a machine")

var layouts = []string{"processes", "threads", "one-thread"}

// These tests use no GPU, or need a real one. TestCountAbove32Bits would take hours.
const leftOut = "TestHeader|TestExports|TestLinks|TestBenchRe|TestHostMemory|TestPyTorch|TestCountAbove32Bits|TestSimulated"

// These start programs of their own, and are the same in every layout.
const withoutLayout = "TestBench|TestFork|TestPreload|TestDevShmIsFull"

func buildSuite(t *testing.T) string {
	sim.NeedKernels(t)
	suite := filepath.Join(t.TempDir(), "suite")
	if output, err := exec.Command("go", "test", "-c", "-o", suite, "tutti/tests").CombinedOutput(); err != nil {
		t.Fatalf("building the suite: %v\n%s", err, output)
	}
	return suite
}

// runSuite runs the jobs of one layout, and fails unless each pattern matches a test that passes.
func runSuite(t *testing.T, suite string, options sim.Options, layout string, third int, mustPass []string) {
	t.Parallel()
	skipped := leftOut
	if layout != layouts[0] {
		skipped += "|" + withoutLayout
	}
	args := []string{"-test.v", "-test.parallel=2", "-test.skip=" + skipped, "-layout=" + layout, "-stall=2m"}
	args = append(args, fmt.Sprint("-test.short=", !*long), fmt.Sprint("-third=", third))
	command := exec.CommandContext(t.Context(), suite, args...)
	command.Dir, command.SysProcAttr = "..", &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.Env = slices.Concat(os.Environ(), sim.Start(t, options).Env(), []string{"TUTTI_DEVICE=cuda"})
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, regexp.MustCompile(`(?m)^ *(=== (RUN|PAUSE|CONT)|--- (PASS|SKIP)).*\n`).ReplaceAll(output, nil))
	}
	for _, test := range append(mustPass, "TestRandomCalls/"+layout, "TestEveryTypeAndOperator") {
		if !regexp.MustCompile("--- PASS: " + test + " ").Match(output) {
			t.Errorf("%s did not run:\n%s", test, output)
		}
	}
}

func TestSuite(t *testing.T) {
	suite, machines := buildSuite(t), sim.Fleet()
	machines["shared"] = sim.Options{Topology: machines["h100"].Topology, GPUs: 1, Multiprocessors: 20, MPS: true}
	for i, name := range slices.Sorted(maps.Keys(machines)) {
		for j, layout := range layouts {
			if *long && j != (i+1)%len(layouts) {
				continue
			}
			// The suite skips a setting that the links do not allow, but here they are known.
			var mustPass []string
			if name != "pcie" {
				mustPass = append(mustPass, "TestRandomCallsUnderSettings/[^ ]*LL128")
			}
			if name == "h100" || name == "h800" {
				mustPass = append(mustPass, "TestRandomCallsUnderSettings/NCCL_ALGO=NVLS")
			}
			options := machines[name]
			options.Seed = uint32(i*len(layouts) + j)
			t.Run(name+"/"+layout, func(t *testing.T) { runSuite(t, suite, options, layout, 1+(i+j)%3, mustPass) })
		}
	}
}
