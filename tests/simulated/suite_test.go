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
	"slices"
	"testing"

	"tutti/tests/sim"
	"tutti/tests/suite"
)

var long = flag.Bool("long", false, "run the suite at full size, in one layout a machine")

var layouts = []string{"processes", "threads", "one-thread"}

// runSuite runs the jobs of one layout, and fails unless each pattern matches a test that passes.
func runSuite(t *testing.T, program suite.Program, options sim.Options, layout string, third int, mustPass []string, args ...string) {
	t.Parallel()
	skipped := suite.WithoutJobs
	if layout == layouts[0] && args == nil {
		skipped = ""
	}
	args = append(args, "-layout="+layout, fmt.Sprint("-test.short=", !*long), fmt.Sprint("-third=", third))
	env := append(sim.Start(t, options).Env(), "TUTTI_DEVICE=cuda")
	program.Run(t, env, skipped, args, append(mustPass, "TestRandomCalls/"+layout, "TestEveryTypeAndOperator")...)
}

func TestSuite(t *testing.T) {
	sim.NeedKernels(t)
	program, machines := suite.Build(t), sim.Fleet()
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
			t.Run(name+"/"+layout, func(t *testing.T) { runSuite(t, program, options, layout, 1+(i+j)%3, mustPass) })
		}
	}
	t.Run("h100/nodes", func(t *testing.T) { runSuite(t, program, machines["h100"], layouts[0], 1, nil, "-nodes=3,2,3") })
}
