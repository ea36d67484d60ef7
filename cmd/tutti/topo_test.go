package main

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/graph/topo/topotest"
)

func runTopo(args ...string) (string, error) {
	var out strings.Builder
	command := topoCommand()
	command.SetOut(&out)
	command.SetErr(&out)
	command.SetArgs(args)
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
