// Command tutti holds the tools that come with the library.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/bench"
)

func main() {
	root := &cobra.Command{
		Use:               "tutti",
		Short:             "Tools for Tutti, a drop-in replacement for NCCL",
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(bench.Command(), statusCommand(), topoCommand(), planCommand(), checkCommand())
	if root.Execute() != nil {
		os.Exit(1)
	}
}
