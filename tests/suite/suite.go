// Package suite runs the black-box suite, unchanged, in surroundings that another test has made.
package suite

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
)

const (
	// leftOut matches tests that need a real GPU or bring their own surroundings, and one that would take hours.
	leftOut = "TestHostMemory|TestPyTorch|TestCountAbove32Bits|TestSimulated|TestHeader|TestExports|TestLinks|TestBenchRe|TestTool"
	// Main matches the tests of results and of failures.
	Main = "^Test(RandomCalls|EveryTypeAndOperator|BurstsAnd|Groups$|Split$|LaterComm|SuspendAnd|RanksDisagree|KilledPeer|AbortFrom|TimeoutInACall|UnreadFailure|Survivors)"
	// WithoutJobs matches those that start programs of their own, and so have no layout and no nodes.
	WithoutJobs = "TestBench|TestFork|TestPreload|TestDevShmIsFull"
)

// Program is the path of the compiled suite.
type Program string

// Build compiles the suite.
func Build(t *testing.T) Program {
	path := filepath.Join(t.TempDir(), "suite")
	if output, err := exec.Command("go", "test", "-c", "-o", path, "tutti/tests").CombinedOutput(); err != nil {
		t.Fatalf("building the suite: %v\n%s", err, output)
	}
	return Program(path)
}

// Run runs all but the skipped tests, from a folder within the suite's. It fails unless each pattern
// matches a test that passes.
func (p Program) Run(t *testing.T, env []string, skipped string, args []string, mustPass ...string) {
	if skipped != "" {
		skipped = "|" + skipped
	}
	args = append([]string{"-test.v", "-test.parallel=2", "-stall=2m", "-test.skip=" + leftOut + skipped}, args...)
	command := exec.CommandContext(t.Context(), string(p), args...)
	command.Dir, command.Env, command.SysProcAttr = "..", slices.Concat(os.Environ(), env), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, regexp.MustCompile(`(?m)^ *(=== (RUN|PAUSE|CONT)|--- (PASS|SKIP)).*\n`).ReplaceAll(output, nil))
	}
	for _, test := range mustPass {
		if !regexp.MustCompile("--- PASS: " + test + " ").Match(output) {
			t.Errorf("%s did not run:\n%s", test, output)
		}
	}
}
