// Package draw shows a machine's topology as text and as SVG.
package draw

import (
	"fmt"
	"strings"
	"unicode"

	"tutti/graph/topo"
)

// View is a machine with the ranks that are shown on it.
type View struct {
	Machine *topo.Machine
	Ranks   []topo.Device
	System  *topo.System
}

// item is a line of the tree and a box of the picture.
type item struct {
	kind      string
	title     string
	detail    string
	bandwidth float64 // of the link to its parent; 0 if there is none to show
	rank      int     // the first on a GPU, or topo.Unset
	children  []*item
}

func newItem(kind, title string, details ...string) *item {
	detail := strings.Join(strings.Fields(strings.Join(details, " ")), " ")
	return &item{kind: kind, title: printable(title), detail: printable(detail), rank: topo.Unset}
}

// printable keeps a name from a file from moving the cursor or breaking a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

// outline returns one tree for each CPU, with switches fused as in the model.
func (v View) outline() []*item {
	var cpus []*item
	for _, cpu := range v.Machine.CPUs {
		title, cores := fmt.Sprint("CPU ", cpu.NUMA), ""
		if cpu.NUMA < 0 {
			title = "CPU"
		}
		if len(cpu.Affinity) > 0 {
			cores = fmt.Sprintf("(%d threads)", len(cpu.Affinity))
		}
		it := newItem("cpu", title, cpu.Vendor, cores)
		it.children = append(v.devices(cpu.Children), ports(cpu.Nets)...)
		cpus = append(cpus, it)
	}
	return cpus
}

func (v View) devices(devices []*topo.PCI) []*item {
	var items []*item
	for _, p := range devices {
		downstream, fused := p.Downstream()
		var it *item
		switch {
		case p.IsGPU():
			it = v.gpu(p)
		case len(fused) > 0:
			it = newItem("switch", "Switch", p.BusID.String(), "(fused)")
		case len(downstream) > 0:
			it = newItem("switch", "Switch", p.BusID.String())
		case p.IsNIC():
			it = newItem("nic", "NIC", p.BusID.String())
		default:
			it = newItem("other", "Device", p.BusID.String())
		}
		it.bandwidth, it.children = p.Bandwidth(), append(v.devices(downstream), ports(p.Nets)...)
		items = append(items, it)
	}
	return items
}

func (v View) gpu(p *topo.PCI) *item {
	var ranks []string
	first := topo.Unset
	for rank, device := range v.Ranks {
		if device.BusID == p.BusID {
			if ranks = append(ranks, fmt.Sprint(rank)); first == topo.Unset {
				first = rank
			}
		}
	}
	title, details := "GPU "+strings.Join(ranks, ","), []string{p.BusID.String()}
	if g := p.GPU; g != nil {
		if g.GCN != "" {
			details = append(details, "gcn", g.GCN)
		} else if g.SM != 0 {
			details = append(details, fmt.Sprint("sm_", g.SM))
		}
		if g.MIG {
			details = append(details, "MIG")
		}
		if g.C2C.Count > 0 {
			title += " (C2C " + rate(g.C2C.Bandwidth()) + ")"
		}
	}
	it := newItem("gpu", title, details...)
	it.rank = first
	return it
}

func ports(nets []topo.Net) []*item {
	var items []*item
	for _, net := range nets {
		items = append(items, newItem("port", net.Name, fmt.Sprintf("%g Gb/s", net.Bandwidth()*8)))
	}
	return items
}

func rate(bandwidth float64) string { return fmt.Sprintf("%.4g GB/s", bandwidth) }
