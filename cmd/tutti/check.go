package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"tutti/graph/msccl"
)

const checkDescription = `Verify MSCCL algorithm files, as the library does when it loads them. It needs no GPU.

A file passes if it stays in bounds, has no race, cannot deadlock, and gives its collective's result
in each placement that it claims. A custom collective has no known result, and is checked for the rest.
The exit status is 1 if any file is refused.`

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE...",
		Short: "Verify MSCCL algorithm files",
		Long:  checkDescription,
		Args:  cobra.MinimumNArgs(1),
		RunE:  func(command *cobra.Command, paths []string) error { return checkFiles(command.OutOrStdout(), paths) },
	}
}

func checkFiles(out io.Writer, paths []string) error {
	refused := 0
	for _, path := range paths {
		a, err := new(msccl.Loader).Load(path, 0)
		if err == nil {
			fmt.Fprintf(out, "ok       %q: %s\n", path, describeFile(a))
			continue
		}
		refused++
		fmt.Fprintf(out, "REFUSED  %v\n", err)
		if fault, isFault := errors.AsType[*msccl.Fault](err); isFault && fault.Trail != nil {
			fmt.Fprintf(out, "           %s\n", strings.Join(fault.Trail, "\n           "))
		}
	}
	if refused > 0 {
		return fmt.Errorf("refused %d of %s", refused, counted(len(paths), "file"))
	}
	return nil
}

func describeFile(a *msccl.Algorithm) string {
	text := a.Header.String()
	if a.Kind.Rooted() {
		text += fmt.Sprint(", root ", a.Root)
	}
	switch {
	case a.IsCustom:
		text += "; it has no result to check"
	case !a.SameBits():
		text += "; its ranks may round floats differently"
	}
	return text
}
