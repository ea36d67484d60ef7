package sim

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// Build brings the checkout's build/sim up to date, once in a process, and returns its path.
var Build = sync.OnceValues(func() (string, error) { return build("all") })

// buildHIP adds the directory hip to that.
var buildHIP = sync.OnceValues(func() (string, error) { return build("hip") })

// LibrariesFor builds the driver of a machine's vendor, and returns its directory.
func LibrariesFor(options Options) (string, error) {
	h, err := newHardware(options, "")
	if err != nil {
		return "", err
	}
	if !h.isAMD() {
		return Build()
	}
	out, err := buildHIP()
	return filepath.Join(out, "hip"), err
}

func build(target string) (string, error) {
	_, thisFile, _, _ := runtime.Caller(0)
	source := filepath.Dir(thisFile)
	out := filepath.Join(source, "../../build/sim")
	// A cached test result depends on the directories that the test has read.
	for _, dir := range []string{"engine", "cuda", "hip", "nvml", "port", "testdata", "../../device/kernels"} {
		if _, err := os.ReadDir(filepath.Join(source, dir)); err != nil {
			return "", err
		}
	}
	// The tests of several packages run at once.
	lock, err := os.Open(filepath.Join(source, "Makefile"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	command := exec.Command("make", "-s", fmt.Sprint("-j", runtime.NumCPU()), "-C", source, "OUT="+out, target)
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the simulated driver: %w\n%s", err, output)
	}
	return out, nil
}
