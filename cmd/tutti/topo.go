package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/draw"
)

type topoFlags struct {
	pathFlags
	svg         string
	xml, asJSON bool
}

func topoCommand() *cobra.Command {
	var flags topoFlags
	command := &cobra.Command{
		Use:   "topo [FILE]",
		Short: "Show this machine, or a topology file, with its paths, rings and trees",
		Long: "Show a machine as a tree, with the paths between its GPUs, their NICs, and the rings and trees found.\n" +
			"FILE is in NCCL's topology XML and is shown as it stands. Without it this machine is\n" +
			"detected, starting from NCCL_TOPO_FILE if that is set.",
		Example: "  tutti topo --svg machine.svg\n  tutti topo cloud.xml --p2p-level PHB",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return flags.run(command.OutOrStdout(), args) },
	}
	set := command.Flags()
	set.StringVar(&flags.svg, "svg", "", "also draw the machine in this SVG `file`")
	set.BoolVar(&flags.xml, "xml", false, "print the machine as topology XML instead")
	set.BoolVar(&flags.asJSON, "json", false, "print the paths, rings and trees as JSON instead")
	command.MarkFlagsMutuallyExclusive("xml", "json")
	flags.addTo(command)
	return command
}

func (f *topoFlags) run(out io.Writer, args []string) error {
	machine, ranks, err := f.machine(args)
	if err != nil {
		return err
	}
	system, graphs, err := f.paths(machine, ranks)
	if err != nil {
		return err
	}
	view := draw.View{Machine: machine, Ranks: ranks, System: system}
	if f.svg != "" {
		if err := os.WriteFile(f.svg, []byte(view.SVG()), 0o666); err != nil {
			return err
		}
	}
	if f.xml {
		return machine.Write(out)
	} else if f.asJSON {
		return printJSON(out, view.Summary(graphs))
	}
	_, err = io.WriteString(out, view.Text(graphs))
	return err
}
