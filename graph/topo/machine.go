// Package topo models the inside of one machine. It touches no driver and no socket.
//
// A Machine is a description, as NCCL's topology XML holds it. A System is what follows from a Machine
// for the ranks of one communicator: links, paths, and where peer access and GPUDirect are used.
// Equal inputs give equal Systems, down to the numbering of links. Bandwidths are in GB/s, each way.
package topo

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Unset marks a GPU's Dev or Rank, or a Net's Dev, that the description leaves open.
const Unset = -1

// PCI classes, as sysfs and topology files spell them.
const (
	ClassGPU       = "0x030200"
	ClassNVSwitch  = "0x068000"
	ClassNVLinkCPU = "0x068001"
)

// Machine describes a machine, perhaps in part. Empty strings and zero sizes mean "not known".
type Machine struct {
	Name string
	CPUs []*CPU
}

// CPU is a NUMA node and what is attached to it.
type CPU struct {
	NUMA          int // -1 if not known
	Affinity      CPUSet
	Arch, Vendor  string
	Family, Model int
	Children      []*PCI
	Nets          []Net // interfaces that have no PCI device
}

// PCI is a switch or an end device, with the link to its parent. Class and ids are in lower case.
type PCI struct {
	BusID                 BusID
	Class, Vendor, Device string
	SubVendor, SubDevice  string
	LinkSpeed             string // such as "16.0 GT/s PCIe"
	LinkWidth             int
	GPU                   *GPU
	Nets                  []Net
	Children              []*PCI
	LinkedSwitches        []BusID // reached without going through the parent
}

// GPU is what a description says of a GPU beyond its place on the bus.
type GPU struct {
	Dev   int // the number that graph files use
	Rank  int
	SM    int    // compute capability times 10; on AMD, the number of compute units
	GCN   string // set on AMD only
	GDR   bool   // GPUDirect RDMA may be tried
	MIG   bool   // the GPU is split into MIG instances
	Links []GPULink
	C2C   ChipLink
}

// GPULink is a bundle of NVLinks or xGMI links.
type GPULink struct {
	Target BusID
	Class  string // of the target; anything but a GPU or a CPU counts as an NVSwitch
	Count  int
}

// ChipLink is a bundle of C2C links between a GPU and its CPU.
type ChipLink struct {
	Count     int
	Megabytes int // per second and link
}

// Net is a network port.
type Net struct {
	Name     string
	Dev      int
	Megabits int // per second
	Port     int
	Latency  float64 // microseconds
	GUID     string
	MaxConn  int
	GDR      bool
}

// Device is what a rank knows of its own GPU.
type Device struct {
	BusID   BusID
	UUID    string // only compared: MIG instances of one GPU differ in it
	SM      int    // compute capability times 10; 0 leaves it to the description
	Ordinal int    // in the rank's own process
}

// IsGPU reports whether the device is a GPU, even one that the description leaves to detection.
func (p *PCI) IsGPU() bool { return p.GPU != nil || (isGPUClass(p.Class) && len(p.Children) == 0) }

// IsNIC reports whether the device is a network card, even one whose ports are left to detection.
func (p *PCI) IsNIC() bool { return len(p.Nets) > 0 || strings.HasPrefix(p.Class, "0x02") }

func isGPUClass(class string) bool { return strings.HasPrefix(class, "0x03") || class == "0x120000" }

// Walk yields every PCI device with its CPU, parents first.
func (m *Machine) Walk() iter.Seq2[*CPU, *PCI] {
	return func(yield func(*CPU, *PCI) bool) {
		var visit func(*CPU, []*PCI) bool
		visit = func(cpu *CPU, devices []*PCI) bool {
			for _, p := range devices {
				if !yield(cpu, p) || !visit(cpu, p.Children) {
					return false
				}
			}
			return true
		}
		for _, cpu := range m.CPUs {
			if !visit(cpu, cpu.Children) {
				return
			}
		}
	}
}

// Find returns the PCI device at an address, or nil.
func (m *Machine) Find(id BusID) *PCI {
	for _, p := range m.Walk() {
		if p.BusID == id {
			return p
		}
	}
	return nil
}

// Node returns the CPU of a NUMA node, which it adds if there is none.
func (m *Machine) Node(numa int) *CPU {
	for _, cpu := range m.CPUs {
		if cpu.NUMA == numa {
			return cpu
		}
	}
	m.CPUs = append(m.CPUs, &CPU{NUMA: numa})
	return m.CPUs[len(m.CPUs)-1]
}

// Devices returns one rank for each GPU: in the order of the described ranks, then of the description.
func (m *Machine) Devices() []Device {
	var gpus []*PCI
	for _, p := range m.Walk() {
		if p.IsGPU() {
			gpus = append(gpus, p)
		}
	}
	// As unsigned, Unset sorts last.
	slices.SortStableFunc(gpus, func(a, b *PCI) int { return cmp.Compare(uint(a.gpu().Rank), uint(b.gpu().Rank)) })
	devices := make([]Device, len(gpus))
	for i, p := range gpus {
		devices[i] = Device{BusID: p.BusID, UUID: p.BusID.String(), SM: p.gpu().capability(), Ordinal: i}
	}
	return devices
}

// NewGPU returns a GPU of which nothing is known yet.
func NewGPU() *GPU { return &GPU{Dev: Unset, Rank: Unset, GDR: true} }

func (p *PCI) gpu() *GPU {
	if p.GPU == nil {
		return NewGPU()
	}
	return p.GPU
}

// capability returns the NVIDIA compute capability, or 0.
func (g *GPU) capability() int {
	if g.GCN != "" {
		return 0
	}
	return g.SM
}
