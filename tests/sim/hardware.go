package sim

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	"tutti/graph/topo"
)

// The limits of the engine and of MIG.
const (
	maxGPUs      = 32
	maxInstances = 7
)

// addedSwitch is the far end of the links that Options.SwitchLinks adds.
const addedSwitch = "fffd:00:00.0"

// amdVersions gives the gfx_target_version of the names that topology files have for AMD's GPUs.
var amdVersions = map[string]int{"gfx90a": 90010, "910": 90010, "gfx942": 90402, "gfx950": 90500}

// hardware is a topology with nothing left to detection. It shares only the parsing of the file,
// and the names of links, with package topo, so that it can check that package's routes.
type hardware struct {
	Options
	machine *topo.Machine
	gpus    []*gpu
}

// gpu is a whole GPU or a MIG instance.
type gpu struct {
	*topo.PCI
	uuid, boardUUID string
	// ancestry names the PCI nodes from its CPU down to itself.
	ancestry []string
}

func newHardware(options Options, identity string) (*hardware, error) {
	machine, err := topo.ReadFile(options.Topology)
	if err != nil {
		return nil, err
	}
	h := &hardware{Options: options.withDefaults(), machine: machine}
	for _, p := range machine.Walk() {
		if p.GPU != nil && p.GPU.GCN != "" && amdVersions[p.GPU.GCN] == 0 {
			return nil, fmt.Errorf("%s: the AMD GPU %s is not simulated", h.Topology, p.GPU.GCN)
		}
		h.complete(p)
	}
	devices := machine.Devices()
	count := cmp.Or(h.GPUs, len(devices))
	if count < 1 || count > len(devices) || h.MIGInstances > maxInstances || count+max(h.MIGInstances-1, 0) > maxGPUs {
		return nil, fmt.Errorf("%s has %d GPUs: cannot simulate %d with %d MIG instances", h.Topology, len(devices), count, h.MIGInstances)
	}
	uuid := func(kind string, number int) string {
		return fmt.Sprintf("%s-%08x-0000-4000-8000-0000%08x", kind, number, crc32.ChecksumIEEE([]byte(identity)))
	}
	for i, device := range devices[:count] {
		board := gpu{machine.Find(device.BusID), uuid("GPU", i), uuid("GPU", i), ancestryOf(machine, device.BusID)}
		if i > 0 || h.MIGInstances <= 0 {
			h.gpus = append(h.gpus, &board)
			continue
		}
		board.GPU.Links = nil // MIG turns NVLink off
		for number := range h.MIGInstances {
			instance := board
			instance.uuid = uuid("MIG", maxGPUs+number)
			h.gpus = append(h.gpus, &instance)
		}
	}
	for _, pair := range h.DropWrites {
		if min(pair[0], pair[1]) < 0 || max(pair[0], pair[1]) >= len(h.gpus) || pair[0] == pair[1] {
			return nil, fmt.Errorf("cannot drop writes from GPU %d to GPU %d of %d", pair[0], pair[1], len(h.gpus))
		}
	}
	return h, nil
}

// complete fills in what a PCI skeleton leaves out. A bare end device is taken for a GPU.
func (h *hardware) complete(p *topo.PCI) {
	if p.Class == "" && len(p.Children) == 0 && len(p.Nets) == 0 {
		p.Class = topo.ClassGPU
	}
	p.LinkSpeed, p.LinkWidth = cmp.Or(p.LinkSpeed, "16.0 GT/s PCIe"), cmp.Or(p.LinkWidth, 16)
	if !p.IsGPU() {
		return
	}
	p.Vendor, p.GPU = cmp.Or(p.Vendor, "0x10de"), cmp.Or(p.GPU, topo.NewGPU())
	p.GPU.SM = cmp.Or(p.GPU.SM, h.Capability)
	if len(p.GPU.Links) == 0 && h.SwitchLinks > 0 {
		target, _ := topo.ParseBusID(addedSwitch)
		p.GPU.Links = []topo.GPULink{{Target: target, Class: topo.ClassNVSwitch, Count: h.SwitchLinks}}
	}
}

func ancestryOf(machine *topo.Machine, id topo.BusID) []string {
	var search func(above []string, devices []*topo.PCI) []string
	search = func(above []string, devices []*topo.PCI) []string {
		for _, p := range devices {
			path := append(slices.Clip(above), p.BusID.String())
			if p.BusID == id {
				return path
			}
			below, _ := p.Downstream()
			if found := search(path, below); found != nil {
				return found
			}
		}
		return nil
	}
	for _, cpu := range machine.CPUs {
		if found := search([]string{fmt.Sprint("cpu", cpu.NUMA)}, cpu.Children); found != nil {
			return found
		}
	}
	return nil
}

func (h *hardware) isAMD() bool { return h.gpus[0].GPU.GCN != "" }

// capability is ten times the major version, plus the minor.
func (g *gpu) capability() int {
	if version := amdVersions[g.GPU.GCN]; version != 0 {
		return version/10000*10 + version/100%100
	}
	return g.GPU.SM
}

func (g *gpu) isMIG() bool { return g.uuid != g.boardUUID }

func isToSwitch(link topo.GPULink) bool { return link.Class == topo.ClassNVSwitch }

func (g *gpu) isOnSwitch() bool { return slices.ContainsFunc(g.GPU.Links, isToSwitch) }

func (g *gpu) hasLinkTo(other *gpu) bool {
	return slices.ContainsFunc(g.GPU.Links, func(link topo.GPULink) bool { return link.Target == other.BusID })
}

// path is the engine's Path.
type path int

const (
	noPath path = iota
	overPCIe
	overNVLink
)

// pathBetween follows the DGX-1, whose GPUs cannot reach those of the other socket except by NVLink.
// AMD's GPUs all reach each other.
func (h *hardware) pathBetween(a, b *gpu) path {
	isMeshed := func(g *gpu) bool { return len(g.GPU.Links) > 1 && !g.isOnSwitch() }
	switch {
	case h.NoPeerAccess || a.isMIG() || b.isMIG():
		return noPath
	case a.hasLinkTo(b) || a.isOnSwitch() && b.isOnSwitch():
		return overNVLink
	case !h.isAMD() && isMeshed(a) && isMeshed(b) && a.ancestry[0] != b.ancestry[0]:
		return noPath
	}
	return overPCIe
}
