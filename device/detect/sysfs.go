package detect

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tutti/graph/topo"
)

// sysfs reads the kernel's view of the machine, and caches it: reading a link's speed may wake its device.
type sysfs struct {
	root    string
	devices map[topo.BusID]*device
	ports   func() []port
	amdGPUs func() map[topo.BusID]*topo.GPU
}

type device struct {
	topo.PCI
	ancestry []topo.BusID // from the root port down to the device; empty if it is hidden
}

func newSysfs(root string) *sysfs {
	s := &sysfs{root: root, devices: map[topo.BusID]*device{}}
	s.ports, s.amdGPUs = sync.OnceValue(s.readPorts), sync.OnceValue(s.readAMDGPUs)
	return s
}

func (s *sysfs) path(parts ...string) string { return filepath.Join(s.root, filepath.Join(parts...)) }

func (s *sysfs) pciDir(id topo.BusID) string { return s.path("bus/pci/devices", id.String()) }

// text returns a one-line file, or "" if it cannot be read.
func text(dir, name string) string {
	content, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(content))
}

func number(dir, name string, absent int) int {
	if value, err := strconv.Atoi(text(dir, name)); err == nil {
		return value
	}
	return absent
}

// entries returns the sorted names in a directory, or none if it cannot be read.
func entries(dir string) []string {
	list, _ := os.ReadDir(dir)
	names := make([]string, len(list))
	for i, entry := range list {
		names[i] = entry.Name()
	}
	return names
}

// busIDs returns those of the names that are PCI addresses.
func busIDs(names []string) []topo.BusID {
	var ids []topo.BusID
	for _, name := range names {
		if id, err := topo.ParseBusID(name); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// ancestry returns the PCI devices that a path leads through.
func ancestry(path string) []topo.BusID {
	resolved, _ := filepath.EvalSymlinks(path)
	return busIDs(strings.Split(resolved, "/"))
}

func (s *sysfs) device(id topo.BusID) *device {
	if d := s.devices[id]; d != nil {
		return d
	}
	dir := s.pciDir(id)
	d := &device{
		ancestry: ancestry(dir), Class: text(dir, "class"), Vendor: text(dir, "vendor"), Device: text(dir, "device"),
		SubVendor: text(dir, "subsystem_vendor"), SubDevice: text(dir, "subsystem_device"),
		LinkedSwitches: busIDs(entries(s.path("kernel/pci_switch_link/virtual_switch_links", id.String()))),
	}
	// A link runs at the most that both the device and the port above it can do. Its current speed drops when idle.
	for _, end := range d.ancestry[max(0, len(d.ancestry)-2):] {
		speed, width := text(s.pciDir(end), "max_link_speed"), number(s.pciDir(end), "max_link_width", 0)
		if rate := topo.TransferRate(speed); rate > 0 && (d.LinkSpeed == "" || rate < topo.TransferRate(d.LinkSpeed)) {
			d.LinkSpeed = speed
		}
		if width > 0 && width <= maxLanes && (d.LinkWidth == 0 || width < d.LinkWidth) {
			d.LinkWidth = width
		}
	}
	s.devices[id] = d
	return d
}

// maxLanes is the widest PCIe link. A device that has no link reports 255.
const maxLanes = 32

// switchAbove returns the switch that a device is plugged into. A switch shows as two levels,
// its upstream port and a downstream port, and goes by the address of the first.
func (s *sysfs) switchAbove(id topo.BusID) (topo.BusID, bool) {
	above := s.device(id).ancestry
	if len(above) < 3 {
		return 0, false
	}
	parent := above[len(above)-3]
	return parent, len(s.device(parent).ancestry) < len(above) // so that climbing ends, whatever the links say
}

func (s *sysfs) numa(id topo.BusID) int { return max(-1, number(s.pciDir(id), "numa_node", -1)) }

func (s *sysfs) fillPCI(p *topo.PCI) {
	d := s.device(p.BusID)
	p.Class, p.Vendor, p.Device = cmp.Or(p.Class, d.Class), cmp.Or(p.Vendor, d.Vendor), cmp.Or(p.Device, d.Device)
	p.SubVendor, p.SubDevice = cmp.Or(p.SubVendor, d.SubVendor), cmp.Or(p.SubDevice, d.SubDevice)
	p.LinkSpeed, p.LinkWidth = cmp.Or(p.LinkSpeed, d.LinkSpeed), cmp.Or(p.LinkWidth, d.LinkWidth)
	if len(p.LinkedSwitches) == 0 {
		p.LinkedSwitches = slices.Clone(d.LinkedSwitches)
	}
}

func (s *sysfs) fillCPU(cpu *topo.CPU) {
	if len(cpu.Affinity) == 0 {
		cpu.Affinity, _ = topo.ParseCPUSet(text(s.path("devices/system/node", fmt.Sprint("node", cpu.NUMA)), "cpumap"))
	}
	cpu.Arch = cmp.Or(cpu.Arch, map[string]string{"amd64": "x86_64", "arm64": "arm64", "ppc64le": "ppc64"}[runtime.GOARCH])

	var vendor, family, model int
	alias := text(s.path("devices/system/cpu"), "modalias")
	if _, err := fmt.Sscanf(alias, "cpu:type:x86,ven%4xfam%4xmod%4x", &vendor, &family, &model); err != nil {
		return
	}
	// The kernel adds CPUID's extended family to the base family of 15. NCCL shifts it first.
	if family > 15 {
		family = 15 + (family-15)<<4
	}
	names := map[int]string{0: topo.VendorIntel, 2: topo.VendorAMD, 5: topo.VendorCentaur, 9: "HygonGenuine", 10: topo.VendorZhaoxin}
	cpu.Vendor, cpu.Family, cpu.Model = cmp.Or(cpu.Vendor, names[vendor]), cmp.Or(cpu.Family, family), cmp.Or(cpu.Model, model)
}

// gpus returns the display and compute devices of NVIDIA and AMD.
func (s *sysfs) gpus() []topo.Device {
	var gpus []topo.Device
	for _, id := range busIDs(entries(s.path("bus/pci/devices"))) {
		p := topo.PCI{Class: text(s.pciDir(id), "class")}
		if p.IsGPU() && slices.Contains([]string{"0x10de", "0x1002"}, text(s.pciDir(id), "vendor")) {
			gpus = append(gpus, topo.Device{BusID: id, UUID: id.String(), Ordinal: len(gpus)})
		}
	}
	return gpus
}
