package topo

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"tutti/graph/topo/xmltree"
)

// These limits bound the work of finding all paths.
const (
	maxCPUs     = 128
	maxDevices  = 2048
	maxNets     = 256
	maxRanks    = 256
	maxGPULinks = 1024
)

// ReadFile reads a topology file. Its errors start with the file's name.
func ReadFile(name string) (*Machine, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	m, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

// Read parses the topology XML of NCCL or RCCL. It skips unknown elements and attributes.
// An error names the line and the cause.
func Read(source io.Reader) (*Machine, error) {
	root, err := xmltree.Read(source, "system")
	if err != nil {
		return nil, err
	}
	r := reader{seen: map[BusID]sighting{}}
	r.Require(root, "version")
	r.Int(root, "version", 1, 1, 2)
	m := &Machine{Name: root.Text("name")}
	for _, e := range root.All("cpu") {
		r.cpu(e, m)
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	for _, p := range m.Walk() {
		r.classifyTargets(p.gpu().Links)
	}
	return m, nil
}

type reader struct {
	xmltree.Checker
	seen     map[BusID]sighting
	hostHash string
	netCount int
}

// sighting records where a bus id was defined. device is nil while its element is still open.
type sighting struct {
	line   int
	device *PCI
}

func (r *reader) cpu(e *xmltree.Element, m *Machine) {
	if r.Err() != nil {
		return
	}
	if hash := e.Text("host_hash"); r.hostHash == "" {
		r.hostHash = hash
	} else if hash != "" && !strings.EqualFold(hash, r.hostHash) {
		r.Failf(e, "host_hash %q follows %q: the file must describe one host", hash, r.hostHash)
	}
	r.Require(e, "numaid")
	cpu := m.Node(r.Int(e, "numaid", -1, -1, math.MaxInt32))
	if len(m.CPUs) > maxCPUs {
		r.Failf(e, "the file has more than %d CPUs", maxCPUs)
	}
	var err error
	if cpu.Affinity, err = ParseCPUSet(e.Text("affinity")); err != nil {
		r.Failf(e, "affinity: %v", err)
	}
	cpu.Arch, cpu.Vendor = lower(e, "arch"), e.Text("vendor")
	cpu.Family, cpu.Model = r.size(e, "familyid"), r.size(e, "modelid")
	cpu.Children = append(cpu.Children, r.children(e)...)
	cpu.Nets = append(cpu.Nets, r.nets(e)...)
}

func (r *reader) children(parent *xmltree.Element) []*PCI {
	var devices []*PCI
	for _, e := range parent.All("pci") {
		devices = append(devices, r.pci(e))
	}
	return devices
}

func (r *reader) pci(e *xmltree.Element) *PCI {
	p := &PCI{
		BusID: r.busID(e, "busid"),
		Class: lower(e, "class"), Vendor: lower(e, "vendor"), Device: lower(e, "device"),
		SubVendor: lower(e, "subsystem_vendor"), SubDevice: lower(e, "subsystem_device"),
		LinkSpeed: e.Text("link_speed"), LinkWidth: r.Int(e, "link_width", 0, 0, math.MaxUint8),
	}
	switch first, repeated := r.seen[p.BusID]; {
	case repeated && first.device == nil:
		r.Failf(e, "%v is inside itself: a cycle that starts on line %d", p.BusID, first.line)
	case repeated:
		r.Failf(e, "%v is already on line %d", p.BusID, first.line)
	case len(r.seen) == maxDevices:
		r.Failf(e, "the file has more than %d PCI devices", maxDevices)
	}
	r.seen[p.BusID] = sighting{line: e.Line}
	p.Children, p.Nets = r.children(e), r.nets(e)
	r.seen[p.BusID] = sighting{e.Line, p}

	for _, link := range e.All("pcilink") {
		p.LinkedSwitches = append(p.LinkedSwitches, r.busID(link, "target"))
	}
	// Further gpu elements are partitions of the first, and share its links.
	if gpus := e.All("gpu"); len(gpus) > 0 {
		p.GPU = r.gpu(gpus[0])
		if len(p.Children)+len(p.Nets) > 0 {
			r.Failf(e, "%v is a GPU, so it cannot hold other devices", p.BusID)
		}
	}
	return p
}

func (r *reader) gpu(e *xmltree.Element) *GPU {
	g := &GPU{
		Dev: r.Int(e, "dev", Unset, Unset, math.MaxInt32), Rank: r.Int(e, "rank", Unset, Unset, math.MaxInt32),
		SM: r.size(e, "sm"), GCN: lower(e, "gcn"),
		GDR: r.Bool(e, "gdr", true), MIG: r.Bool(e, "mig", false),
	}
	for _, child := range e.Children {
		switch child.Name() {
		case "nvlink", "xgmi":
			g.Links = append(g.Links, r.gpuLink(child))
		case "c2c":
			r.Require(child, "count", "bw")
			g.C2C = ChipLink{Count: r.Int(child, "count", 0, 0, maxGPULinks), Megabytes: r.size(child, "bw")}
		}
	}
	return g
}

func (r *reader) gpuLink(e *xmltree.Element) GPULink {
	r.Require(e, "count")
	link := GPULink{Target: HiddenBusID, Class: lower(e, "tclass"), Count: r.Int(e, "count", 0, 0, maxGPULinks)}
	// In a virtual machine NVML gives an NVSwitch an address that is all f's, and NCCL dumps it cut short.
	if !strings.HasPrefix(lower(e, "target"), "fffffff") {
		link.Target = r.busID(e, "target")
	}
	return link
}

// classifyTargets marks links to the file's own GPUs, which must not pass for NVSwitches once trimmed away.
func (r *reader) classifyTargets(links []GPULink) {
	for i, link := range links {
		if target := r.seen[link.Target].device; link.Class == "" && target != nil && target.IsGPU() {
			links[i].Class = ClassGPU
		}
	}
}

func (r *reader) nets(parent *xmltree.Element) []Net {
	var nets []Net
	for _, nic := range parent.All("nic") {
		for _, e := range nic.All("net") {
			if r.netCount++; r.netCount > maxNets {
				r.Failf(e, "the file has more than %d network ports", maxNets)
			}
			nets = append(nets, Net{
				Name: e.Text("name"), Dev: r.Int(e, "dev", Unset, Unset, math.MaxInt32),
				Megabits: max(0, r.Int(e, "speed", 0, -1, math.MaxInt32)), Port: r.size(e, "port"),
				Latency: r.Float(e, "latency"), GUID: lower(e, "guid"),
				MaxConn: r.size(e, "maxconn"), GDR: r.Bool(e, "gdr", false),
			})
		}
	}
	return nets
}

func (r *reader) busID(e *xmltree.Element, name string) BusID {
	r.Require(e, name)
	id, err := ParseBusID(e.Text(name))
	if err != nil {
		r.Failf(e, "%s: %v", name, err)
	}
	return id
}

func (r *reader) size(e *xmltree.Element, name string) int {
	return r.Int(e, name, 0, 0, math.MaxInt32)
}

func lower(e *xmltree.Element, name string) string { return strings.ToLower(e.Text(name)) }
