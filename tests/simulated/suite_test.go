// Package simulated runs the black-box suite, unchanged, on the machines of the simulated drivers.
//
// By default a few machines run the main tests, in one layout each. With -all, every machine runs the whole suite with
// -short in three layouts, which share the forced settings. With -long, each runs it at full size in one layout:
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

var (
	all  = flag.Bool("all", false, "run the whole suite, on every machine and in every layout")
	long = flag.Bool("long", false, "run the suite at full size, in one layout a machine")
)

var layouts = []string{"processes", "threads", "one-thread"}

// runSuite runs the jobs of one layout, and fails unless each pattern matches a test that passes.
func runSuite(t *testing.T, program suite.Program, device string, options sim.Options, layout string, third int, mustPass []string, args ...string) {
	t.Parallel()
	skipped := suite.WithoutJobs
	if layout == layouts[0] && args == nil {
		skipped = ""
	}
	if !*all && !*long {
		args = append(args, "-test.run="+suite.Main)
	}
	args = append(args, "-layout="+layout, fmt.Sprint("-test.short=", !*long), fmt.Sprint("-third=", third))
	env := append(sim.Start(t, options).Env(), "TUTTI_DEVICE="+device)
	program.Run(t, env, skipped, args, append(mustPass, "TestRandomCalls/"+layout, "TestEveryTypeAndOperator")...)
}

// isChosen reports whether the machine with a number runs a layout.
func isChosen(machine, layout int) bool { return *all && !*long || layout == machine%len(layouts) }

func TestSuite(t *testing.T) {
	sim.NeedKernels(t)
	program, machines := suite.Build(t), sim.Fleet()
	machines["shared"] = sim.Options{Topology: machines["h100"].Topology, GPUs: 1, Multiprocessors: 20, MPS: true}
	for i, name := range []string{"h100", "a100", "pcie", "cubemesh", "h800", "shared"} {
		for j, layout := range layouts {
			if !isChosen(i, j) || i >= len(layouts) && !*all && !*long {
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
			t.Run(name+"/"+layout, func(t *testing.T) { runSuite(t, program, "cuda", options, layout, 1+(i+j)%3, mustPass) })
		}
	}
	t.Run("h100/nodes", func(t *testing.T) { runSuite(t, program, "cuda", machines["h100"], layouts[0], 1, nil, "-nodes=3,2,3") })
}

// On these machines the suite loads librccl.
func TestSuiteOnAMD(t *testing.T) {
	program, machines := suite.Build(t), sim.AMDFleet()
	for i, target := range slices.Sorted(maps.Keys(machines)) {
		for j, layout := range layouts {
			if isChosen(i, j) {
				t.Run(target+"/"+layout, func(t *testing.T) {
					sim.NeedAMDKernels(t, target)
					runSuite(t, program, "hip", machines[target], layout, 1+(i+j)%3, nil)
				})
			}
		}
	}
}
