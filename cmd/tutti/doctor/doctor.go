// Package doctor checks that Tutti works on a machine, and says what to do where it does not.
package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"tutti/client/platform"
	"tutti/cmd/tutti/home"
)

const description = `Check this machine: the driver, the kernels, peer access, multicast, NICs, verbs, limits, settings, and the
installed PyTorch, JAX and vLLM. It runs checked calls over each path that it finds, and says what to do
about each problem. All traffic stays on the machine. The exit status is 1 if a check fails.

--long then runs every call on all GPUs with many types, sizes and layouts, times all-reduce beside the
installed NCCL, and ends with a soak. Send its output with a report of a fault.`

// Verdict is a check's.
type Verdict string

const (
	passed  Verdict = "ok"
	warned  Verdict = "warn"
	failed  Verdict = "FAIL"
	skipped Verdict = "skip"
)

// Finding is the result of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
	Advice  string  `json:"advice,omitempty"`
}

// visit is one run of the command.
type visit struct {
	isLong, asJSON bool
	soak           time.Duration
	python, rival  string

	out      io.Writer
	findings []Finding
	library  string
	machine  platform.Machine
	// These are what the earlier checks have found.
	hasRDMA, hasMulticast bool
}

// Command returns the doctor command.
func Command() *cobra.Command {
	var v visit
	command := &cobra.Command{
		Use:     "doctor",
		Short:   "Check that Tutti works on this machine",
		Long:    description,
		Example: "  tutti doctor\n  tutti doctor --long --soak 10m --json > report.json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			v.out = command.OutOrStdout()
			return v.run()
		},
	}
	set := command.Flags()
	set.BoolVar(&v.isLong, "long", false, "also run the correctness suite, a comparison with NCCL, and a soak")
	set.DurationVar(&v.soak, "soak", 2*time.Minute, "how long the soak lasts")
	set.StringVar(&v.python, "python", "python3", "the `interpreter` whose packages are checked")
	set.StringVar(&v.rival, "beside", "", "the `library` to compare with (default: Python's NCCL, or the system's)")
	set.BoolVar(&v.asJSON, "json", false, "print the findings as JSON")
	return command
}

func (v *visit) run() (err error) {
	if v.library, err = home.Library(home.ForThisMachine()); err != nil {
		return err
	}
	v.find("library", passed, "", "Tutti %s, %q", home.Version, v.library)
	v.checkDriver()
	v.checkSettings()
	v.checkNetwork()
	v.checkLimits()
	v.checkClients()
	if v.checkPaths(); v.isLong {
		v.runSuite()
		v.compare()
		v.runSoak()
	}
	if v.asJSON {
		encoder := json.NewEncoder(v.out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(v.findings)
	}
	failures := 0
	for _, f := range v.findings {
		if f.Verdict == failed {
			failures++
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d checks have failed", failures, len(v.findings))
	}
	return err
}

// find records a finding, and prints it at once.
func (v *visit) find(check string, verdict Verdict, advice, format string, args ...any) {
	f := Finding{check, verdict, fmt.Sprintf(format, args...), advice}
	if v.findings = append(v.findings, f); v.asJSON {
		return
	}
	if fmt.Fprintf(v.out, "%-4s  %-13s  %s\n", f.Verdict, f.Check, f.Text); advice != "" {
		fmt.Fprintf(v.out, "%-4s  %-13s  -> %s\n", "", "", advice)
	}
}
