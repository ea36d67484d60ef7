// Package detect describes the machine it runs on, from sysfs and NVML. Either may be missing, whole or in part:
// what cannot be read stays unknown, and package topo has a default for it.
package detect

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"tutti/graph/topo"
)

// defaultFile is where NVIDIA's topology daemon describes a virtual machine.
const defaultFile = "/var/run/nvidia-topologyd/virtualTopology.xml"

// Detector remembers what it has read, so a process should keep one. Goroutines may share it.
type Detector struct {
	defaultFile string

	mu     sync.Mutex // guards the fields below
	sysfs  *sysfs
	driver *driver
}

// New returns a detector for the sysfs mounted at root, or at /sys if root is empty. It reads nothing yet.
func New(root string) *Detector {
	return &Detector{
		defaultFile: defaultFile,
		sysfs:       newSysfs(cmp.Or(root, "/sys")),
		driver:      newDriver("libnvidia-ml.so.1"),
	}
}

// Options say what a description starts from, and what it is for.
type Options struct {
	// File is NCCL_TOPO_FILE. If it is empty, NCCL's default file is read where there is one.
	File string
	// Thorough asks NVML even about a lone GPU, whose links matter only to someone who reads the description.
	Thorough bool
	// Ports, if there are any, take the place of those that the file and sysfs show.
	Ports []Port
}

// Port is a port of the network in use, and its directory in sysfs if it has one.
type Port struct {
	topo.Net
	Path string
}

// Describe returns the machine trimmed to the ranks' GPUs. What the file says stands, and detection fills in
// the rest. It fails only because of the file; if that does not exist, the error matches fs.ErrNotExist.
func (d *Detector) Describe(ranks []topo.Device, options Options) (*topo.Machine, error) {
	m, err := topo.ReadFile(cmp.Or(options.File, d.defaultFile))
	if options.File == "" && errors.Is(err, fs.ErrNotExist) {
		m, err = &topo.Machine{}, nil
	}
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()

	several := slices.ContainsFunc(ranks, func(r topo.Device) bool { return r.BusID != ranks[0].BusID })
	for _, rank := range ranks {
		p := d.place(m, rank.BusID)
		if p.GPU == nil {
			p.GPU = topo.NewGPU()
		}
		if found := d.sysfs.amdGPUs()[p.BusID]; found != nil {
			fillAMD(p.GPU, found)
		} else if several || options.Thorough {
			d.fillGPU(p)
		}
	}
	d.addPorts(m, options.Ports)
	slices.SortFunc(m.CPUs, func(a, b *topo.CPU) int { return a.NUMA - b.NUMA })
	if m, err = m.Trim(ranks); err != nil {
		return nil, err
	}
	for _, cpu := range m.CPUs {
		d.sysfs.fillCPU(cpu)
	}
	for _, p := range m.Walk() {
		d.sysfs.fillPCI(p)
	}
	return m, nil
}

// GPUs returns one rank for each GPU or MIG instance that NVML lists, or without NVML for each GPU on the bus.
func (d *Detector) GPUs() []topo.Device {
	d.mu.Lock()
	defer d.mu.Unlock()
	if devices := d.driver.devices(); len(devices) > 0 {
		return devices
	}
	return d.sysfs.gpus()
}

// place returns the device at an address. If the description lacks it, it is added under the switches
// and the CPU that sysfs shows above it, as far up as the description lacks those too.
func (d *Detector) place(m *topo.Machine, id topo.BusID) *topo.PCI {
	if p := m.Find(id); p != nil {
		return p
	}
	p := &topo.PCI{BusID: id}
	var siblings *[]*topo.PCI
	if parent, found := d.sysfs.switchAbove(id); found {
		siblings = &d.place(m, parent).Children
	} else {
		siblings = &m.Node(d.sysfs.numa(id)).Children
	}
	at := slices.IndexFunc(*siblings, func(other *topo.PCI) bool { return other.BusID > id })
	if at < 0 {
		at = len(*siblings)
	}
	*siblings = slices.Insert(*siblings, at, p)
	return p
}

func fillAMD(g, found *topo.GPU) {
	g.GCN, g.SM = cmp.Or(g.GCN, found.GCN), cmp.Or(g.SM, found.SM)
	if len(g.Links) == 0 {
		g.Links = slices.Clone(found.Links)
	}
}

func (d *Detector) fillGPU(p *topo.PCI) {
	g := p.GPU
	found := d.driver.gpu(p.BusID)
	if found == nil {
		return
	}
	g.MIG = found.MIG
	g.SM, g.C2C = cmp.Or(g.SM, found.SM), cmp.Or(g.C2C, found.C2C)
	if g.Dev == topo.Unset {
		g.Dev = found.Dev
	}
	if len(g.Links) == 0 {
		g.Links = slices.Clone(found.Links)
	}
	for i, link := range g.Links {
		if link.Class == "" {
			g.Links[i].Class = d.classOf(link.Target)
		}
	}
}

// classOf returns the class of an NVLink's far end. One that nothing here can see is an NVSwitch.
func (d *Detector) classOf(target topo.BusID) string {
	if class := d.sysfs.device(target).Class; class != "" {
		return class
	}
	if d.driver.handle(target) != nil {
		return topo.ClassGPU
	}
	return topo.ClassNVSwitch
}

// addPorts adds the network ports that the description does not name.
func (d *Detector) addPorts(m *topo.Machine, inUse []Port) {
	ports := make([]port, len(inUse))
	for i, p := range inUse {
		ports[i] = newPort(p.Path)
		ports[i].Net = p.Net
	}
	if len(inUse) == 0 {
		ports = d.sysfs.ports()
	}
	described := map[string]bool{}
	note := func(nets *[]topo.Net) {
		if len(inUse) > 0 {
			*nets = nil
		}
		for _, net := range *nets {
			described[net.Name] = true
		}
	}
	for _, cpu := range m.CPUs {
		note(&cpu.Nets)
	}
	for _, p := range m.Walk() {
		note(&p.Nets)
	}
	for _, port := range ports {
		switch {
		case described[port.Name]:
		case port.onBus:
			if p := d.place(m, port.busID); !p.IsGPU() {
				p.Nets = append(p.Nets, port.Net)
			}
		case len(m.CPUs) > 0:
			m.CPUs[0].Nets = append(m.CPUs[0].Nets, port.Net)
		}
	}
}
