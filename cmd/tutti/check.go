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
	var asJSON bool
	command := &cobra.Command{
		Use:     "check FILE...",
		Short:   "Verify MSCCL algorithm files",
		Long:    checkDescription,
		Example: "  tutti check algorithms/*.xml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			return checkFiles(command.OutOrStdout(), paths, asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the verdicts as JSON")
	return command
}

type verdict struct {
	Path string `json:"path"`
	IsOK bool   `json:"ok"`
	// Text describes the file or its fault, and Trail how that comes about.
	Text  string   `json:"text"`
	Trail []string `json:"trail,omitempty"`
}

func checkFile(path string) verdict {
	a, err := new(msccl.Loader).Load(path, 0)
	if err == nil {
		return verdict{path, true, describeFile(a), nil}
	}
	v := verdict{Path: path, Text: err.Error()}
	if fault, isFault := errors.AsType[*msccl.Fault](err); isFault {
		v.Trail = fault.Trail
	}
	return v
}

func (v verdict) String() string {
	if v.IsOK {
		return fmt.Sprintf("ok       %q: %s", v.Path, v.Text)
	}
	return strings.Join(append([]string{"REFUSED  " + v.Text}, v.Trail...), "\n           ")
}

func checkFiles(out io.Writer, paths []string, asJSON bool) (err error) {
	verdicts, refused := make([]verdict, len(paths)), 0
	for i, path := range paths {
		if verdicts[i] = checkFile(path); !verdicts[i].IsOK {
			refused++
		}
		if !asJSON {
			fmt.Fprintln(out, verdicts[i])
		}
	}
	if asJSON {
		err = printJSON(out, verdicts)
	}
	if refused > 0 {
		return fmt.Errorf("refused %d of %s", refused, counted(len(paths), "file"))
	}
	return err
}

func describeFile(a *msccl.Algorithm) string {
	text := a.String()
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
