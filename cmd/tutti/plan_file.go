package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/draw"
	"tutti/graph/choice"
	"tutti/graph/msccl"
	"tutti/graph/plan"
)

// takeFile loads the argument that is an algorithm file, if any, and returns the others. The file gives
// its defaults to the flags.
func (f *planFlags) takeFile(command *cobra.Command, args []string) (others []string, err error) {
	i := slices.IndexFunc(args, msccl.IsAlgorithm)
	if i >= 0 {
		if f.file, err = new(msccl.Loader).Load(args[i], 0); err != nil {
			return nil, err
		}
		args, err = slices.Delete(args, i, i+1), f.followFile(command)
	}
	if len(args) > 1 {
		return nil, errors.New("of two files, one is the machine's and the other an algorithm's")
	}
	return args, err
}

func (f *planFlags) followFile(command *cobra.Command) error {
	a, set := f.file, command.Flags()
	if set.Changed("call") && f.kind != a.Kind || set.Changed("root") && f.root != a.Root {
		return fmt.Errorf("the file is for %s", describeFile(a))
	}
	f.kind, f.root, f.isInPlace = a.Kind, a.Root, f.isInPlace || !a.OutOfPlace
	if !set.Changed("size") {
		least := uint64(a.Ranks * f.datatype.Size())
		size := max(min(1<<20, a.MaxBytes)/least, (a.MinBytes+least-1)/least, 1) * least
		if inputs, outputs := a.Kind.Extent(a.Ranks, true); a.Kind.Rooted() {
			size *= uint64(max(inputs, outputs))
		}
		f.size = fmt.Sprint(size)
	}
	if !set.Changed("nodes") && a.Ranks > plan.MaxSources {
		for a.Ranks%f.nodes != 0 || a.Ranks/f.nodes > choice.MaxNodeRanks {
			f.nodes++
		}
	}
	if f.nodes < 1 || a.Ranks%f.nodes != 0 || f.ranks != 0 && f.ranks*f.nodes != a.Ranks {
		return fmt.Errorf("--nodes and --ranks must make the file's %d ranks", a.Ranks)
	}
	f.ranks = a.Ranks / f.nodes
	return nil
}

// fileChoice is an algorithm file's way to run a call.
type fileChoice struct {
	file   *msccl.Algorithm
	option choice.Option
	// isChosen is set if the library would take it.
	isChosen bool
}

// chooseFile returns nil if no file is given, and none that the settings name serves the call.
func (f *planFlags) chooseFile(chooser *choice.Chooser, call choice.Call, ranks int) (_ *fileChoice, err error) {
	shelf := msccl.Shelf{f.file}
	if f.file == nil {
		if f.settings.MSCCL.IsDisabled || ranks == 1 {
			return nil, nil
		} else if shelf, err = new(msccl.Loader).Stock(f.settings.MSCCL, ranks); err != nil {
			return nil, err
		}
	}
	if file, option := shelf.Choose(chooser, call, f.isInPlace); file != nil {
		return &fileChoice{file, option, true}, nil
	} else if f.file == nil {
		return nil, nil
	}
	if f.file.IsCustom {
		call.Bytes /= uint64(f.file.Chunks)
	}
	option, canRun := chooser.Follow(f.file.Given, call, f.file.Protocol)
	if !canRun {
		return nil, errors.New("the file does not reduce in one step, as TUTTI_INVARIANT=1 demands")
	}
	return &fileChoice{f.file, option, false}, nil
}

// fileText is the report for a call that has a file.
func (r planReport) fileText(c *fileChoice, withSteps bool) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%q: %s\n%s", c.file.Path, describeFile(c.file), r.heading())
	marks := [2]string{"*", " "}
	if !c.isChosen {
		marks = [2]string{" ", "*"}
		fmt.Fprintln(&out, "The library would not choose the file for this call, but mscclRunAlgo runs it.")
	}
	rows := []string{r.row(marks[0], c.option)}
	if !c.file.IsCustom {
		rows = append(rows, r.row(marks[1], r.allowed[0]))
	}
	fmt.Fprintf(&out, "\n%s%s\n", optionTable(rows), planLegend)
	for i, p := range c.file.Plans {
		if len(c.file.Plans) > 1 {
			fmt.Fprintf(&out, "\nSlices %d modulo %d", i, len(c.file.Plans))
		}
		if out.WriteString("\n" + draw.Timeline(p.Plan)); withSteps {
			out.WriteString("\n" + p.String())
		}
	}
	return out.String() + "\nIn each step a rank receives (<), reduces (+), sends (>) or only copies (=).\n"
}
