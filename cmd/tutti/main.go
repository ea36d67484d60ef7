// Command tutti holds the tools that come with the library.
package main

import (
	"encoding/json"
	"io"
	"os"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/bench"
	"tutti/cmd/tutti/doctor"
	"tutti/cmd/tutti/home"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:          "tutti",
		Short:        "Tools for Tutti, a drop-in replacement for NCCL and RCCL",
		Example:      "  tutti doctor\n  tutti run -- torchrun --nproc-per-node 8 train.py",
		Version:      home.Version,
		SilenceUsage: true,
	}
	root.AddCommand(runCommand(), doctor.Command(), bench.Command(), statusCommand(), timelineCommand(), topoCommand(), planCommand(), checkCommand(), prefixCommand())
	return root
}

func prefixCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "prefix",
		Short:   "Print where Tutti is installed",
		Example: "  make -C nccl-tests NCCL_HOME=$(tutti prefix)",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			prefix, err := home.Prefix()
			if err == nil {
				_, err = io.WriteString(command.OutOrStdout(), prefix+"\n")
			}
			return err
		},
	}
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func main() {
	if rootCommand().Execute() != nil {
		os.Exit(1)
	}
}
