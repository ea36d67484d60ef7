package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/draw"
	"tutti/device/detect"
	"tutti/graph/search"
	"tutti/graph/topo"
)

type topoFlags struct {
	svg, graphFile     string
	p2pLevel, gdrLevel string
	noNVB, xml         bool
}

func topoCommand() *cobra.Command {
	var flags topoFlags
	command := &cobra.Command{
		Use:   "topo [FILE]",
		Short: "Show this machine, or a topology file, with its paths, rings and trees",
		Long: "Show a machine as a tree, with the paths between its GPUs, their NICs, and the rings and trees found.\n" +
			"FILE is in NCCL's topology XML and is shown as it stands. Without it this machine is\n" +
			"detected, starting from NCCL_TOPO_FILE if that is set.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return flags.run(command.OutOrStdout(), args) },
	}
	set := command.Flags()
	set.StringVar(&flags.svg, "svg", "", "also draw the machine in this SVG `file`")
	set.BoolVar(&flags.xml, "xml", false, "print the machine as topology XML instead")
	set.StringVar(&flags.graphFile, "graph", "", "take rings and trees from this `file`, as NCCL_GRAPH_FILE does")
	set.StringVar(&flags.p2pLevel, "p2p-level", "", "use peer access up to this `level`, as NCCL_P2P_LEVEL does")
	set.StringVar(&flags.gdrLevel, "gdr-level", "", "use GPUDirect up to this `level`, as NCCL_NET_GDR_LEVEL does")
	set.BoolVar(&flags.noNVB, "no-nvb", false, "route through no third GPU, as NCCL_NVB_DISABLE=1 does")
	return command
}

func (f *topoFlags) run(out io.Writer, args []string) error {
	view, err := f.view(args)
	if err != nil {
		return err
	}
	graphs, err := f.graphs(view.System)
	if err != nil {
		return err
	}
	if f.svg != "" {
		if err := os.WriteFile(f.svg, []byte(view.SVG()), 0o666); err != nil {
			return err
		}
	}
	if f.xml {
		return view.Machine.Write(out)
	}
	_, err = io.WriteString(out, view.Text(graphs))
	return err
}

func (f *topoFlags) view(args []string) (view draw.View, err error) {
	options := topo.Options{NVBDisable: f.noNVB}
	if options.P2PLevel, err = topo.ParseLevel(f.p2pLevel); err != nil {
		return view, fmt.Errorf("--p2p-level: %w", err)
	}
	if options.GDRLevel, err = topo.ParseLevel(f.gdrLevel); err != nil {
		return view, fmt.Errorf("--gdr-level: %w", err)
	}
	if view.Machine, view.Ranks, err = loadMachine(args); err != nil {
		return view, err
	}
	view.System, err = topo.New(view.Machine, view.Ranks, options)
	return view, err
}

// loadMachine returns the machine in the file that args names, or else this one, with a rank for each GPU.
func loadMachine(args []string) (*topo.Machine, []topo.Device, error) {
	if len(args) > 0 {
		m, err := topo.ReadFile(args[0])
		if err != nil {
			return nil, nil, err
		}
		return m, m.Devices(), nil
	}
	detector := detect.New(os.Getenv("TUTTI_SYSFS"))
	ranks := detector.GPUs()
	m, err := detector.Describe(ranks, detect.Options{File: os.Getenv("NCCL_TOPO_FILE"), Thorough: true})
	return m, ranks, err
}

func (f *topoFlags) graphs(system *topo.System) (search.Graphs, error) {
	if f.graphFile == "" {
		return search.Both(system, search.Options{}), nil
	}
	file, err := os.Open(f.graphFile)
	if err != nil {
		return search.Graphs{}, err
	}
	defer file.Close()
	graphs, err := search.Read(file, system, search.Options{})
	if err != nil {
		return graphs, fmt.Errorf("%s: %w", f.graphFile, err)
	}
	return graphs, nil
}
