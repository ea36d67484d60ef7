package detect

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
)

// writeSysfs builds a sysfs from lines of the form "DIR|FILE=TEXT|...". It links each PCI device
// into bus/pci/devices, and each directory below one called net or infiniband into its class.
func writeSysfs(t *testing.T, root, spec string) {
	put := func(path string, create func() error) {
		topotest.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if err := create(); !errors.Is(err, fs.ErrExist) {
			topotest.Check(t, err)
		}
	}
	for line := range strings.Lines(spec) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		for _, file := range fields[1:] {
			name, content, _ := strings.Cut(file, "=")
			path := filepath.Join(root, fields[0], name)
			put(path, func() error { return os.WriteFile(path, []byte(content+"\n"), 0o644) })
		}
		for dir := fields[0]; strings.HasPrefix(dir, "devices/"); dir = filepath.Dir(dir) {
			name, class := filepath.Base(dir), filepath.Base(filepath.Dir(dir))
			link := filepath.Join(root, "class", class, name)
			if _, err := topo.ParseBusID(name); err == nil {
				link = filepath.Join(root, "bus/pci/devices", name)
			} else if class != "net" && class != "infiniband" {
				continue
			}
			put(link, func() error { return os.Symlink(filepath.Join(root, dir), link) })
		}
	}
}

func buildNVML(t *testing.T) string {
	library := filepath.Join(t.TempDir(), "libnvidia-ml.so.1")
	if output, err := exec.Command("cc", "-shared", "-fPIC", "-o", library, "testdata/nvml.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return library
}

func newDetector(root, library string) *Detector {
	d := New(root)
	d.defaultFile, d.driver = filepath.Join(root, "virtualTopology.xml"), newDriver(library)
	return d
}

// TestScripts runs these commands:
//
//	sysfs                         starts a new sysfs from the input
//	gpus [nvml]                   lists the GPUs
//	describe buses=(13,14) [nvml] [thorough] [default-file]
//	                              describes ranks on those buses, starting from the file in the input
func TestScripts(t *testing.T) {
	library, root := buildNVML(t), ""
	datadriven.RunTest(t, "testdata/detect", func(t *testing.T, c *datadriven.TestData) string {
		if c.Cmd == "sysfs" {
			root = t.TempDir()
			writeSysfs(t, root, c.Input)
			return ""
		}
		d := newDetector(root, filepath.Join(root, "no-driver.so"))
		if c.HasArg("nvml") {
			d = newDetector(root, library)
		}
		if c.Cmd == "describe" {
			return describe(t, d, c)
		}
		var out strings.Builder
		for _, gpu := range d.GPUs() {
			fmt.Fprintf(&out, "%+v\n", gpu)
		}
		return out.String()
	})
}

func describe(t *testing.T, d *Detector, c *datadriven.TestData) string {
	var buses []string
	c.ScanArgs(t, "buses", &buses)
	var ranks []topo.Device
	for _, bus := range buses {
		id, err := topo.ParseBusID("0000:" + bus + ":00.0")
		topotest.Check(t, err)
		ranks = append(ranks, topo.Device{BusID: id, SM: 90})
	}
	options := Options{Thorough: c.HasArg("thorough")}
	if c.Input != "" {
		d.defaultFile = filepath.Join(t.TempDir(), "topo.xml")
		topotest.Check(t, os.WriteFile(d.defaultFile, []byte(c.Input), 0o644))
		if !c.HasArg("default-file") {
			options.File, d.defaultFile = d.defaultFile, ""
		}
	}
	m, err := d.Describe(ranks, options)
	if err != nil {
		return err.Error()[strings.Index(err.Error(), "topo.xml"):]
	}
	for _, cpu := range m.CPUs {
		cpu.Arch = "" // it is that of the machine that runs the test
	}
	var out strings.Builder
	topotest.Check(t, m.Write(&out))
	_, err = topo.Read(strings.NewReader(out.String()))
	topotest.Check(t, err)
	return out.String()
}

func TestLoneGPUDoesNotLoadNVML(t *testing.T) {
	d := newDetector(t.TempDir(), "")
	d.driver.ready = func() bool {
		t.Error("NVML was loaded")
		return false
	}
	_, err := d.Describe([]topo.Device{{BusID: 0x13000, UUID: "a"}, {BusID: 0x13000, UUID: "b"}}, Options{})
	topotest.Check(t, err)
}

func TestMissingFile(t *testing.T) {
	_, err := newDetector(t.TempDir(), "").Describe(nil, Options{File: filepath.Join(t.TempDir(), "absent.xml")})
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want an error that matches fs.ErrNotExist", err)
	}
}

// If this fails after go-nvml was updated, run go generate.
func TestNoNVMLSymbolIsLeftToTheLinker(t *testing.T) {
	self, err := os.Executable()
	topotest.Check(t, err)
	binary, err := elf.Open(self)
	topotest.Check(t, err)
	defer binary.Close()
	symbols, err := binary.DynamicSymbols()
	topotest.Check(t, err)
	for _, symbol := range symbols {
		if strings.HasPrefix(symbol.Name, "nvml") {
			t.Errorf("%s is a dynamic symbol", symbol.Name)
		}
	}
}

func TestPublicSkeletonsKeepTheirGPUsInPlace(t *testing.T) {
	for _, name := range []string{"azure-ndv2", "azure-ndv4", "aws-p4d-24xl", "aws-g5.48xl", "oci-flattened-b4"} {
		file := topotest.Public(t, name)
		skeleton := topotest.Load(t, file)
		var ranks []topo.Device
		var nodes []int
		for cpu, p := range skeleton.Walk() {
			if p.IsGPU() || p.Class == "" {
				ranks, nodes = append(ranks, topo.Device{BusID: p.BusID, SM: 80}), append(nodes, cpu.NUMA)
			}
		}
		m, err := newDetector(t.TempDir(), "no-driver.so").Describe(ranks, Options{File: file})
		topotest.Check(t, err)
		system, err := topo.New(m, ranks, topo.Options{})
		topotest.Check(t, err)
		for rank, numa := range nodes {
			if system.NUMA(rank) != numa || m.Find(ranks[rank].BusID).GPU.Rank != rank {
				t.Errorf("%s: rank %d is not a GPU on NUMA node %d", name, rank, numa)
			}
		}
	}
}
