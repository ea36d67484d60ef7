package main

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"tutti/graph/topo/topotest"
)

func runTopo(args ...string) (string, error) { return run(topoCommand(), args...) }

// run returns all that a command prints, its error included.
func run(command *cobra.Command, args ...string) (string, error) {
	var out strings.Builder
	command.SetOut(&out)
	command.SetErr(&out)
	command.SetArgs(append([]string{}, args...)) // nil would mean the test's own
	err := command.Execute()
	return out.String(), err
}

func saved(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "in.xml")
	topotest.Check(t, os.WriteFile(file, []byte(text), 0o644))
	return file
}

// drawn returns the command's output and the labels of its picture.
func drawn(t *testing.T, file string) (string, []string) {
	picture := filepath.Join(t.TempDir(), "out.svg")
	out, err := runTopo(file, "--svg", picture)
	topotest.Check(t, err)
	text, err := os.ReadFile(picture)
	topotest.Check(t, err)
	var svg struct {
		Labels []string `xml:"text"`
	}
	topotest.Check(t, xml.Unmarshal(text, &svg))
	return out, svg.Labels
}

func TestTopoShowsEveryGPU(t *testing.T) {
	for _, file := range topotest.Files() {
		out, labels := drawn(t, file)
		for rank, gpu := range topotest.Load(t, file).Devices() {
			name := fmt.Sprint("GPU ", rank)
			if !strings.Contains(out, name+"  "+gpu.BusID.String()) || !slices.Contains(labels, name) {
				t.Errorf("%s: %s is missing from the tree or the picture", file, name)
			}
		}
	}
}

func TestTopoKeepsNamesAsText(t *testing.T) {
	out, labels := drawn(t, saved(t, `<system version="1" name="&lt;b&gt;&amp;%d"><cpu numaid="0">
		<nic><net name="&lt;/text&gt;&#10;&#155;"/></nic></cpu></system>`))
	for _, name := range []string{"<b>&%d", "</text>??"} {
		if !strings.Contains(out, name) || !slices.Contains(labels, name) {
			t.Errorf("%q is not in both of\n%s\n%q", name, out, labels)
		}
	}
}

func TestTopoFlags(t *testing.T) {
	mesh := topotest.Own("v100-cubemesh")
	for want, args := range map[string][]string{
		"NVL 40  NVB 20":                   {mesh},
		"NVL 40  SYS 6*":                   {mesh, "--no-nvb"},
		"GPU 0  -        PHB 10*":          {mesh, "--p2p-level", "loc"},
		"12 GB/s  through host memory":     {mesh, "--gdr-level", "0"},
		`<gpu dev="7" sm="70" rank="7"`:    {mesh, "--xml"},
		`--p2p-level: "far" is not one of`: {mesh, "--p2p-level", "far"},
	} {
		if out, _ := runTopo(args...); !strings.Contains(out, want) {
			t.Errorf("%v: no %q in\n%s", args, want, out)
		}
	}
}

func TestTopoFailsOnABadFile(t *testing.T) {
	bad := saved(t, "\n<system version='1'><cpu>")
	for want, args := range map[string][]string{
		"in.xml: line 2: unexpected EOF":                              {bad},
		"in.xml: line 2: the file starts with <system>, not <graphs>": {topotest.Own("a40-pcie"), "--graph", bad},
	} {
		if _, err := runTopo(args...); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// example is a command line, led by its settings, and regular expressions for what it prints.
type example struct{ line, want, wantNot string }

// check replaces a word that starts with @ by one of our machines.
func (e example) check(t *testing.T, command func() *cobra.Command, shouldFail bool) {
	t.Run(e.line, func(t *testing.T) {
		var args []string
		for word := range strings.FieldsSeq(e.line) {
			if name, value, _ := strings.Cut(word, "="); strings.HasPrefix(name, "NCCL_") || strings.HasPrefix(name, "TUTTI_") {
				t.Setenv(name, value)
			} else if machine, isOurs := strings.CutPrefix(word, "@"); isOurs {
				args = append(args, topotest.Own(machine))
			} else {
				args = append(args, word)
			}
		}
		out, err := run(command(), args...)
		matches := func(pattern string) bool { return regexp.MustCompile("(?m)" + pattern).MatchString(out) }
		if (err != nil) != shouldFail || !matches(e.want) || e.wantNot != "" && matches(e.wantNot) {
			t.Errorf("want failure %v, and %q without %q; got %v and:\n%s", shouldFail, e.want, e.wantNot, err, out)
		}
	})
}

const oneRing = `<graphs version="1">
	<graph id="0" pattern="4" nchannels="1" speedintra="10" speedinter="10" typeintra="NVL" typeinter="PIX">
	<channel><gpu dev="7"/><gpu dev="6"/><gpu dev="5"/><gpu dev="4"/><gpu dev="3"/><gpu dev="2"/><gpu dev="0"/><gpu dev="1"/></channel>
</graph></graphs>`

func TestTopoTakesDefaultsFromSettings(t *testing.T) {
	conf := saved(t, "NCCL_NVB_DISABLE=1\n")
	for _, e := range []example{
		{line: "NCCL_NVB_DISABLE=1 @v100-cubemesh", wantNot: "NVB"},
		{line: "NCCL_CONF_FILE=" + conf + " @v100-cubemesh", wantNot: "NVB"},
		{line: "NCCL_NVB_DISABLE=1 @v100-cubemesh --no-nvb=false", want: "NVB 20"},
		{line: "NCCL_P2P_LEVEL=SYS @a40-pcie", want: `SYS 10$`, wantNot: `\d\*`},
		{line: "NCCL_P2P_LEVEL=SYS @a40-pcie --p2p-level PHB", want: `PHB 20 +SYS 10\*`},
		{line: "NCCL_P2P_LEVEL=far @a40-pcie", want: `(?s)NCCL_P2P_LEVEL is ignored: "far".*PIX 24 +PHB 20\*`},
		{line: "NCCL_P2P_DISABLE=1 @h100-nvswitch", want: `\d\*`, wantNot: `NVL \d`},
		{line: "NCCL_NET_GDR_LEVEL=LOC @h100-nvswitch", wantNot: "GPUDirect"},
		{line: "NCCL_GRAPH_FILE=" + saved(t, oneRing) + " @h100-nvswitch", want: "1 x  7 6 5 4 3 2 0 1$"},
		{line: "NCCL_MAX_NCHANNELS=2 @v100-cubemesh", want: "^Rings: [12] x"},
	} {
		e.check(t, topoCommand, false)
	}
}
