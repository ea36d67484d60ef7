// Package tests is the black-box suite: it uses the built library through its C ABI only.
//
// TUTTI_BUILD names the build (default ../build) and TUTTI_DEVICE the memory. The suite also runs as
// a binary made by "go test -c", from this folder. -short suits a simulated GPU, and processes that
// take turns on a real one.
//
// The tests named TestSimulated bring their own machines, on the simulated driver. Package simulated
// runs all the others on it.
package tests

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"tutti/client/platform"
)

var (
	seed         = flag.Uint64("seed", 1, "seed of the random cases")
	stallTimeout = flag.Duration("stall", 30*time.Second, "how long one case may take before its job is ended")
	probe        = flag.Bool("probe", true, "look for GPUs at the start; a rank that first chooses its own does not")

	build   string
	machine platform.Machine
)

func TestMain(m *testing.M) {
	flag.Var(&onlyLayout, "layout", "run only the jobs whose ranks are or can be `processes`, threads or one-thread")
	flag.Var(&nodes, "nodes", "deal the ranks in turn to nodes of these `sizes`, such as 2,1; only jobs of processes then run")
	flag.Parse()
	if err := findBuildAndDevice(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func findBuildAndDevice() (err error) {
	if build, err = filepath.Abs(cmp.Or(os.Getenv("TUTTI_BUILD"), "../build")); err != nil {
		return err
	}
	if _, err := os.Stat(libraryPath()); err != nil {
		return fmt.Errorf("run make first, or set TUTTI_BUILD: %w", err)
	}
	if err := os.Setenv("NCCL_SOCKET_IFNAME", cmp.Or(namespaceInterface(), "lo")); err != nil {
		return err
	}
	if *probe {
		machine, err = platform.Probe()
	}
	return err
}

func libraryPath() string {
	if machine.IsAMD {
		return filepath.Join(build, "lib", "librccl.so.1")
	}
	return filepath.Join(build, "lib", "libnccl.so.2")
}

func onGPU() bool { return machine.GPUs > 0 }

func needGPU(t *testing.T, why string) {
	if !onGPU() {
		t.Skipf("needs a GPU: %s", why)
	}
}

// scaled picks a size or a number of cases by -short.
func scaled(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

const programTimeout = 2 * time.Minute

// tryProgram runs a program and returns all it printed. A timeout ends it and its children.
func tryProgram(t *testing.T, env []string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), programTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) } // torchrun passes it on
	cmd.WaitDelay = 5 * time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w", cmd, cmp.Or(ctx.Err(), err))
	}
	return string(output), err
}

func runProgram(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	output, err := tryProgram(t, env, program, args...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return output
}

// wantMatches fails unless every regular expression matches; ^ and $ stand for the ends of a line.
func wantMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

// Both devices must equal one reference, and so each other, bit for bit.
func TestHostMemoryBesideGPU(t *testing.T) {
	needGPU(t, "without one, the whole suite already runs on host memory")
	t.Parallel()
	runProgram(t, []string{"TUTTI_DEVICE=host"}, must(os.Executable()), "-test.short", "-test.parallel=4")
}
