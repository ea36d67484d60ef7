// Package plugins builds a net plugin, a CollNet plugin and a tuner for tests, and reads what they record.
//
// They talk over abstract Unix sockets, so all ranks must share a network namespace. They fail a call that
// breaks NCCL's promises, often ask to be tried again, and hold data for a GPU back until a flush has been
// waited for. They reach GPU memory through the libcuda that the process has loaded.
//
// Variables named TUTTI_TEST_PLUGIN_ and one of these steer them, and are read at each use:
//
//	DEVICES                      see Devices; "none" for none. Unset: test0
//	MEMORY                       the sum of 1 for host memory, 2 for a GPU's and 4 for DMA-BUF. Unset: 1
//	LEDGER                       the directory for ReadLedger
//	ALGORITHM, PROTOCOL, LANES   what the tuner favours, by NCCL's numbers
//	MAX_COMMS, MAX_BYTES, DEVICE_TYPE    properties of the devices
//	FAIL_INIT, FAIL_TUNE, NEVER_ACCEPT   faults, if 1
//	SET                          a NAME=VALUE that the net's init puts in the environment
package plugins

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Prefix begins the names of the variables.
const Prefix = "TUTTI_TEST_PLUGIN_"

//go:embed source
var source embed.FS

// Versions says which interfaces a library exports. Net is also CollNet's. Zero leaves one out.
type Versions struct{ Net, Tuner int }

// Build compiles a library, libnccl-net-test.so, into a directory of its own, and returns its path.
func Build(t testing.TB, versions Versions) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, source); err != nil {
		t.Fatal(err)
	}
	sources, _ := filepath.Glob(filepath.Join(dir, "source", "*.c"))
	path := filepath.Join(dir, "libnccl-net-test.so")
	args := append(sources, "-o", path, "-shared", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", "-Wall", "-Wno-unused-function",
		fmt.Sprint("-DNET_VERSION=", versions.Net), fmt.Sprint("-DTUNER_VERSION=", versions.Tuner), "-ldl", "-lm")
	if output, err := exec.Command("cc", args...).CombinedOutput(); err != nil {
		t.Fatalf("compiling the test plugins: %v\n%s", err, output)
	}
	return path
}

// Device is a NIC of the net and CollNet plugins. Its PCI path may be empty.
type Device struct {
	Name     string
	Megabits int
	PCIPath  string
}

// Devices returns the value of the variable DEVICES.
func Devices(devices ...Device) string {
	var parts []string
	for _, d := range devices {
		parts = append(parts, fmt.Sprintf("%s,%d,%s", d.Name, d.Megabits, d.PCIPath))
	}
	return strings.Join(parts, ";")
}

// Entry is something that a plugin has done.
//
//	Event       Device                Amount          Details
//	sent        a NIC                 bytes           host or gpu
//	reduced     a NIC                 bytes           host or gpu
//	flushed     a NIC                 bytes
//	registered  a NIC                 bytes           host, gpu or dmabuf; the address; the GPU's bus id, or -
//	released    -                     bytes
//	joined      a NIC                 members
//	classed     net                   traffic class
//	opened      net, collnet, tuner   communicator's id, in the versions that have one
//	finalized   net, collnet, tuner   0
//	tuned       tuner                 bytes           ncclFunc_t; ranks; nodes
type Entry struct {
	Process       int
	Event, Device string
	Amount        uint64
	Details       []string
}

// Ledger is the entries of all processes, each one's in order.
type Ledger []Entry

// ReadLedger reads the directory that the variable LEDGER has named.
func ReadLedger(t testing.TB, dir string) (ledger Ledger) {
	t.Helper()
	files, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			var e Entry
			if _, err := fmt.Sscan(file.Name()+" "+line, &e.Process, &e.Event, &e.Device, &e.Amount); err != nil {
				t.Fatalf("the ledger of %s has the line %q: %v", file.Name(), line, err)
			}
			e.Details = strings.Fields(line)[3:]
			ledger = append(ledger, e)
		}
	}
	return ledger
}

// Of returns the entries of one event.
func (l Ledger) Of(event string) Ledger {
	return slices.DeleteFunc(slices.Clone(l), func(e Entry) bool { return e.Event != event })
}

// ByDevice adds the amounts up.
func (l Ledger) ByDevice() map[string]uint64 {
	sums := map[string]uint64{}
	for _, e := range l {
		sums[e.Device] += e.Amount
	}
	return sums
}
