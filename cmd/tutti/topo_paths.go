package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/home"
	"tutti/core/config"
	"tutti/device/detect"
	"tutti/graph/search"
	"tutti/graph/topo"
)

// pathFlags say how a machine's GPUs may reach each other. Each overrides a setting of the library.
type pathFlags struct {
	graphFile          string
	p2pLevel, gdrLevel string
	noP2P, noNVB       bool
	// settings is loaded before the command runs.
	settings *config.Settings
}

func (f *pathFlags) addTo(command *cobra.Command) {
	set := command.Flags()
	set.StringVar(&f.graphFile, "graph", "", "take rings and trees from this `file` (default NCCL_GRAPH_FILE)")
	set.StringVar(&f.p2pLevel, "p2p-level", "", "use peer access up to this `level` (default NCCL_P2P_LEVEL)")
	set.StringVar(&f.gdrLevel, "gdr-level", "", "use GPUDirect up to this `level` (default NCCL_NET_GDR_LEVEL)")
	set.BoolVar(&f.noP2P, "no-p2p", false, "use no peer access (default NCCL_P2P_DISABLE)")
	set.BoolVar(&f.noNVB, "no-nvb", false, "route through no third GPU (default NCCL_NVB_DISABLE)")
	command.PreRunE = f.loadSettings
}

// loadSettings fills in the flags that were not given. It passes over what the library would.
func (f *pathFlags) loadSettings(command *cobra.Command, _ []string) (err error) {
	if f.settings, err = config.Load(home.Environment{}); err != nil {
		return err
	}
	for _, warning := range f.settings.Warnings {
		command.PrintErrln("Warning:", warning)
	}
	level := func(setting, value string) string {
		if _, err := topo.ParseLevel(value); err != nil {
			command.PrintErrf("Warning: %s is ignored: %v\n", setting, err)
			return ""
		}
		return value
	}
	for name, value := range map[string]any{
		"graph":     f.settings.Topology.GraphFile,
		"p2p-level": level("NCCL_P2P_LEVEL", f.settings.Topology.P2PLevel),
		"gdr-level": level("NCCL_NET_GDR_LEVEL", f.settings.Topology.GDRLevel),
		"no-p2p":    f.settings.DisableP2P,
		"no-nvb":    f.settings.DisableNVB,
	} {
		if flag := command.Flag(name); !flag.Changed {
			if err := flag.Value.Set(fmt.Sprint(value)); err != nil {
				return err
			}
		}
	}
	return nil
}

// machine returns the machine in the file that args names, or else this one, with a rank for each GPU.
func (f *pathFlags) machine(args []string) (*topo.Machine, []topo.Device, error) {
	if len(args) > 0 {
		m, err := topo.ReadFile(args[0])
		if err != nil {
			return nil, nil, err
		}
		return m, m.Devices(), nil
	}
	detector := detect.New(f.settings.Topology.Sysfs)
	ranks := detector.GPUs()
	m, err := detector.Describe(ranks, detect.Options{File: f.settings.Topology.File, Thorough: true})
	return m, ranks, err
}

// paths works out the routes among ranks, and their rings and trees.
func (f *pathFlags) paths(m *topo.Machine, ranks []topo.Device) (system *topo.System, graphs search.Graphs, err error) {
	options := topo.Options{NVBDisable: f.noNVB, PeerDenied: func(_, _ int) bool { return f.noP2P }}
	if options.P2PLevel, err = topo.ParseLevel(f.p2pLevel); err != nil {
		return nil, graphs, fmt.Errorf("--p2p-level: %w", err)
	}
	if options.GDRLevel, err = topo.ParseLevel(f.gdrLevel); err != nil {
		return nil, graphs, fmt.Errorf("--gdr-level: %w", err)
	}
	if system, err = topo.New(m, ranks, options); err != nil {
		return nil, graphs, err
	}
	graphs, err = f.graphs(system)
	return system, graphs, err
}

func (f *pathFlags) graphs(system *topo.System) (search.Graphs, error) {
	options := search.Options{MaxChannels: f.settings.MaxBlocks}
	if f.graphFile == "" {
		return search.Both(system, options), nil
	}
	file, err := os.Open(f.graphFile)
	if err != nil {
		return search.Graphs{}, err
	}
	defer file.Close()
	graphs, err := search.Read(file, system, options)
	if err != nil {
		return graphs, fmt.Errorf("%s: %w", f.graphFile, err)
	}
	return graphs, nil
}
