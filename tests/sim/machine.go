// Package sim starts simulated machines: the GPUs of a topology file behind a libcuda.so.1 and a
// libnvidia-ml.so.1, or a libamdhip64.so.6, and a sysfs tree. README.md says what the driver checks and what it leaves out.
package sim

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Options describe a machine. GPUs are numbered in the order of the file's ranks.
type Options struct {
	// Topology is a file in NCCL's format.
	Topology string
	// GPUs, if not zero, keeps only so many of the file's GPUs.
	GPUs int
	// Capability (80 by default) and SwitchLinks are for GPUs whose file gives no sm, or no NVLinks.
	Capability, SwitchLinks int
	// Multiprocessors of each GPU or MIG instance, 8 by default.
	Multiprocessors int
	// MIGInstances splits GPU 0 into so many, which take the first numbers.
	MIGInstances int
	// MPS makes the processes on a GPU share its multiprocessors, as those on AMD's always do.
	MPS bool
	// NoPeerAccess leaves only host memory between GPUs.
	NoPeerAccess bool
	// DropWrites lists pairs of GPUs that advertise peer access, but lose what the first writes to the second.
	DropWrites [][2]int
	// BrokenMulticast makes multicast accesses reach only the GPU that makes them.
	BrokenMulticast bool
	// Seed chooses the order of warps and of delayed stores.
	Seed uint32
	// Patience is how long a block may lack room while all others only poll, 20 s by default.
	Patience time.Duration
}

// Machine is a simulated machine, which any number of processes may use at once.
type Machine struct {
	dir, libraries string
	hardware       *hardware
}

// New lays out a machine in an empty directory, for the driver in the directory libraries.
func New(dir, libraries string, options Options) (*Machine, error) {
	h, err := newHardware(options, dir)
	if err != nil {
		return nil, err
	}
	m := &Machine{dir, libraries, h}
	return m, errors.Join(os.WriteFile(m.file("description"), h.description(), 0o600), writeSysfs(m.Sysfs(), h))
}

// Start builds the driver if need be, and makes a machine. A violation on it fails the test.
func Start(t testing.TB, options Options) *Machine {
	t.Helper()
	libraries, err := LibrariesFor(options)
	if err != nil {
		t.Fatal(err)
	}
	m, err := New(t.TempDir(), libraries, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if violations := m.Violations(); violations != "" {
			t.Error(violations)
		}
	})
	return m
}

// Current returns the machine that this process runs on, which was made with the given options.
func Current(options Options) (*Machine, error) {
	dir := os.Getenv(machineVariable)
	h, err := newHardware(options, dir)
	return &Machine{dir: dir, hardware: h}, err
}

const machineVariable = "TUTTI_SIM_MACHINE"

func (m *Machine) file(name string) string { return filepath.Join(m.dir, name) }

// Sysfs is the root of the machine's.
func (m *Machine) Sysfs() string { return m.file("sys") }

// Env returns what a process needs added to its environment to run on the machine.
func (m *Machine) Env() []string {
	return []string{
		"LD_LIBRARY_PATH=" + strings.TrimSuffix(m.libraries+":"+os.Getenv("LD_LIBRARY_PATH"), ":"),
		machineVariable + "=" + m.dir,
		"TUTTI_SYSFS=" + m.Sysfs(),
	}
}

// UUIDs names each GPU or MIG instance, as CUDA_VISIBLE_DEVICES may.
func (m *Machine) UUIDs() []string {
	var uuids []string
	for _, g := range m.hardware.gpus {
		uuids = append(uuids, g.uuid)
	}
	return uuids
}

// Violations returns a line for each rule that a process has broken.
func (m *Machine) Violations() string {
	log, _ := os.ReadFile(m.file("violations"))
	return string(log)
}

func (o Options) withDefaults() Options {
	o.Capability = cmp.Or(o.Capability, 80)
	o.Multiprocessors = cmp.Or(o.Multiprocessors, 8)
	o.Patience = cmp.Or(o.Patience, 20*time.Second)
	return o
}
