package topo

import (
	"fmt"
	"slices"
)

// Trim returns a copy that holds only the ranks' GPUs, the network ports, and what leads to them.
// Each GPU gets its lowest rank, and every GPU and port a Dev. Links to GPUs that are gone stay
// in the description, as in NCCL's dumps, and carry nothing.
func (m *Machine) Trim(ranks []Device) (*Machine, error) {
	for rank, device := range ranks {
		switch p := m.Find(device.BusID); {
		case p == nil:
			return nil, fmt.Errorf("the topology lacks %v, the GPU of rank %d", device.BusID, rank)
		case len(p.Children)+len(p.Nets) > 0:
			return nil, fmt.Errorf("the topology has a switch or NIC at %v, the GPU of rank %d", device.BusID, rank)
		}
	}
	trimmed := &Machine{Name: m.Name}
	for _, cpu := range m.CPUs {
		kept := *cpu
		kept.Children, kept.Nets = trimDevices(cpu.Children, ranks), slices.Clone(cpu.Nets)
		if len(kept.Children)+len(kept.Nets) > 0 {
			trimmed.CPUs = append(trimmed.CPUs, &kept)
		}
	}
	trimmed.numberDevices(ranks)
	return trimmed, nil
}

func trimDevices(devices []*PCI, ranks []Device) []*PCI {
	var result []*PCI
	for _, p := range devices {
		kept := *p
		kept.GPU, kept.Children, kept.Nets = nil, trimDevices(p.Children, ranks), slices.Clone(p.Nets)
		if rank := slices.IndexFunc(ranks, func(d Device) bool { return d.BusID == p.BusID }); rank >= 0 {
			gpu := *p.gpu()
			gpu.Rank = rank
			if ranks[rank].SM != 0 {
				gpu.SM = ranks[rank].SM
			}
			kept.GPU = &gpu
			if !isGPUClass(kept.Class) {
				kept.Class = ClassGPU
			}
		}
		if kept.GPU != nil || len(kept.Children)+len(kept.Nets) > 0 {
			result = append(result, &kept)
		}
	}
	return result
}

// numberDevices makes Dev unique among GPUs, and among ports. A GPU without one gets its rank's
// ordinal where that is free: ranks that each see one GPU all have ordinal 0.
func (m *Machine) numberDevices(ranks []Device) {
	var gpus, ports []numbering
	addPorts := func(nets []Net) {
		for i := range nets {
			ports = append(ports, numbering{dev: &nets[i].Dev})
		}
	}
	for _, p := range m.Walk() {
		if p.GPU != nil {
			gpus = append(gpus, numbering{&p.GPU.Dev, max(0, ranks[p.GPU.Rank].Ordinal)})
		}
		addPorts(p.Nets)
	}
	for _, cpu := range m.CPUs {
		addPorts(cpu.Nets)
	}
	number(gpus)
	number(ports)
}

type numbering struct {
	dev       *int
	preferred int
}

func number(items []numbering) {
	taken := map[int]bool{Unset: true}
	var open []numbering
	for _, item := range items {
		if taken[*item.dev] {
			open = append(open, item)
		}
		taken[*item.dev] = true
	}
	for _, item := range open {
		*item.dev = item.preferred
		for taken[*item.dev] {
			*item.dev++
		}
		taken[*item.dev] = true
	}
}
