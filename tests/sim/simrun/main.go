// Simrun runs a command on a simulated machine.
//
//	go run ./tests/sim/simrun -topology tests/machines/h100-nvswitch.xml -traffic COMMAND...
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"

	"tutti/tests/sim"
)

func main() {
	var options sim.Options
	flag.StringVar(&options.Topology, "topology", "", "the machine's topology `file`")
	flag.IntVar(&options.GPUs, "gpus", 0, "keep only so many GPUs")
	flag.IntVar(&options.Capability, "sm", 0, "compute capability where the file gives none (default 80)")
	flag.IntVar(&options.SwitchLinks, "switch-links", 0, "NVLinks to an NVSwitch where the file gives none")
	flag.IntVar(&options.Multiprocessors, "multiprocessors", 0, "multiprocessors of each GPU (default 8)")
	flag.IntVar(&options.MIGInstances, "mig", 0, "split GPU 0 into so many MIG instances")
	flag.BoolVar(&options.MPS, "mps", false, "processes on a GPU share its multiprocessors")
	flag.BoolVar(&options.NoPeerAccess, "no-peer-access", false, "no GPU can reach another")
	flag.BoolVar(&options.BrokenMulticast, "broken-multicast", false, "multicast reaches only the GPU that asks")
	flag.Func("drop", "lose the writes of one GPU to another, given as `FROM,TO`", func(text string) error {
		var pair [2]int
		_, err := fmt.Sscanf(text, "%d,%d", &pair[0], &pair[1])
		options.DropWrites = append(options.DropWrites, pair)
		return err
	})
	seed := flag.Uint("seed", 0, "seed for the order of warps and of delayed stores")
	showsTraffic := flag.Bool("traffic", false, "print the bytes on each link afterwards")
	flag.Parse()
	options.Seed = uint32(*seed)
	if options.Topology == "" || flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: simrun -topology FILE [flags] COMMAND...")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := run(options, flag.Args(), *showsTraffic); err != nil {
		fmt.Fprintln(os.Stderr, "simrun:", err)
		os.Exit(1)
	}
}

func run(options sim.Options, arguments []string, showsTraffic bool) error {
	libraries, err := sim.LibrariesFor(options)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "simrun")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	machine, err := sim.New(dir, libraries, options)
	if err != nil {
		return err
	}
	command := exec.Command(arguments[0], arguments[1:]...)
	command.Env = append(os.Environ(), machine.Env()...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	err = command.Run()
	if violations := machine.Violations(); violations != "" {
		return errors.Join(err, errors.New(violations))
	}
	if err != nil || !showsTraffic {
		return err
	}
	traffic, err := machine.Traffic()
	for _, link := range slices.Sorted(maps.Keys(traffic)) {
		fmt.Printf("%-36s %+v\n", link, traffic[link])
	}
	return err
}
