// Package topotest finds topology files for tests, and builds systems from test scripts.
package topotest

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"tutti/graph/topo"
)

func inCheckout(parts ...string) string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, filepath.Join(parts...))
}

// Own returns the path of a machine in tests/machines.
func Own(name string) string { return inCheckout("tests/machines", name+".xml") }

// Public returns the path of a real machine's file, and skips the test where those are absent.
func Public(t testing.TB, name string) string {
	dir := inCheckout("../shared/data/topo")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("the public topology files are absent")
	}
	return filepath.Join(dir, name+".xml")
}

// Files returns the paths of our own machines, and of the public ones where they are present.
func Files() []string {
	own, _ := filepath.Glob(Own("*"))
	public, _ := filepath.Glob(inCheckout("../shared/data/topo/*.xml"))
	return append(own, public...)
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Load reads a file that must be good.
func Load(t testing.TB, file string) *topo.Machine {
	t.Helper()
	m, err := topo.ReadFile(file)
	Check(t, err)
	return m
}

// System builds a system from settings such as these:
//
//	gpus=0,1,1,2a,2b  the GPU of each rank, with a letter for a MIG instance; by default, all GPUs
//	deny=0,1          no peer access between these ranks
//	p2p=NVL gdr=SYS no-nvb pxn
func System(t testing.TB, m *topo.Machine, settings ...string) *topo.System {
	t.Helper()
	ranks, options := m.Devices(), topo.Options{}
	for _, setting := range settings {
		var err error
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "gpus":
			ranks = pick(t, m.Devices(), strings.Split(value, ","))
		case "deny":
			denied := strings.Split(value, ",")
			options.PeerDenied = func(a, b int) bool {
				return slices.Contains(denied, strconv.Itoa(a)) && slices.Contains(denied, strconv.Itoa(b))
			}
		case "p2p":
			options.P2PLevel, err = topo.ParseLevel(value)
		case "gdr":
			options.GDRLevel, err = topo.ParseLevel(value)
		case "no-nvb":
			options.NVBDisable = true
		case "pxn":
			options.PXN = true
		default:
			t.Fatalf("unknown setting %q", setting)
		}
		Check(t, err)
	}
	s, err := topo.New(m, ranks, options)
	Check(t, err)
	return s
}

func pick(t testing.TB, devices []topo.Device, names []string) []topo.Device {
	var ranks []topo.Device
	for _, name := range names {
		index, err := strconv.Atoi(strings.TrimRight(name, "abcdefg"))
		Check(t, err)
		device := devices[index]
		device.UUID = name
		ranks = append(ranks, device)
	}
	return ranks
}

// RunScripts runs the files in testdata. It carries out these commands itself, and passes on the rest:
//
//	machine [NAME]   loads one of our machines, or the input, with a rank on each GPU
//	ranks            builds a new system from the settings in the input; see System
func RunScripts(t *testing.T, run func(*testing.T, *datadriven.TestData, *topo.System) string) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var m *topo.Machine
		var s *topo.System
		datadriven.RunTest(t, path, func(t *testing.T, c *datadriven.TestData) string {
			switch {
			case c.Cmd == "machine" && c.Input == "":
				m = Load(t, Own(c.CmdArgs[0].Key))
				s = System(t, m)
			case c.Cmd == "machine":
				var err error
				if m, err = topo.Read(strings.NewReader(c.Input)); err != nil {
					return err.Error()
				}
				s = System(t, m)
			case c.Cmd == "ranks":
				s = System(t, m, strings.Fields(c.Input)...)
			default:
				return run(t, c, s)
			}
			return ""
		})
	})
}
