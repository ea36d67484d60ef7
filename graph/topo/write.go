package topo

import (
	"io"

	"tutti/graph/topo/xmltree"
)

// Write writes the description as NCCL's topology XML, or RCCL's if it has an AMD GPU. Read gives it back.
func (m *Machine) Write(w io.Writer) error {
	version := 1
	for _, p := range m.Walk() {
		if p.gpu().GCN != "" {
			version = 2
		}
	}
	root := xmltree.New("system").Set("version", version).Set("name", m.Name)
	for _, cpu := range m.CPUs {
		e := root.Add("cpu").Set("numaid", cpu.NUMA).Set("affinity", cpu.Affinity).
			Set("arch", cpu.Arch).Set("vendor", cpu.Vendor).
			Set("familyid", unless(cpu.Family, 0)).Set("modelid", unless(cpu.Model, 0))
		writeContents(e, cpu.Children, cpu.Nets)
	}
	return root.Write(w)
}

func writeContents(parent *xmltree.Element, devices []*PCI, nets []Net) {
	for _, p := range devices {
		e := parent.Add("pci").Set("busid", p.BusID).Set("class", p.Class).
			Set("vendor", p.Vendor).Set("device", p.Device).
			Set("subsystem_vendor", p.SubVendor).Set("subsystem_device", p.SubDevice).
			Set("link_speed", p.LinkSpeed).Set("link_width", unless(p.LinkWidth, 0))
		for _, target := range p.LinkedSwitches {
			e.Add("pcilink").Set("target", target)
		}
		if p.GPU != nil {
			writeGPU(e, p.GPU)
		}
		writeContents(e, p.Children, p.Nets)
	}
	if len(nets) == 0 {
		return
	}
	nic := parent.Add("nic")
	for _, n := range nets {
		nic.Add("net").Set("name", n.Name).Set("dev", unless(n.Dev, Unset)).Set("speed", unless(n.Megabits, 0)).
			Set("port", n.Port).Set("latency", n.Latency).Set("guid", n.GUID).
			Set("maxconn", unless(n.MaxConn, 0)).Set("gdr", n.GDR)
	}
}

func writeGPU(parent *xmltree.Element, g *GPU) {
	e := parent.Add("gpu").Set("dev", unless(g.Dev, Unset)).Set("sm", unless(g.SM, 0)).Set("gcn", g.GCN).
		Set("rank", unless(g.Rank, Unset)).Set("gdr", g.GDR).Set("mig", unless(g.MIG, false))
	for _, link := range g.Links {
		e.Add(string(g.linkKind())).Set("target", link.Target).Set("count", link.Count).Set("tclass", link.Class)
	}
	if g.C2C != (ChipLink{}) {
		e.Add("c2c").Set("bw", g.C2C.Megabytes).Set("count", g.C2C.Count)
	}
}

// unless hides a value that is not known, so that whoever reads the file detects it.
func unless[T comparable](value, unknown T) any {
	if value == unknown {
		return ""
	}
	return value
}
