// Package models checks the protocols of the FIFOs with Spin. Each model runs for ever, on counters that
// wrap, and the search covers all its states. The models are written by hand: a change to a protocol needs
// the same change here.
package models

import (
	"bytes"
	"embed"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

//go:embed *.pml
var sources embed.FS

// What the verifier says of a wrong or lost message, and of a wait that never ends.
const (
	garbage  = "assertion violated"
	deadlock = "invalid end state"
	either   = "(" + garbage + "|" + deadlock + ")"
)

// fault replaces one piece of text in a model, or in the files that it includes.
type fault struct{ name, old, planted, symptom string }

var models = map[string][]fault{
	"simple": {
		{"flag without release", "FENCED(0) -> store(READY", "store(READY", garbage},
		{"credit for one slot too many", "(AHEAD(number, credit) < DEPTH)", "(AHEAD(number, credit) <= DEPTH)", garbage},
		{"credit compared without wrapping", "(AHEAD(number, credit) < DEPTH)", "(number < credit + DEPTH)", garbage},
		{"send after an aborted wait", "credit) && isReleased -> goto aborted", "credit) && isReleased", garbage},
	},
	"ll": {
		{"wipe that misses a slot", ">= WIPE_PERIOD - DEPTH", "> WIPE_PERIOD - DEPTH", garbage},
		{"wipe without a fence", "0) }; FENCED(0)", "0) }", garbage},
		{"wait that ignores the abort", "THREAD(1)\n    :: isReleased -> goto aborted", "THREAD(1)", deadlock},
	},
	"burst": {
		{"no line where no data flows", " + from || i == 0", " + from", deadlock},
		{"no wipe", "rank == 0 && i == 0 && IS_WIPE_DUE(ROUND(0))", "false", garbage},
	},
	"proxy": {
		{"credit that was overtaken is taken", "AHEAD((credit) % WRAP, granted) > 0", "true", either},
		{"credit withheld by an idle proxy", "IS_IDLE || ", "", deadlock},
	},
}

// verify returns the report of a search that stops at the first error.
func verify(t *testing.T, model string, f fault) string {
	t.Parallel()
	dir := t.TempDir()
	copySources(t, dir, model, f)
	var report []byte
	for _, line := range []string{"spin -a " + model + ".pml", "cc -w -DMEMLIM=500 -DSAFETY -DNOREDUCE -o pan pan.c", "./pan -n -m100000 -w21"} {
		words := strings.Fields(line)
		command := exec.CommandContext(t.Context(), words[0], words[1:]...)
		command.Dir = dir
		var err error
		if report, err = command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", line, err, report)
		}
	}
	return string(report)
}

func copySources(t *testing.T, dir, model string, f fault) {
	names, _ := fs.Glob(sources, "*.pml")
	main, _ := sources.ReadFile(model + ".pml")
	places := 0
	for _, name := range names {
		if name != model+".pml" && !bytes.Contains(main, []byte(`#include "`+name+`"`)) {
			continue
		}
		text, _ := sources.ReadFile(name)
		places += bytes.Count(text, []byte(f.old))
		if err := os.WriteFile(filepath.Join(dir, name), bytes.ReplaceAll(text, []byte(f.old), []byte(f.planted)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if f.old != "" && places != 1 {
		t.Fatalf("%q stands in %d places", f.old, places)
	}
}

func TestModels(t *testing.T) {
	if _, err := exec.LookPath("spin"); err != nil {
		t.Skip("needs the model checker Spin, from the package spin")
	}
	for model, faults := range models {
		t.Run(model+"/as it is", func(t *testing.T) {
			report := verify(t, model, fault{})
			if !strings.Contains(report, "errors: 0\n") || regexp.MustCompile(`too small|not completed`).MatchString(report) {
				t.Fatal(report)
			}
			t.Log(regexp.MustCompile(`\S+ states, stored`).FindString(report))
		})
		for _, f := range faults {
			t.Run(model+"/"+f.name, func(t *testing.T) {
				if report := verify(t, model, f); !regexp.MustCompile("pan:1: " + f.symptom).MatchString(report) {
					t.Errorf("want %q:\n%s", f.symptom, report)
				}
			})
		}
	}
}
