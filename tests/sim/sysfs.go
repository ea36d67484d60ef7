package sim

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tutti/graph/topo"
)

const bridgeClass = "0x060400"

// sysfs writes a machine as Linux shows it. The first error sticks.
type sysfs struct {
	root  string
	gpus  []*gpu
	ports int
	err   error
}

func writeSysfs(root string, h *hardware) error {
	s := &sysfs{root: root, gpus: h.gpus}
	for i, cpu := range h.machine.CPUs {
		s.write(fmt.Sprint("devices/system/node/node", cpu.NUMA), map[string]any{"cpumap": cpu.Affinity})
		s.addDevices(fmt.Sprintf("devices/pci0000:%02x", i), cpu.NUMA, cpu.Children)
		s.addNets("devices/virtual", cpu.Nets)
	}
	s.addProcessor(h.machine.CPUs[0])
	if h.isAMD() {
		s.addComputeNodes()
	}
	return s.err
}

func (s *sysfs) write(dir string, files map[string]any) {
	dir = filepath.Join(s.root, dir)
	s.err = cmp.Or(s.err, os.MkdirAll(dir, 0o700))
	for name, value := range files {
		s.err = cmp.Or(s.err, os.WriteFile(filepath.Join(dir, name), fmt.Appendln(nil, value), 0o600))
	}
}

// list enters a device's directory in an index, such as its class.
func (s *sysfs) list(index, dir string) {
	s.write(index, nil)
	if err := os.Symlink(filepath.Join(s.root, dir), filepath.Join(s.root, index, filepath.Base(dir))); !errors.Is(err, os.ErrExist) {
		s.err = cmp.Or(s.err, err)
	}
}

// addDevices puts each device below a port of its own, which topology files leave out.
func (s *sysfs) addDevices(parent string, numa int, devices []*topo.PCI) {
	for _, p := range devices {
		if p.IsGPU() && !slices.ContainsFunc(s.gpus, func(g *gpu) bool { return g.PCI == p }) {
			continue
		}
		s.ports++
		port := filepath.Join(parent, fmt.Sprintf("fffe:%02x:%02x.0", s.ports/32, s.ports%32))
		s.addDevice(port, numa, &topo.PCI{Class: bridgeClass, LinkSpeed: p.LinkSpeed, LinkWidth: p.LinkWidth})
		dir := filepath.Join(port, p.BusID.String())
		s.addDevice(dir, numa, p)
		for _, other := range p.LinkedSwitches {
			s.write(filepath.Join("kernel/pci_switch_link/virtual_switch_links", p.BusID.String(), other.String()), nil)
		}
		s.addNets(dir, p.Nets)
		s.addDevices(dir, numa, p.Children)
	}
}

func (s *sysfs) addDevice(dir string, numa int, p *topo.PCI) {
	const unknown = "0x0000"
	s.write(dir, map[string]any{
		"class": cmp.Or(p.Class, bridgeClass), "vendor": cmp.Or(p.Vendor, unknown), "device": cmp.Or(p.Device, unknown),
		"subsystem_vendor": cmp.Or(p.SubVendor, unknown), "subsystem_device": cmp.Or(p.SubDevice, unknown),
		"max_link_speed": p.LinkSpeed, "max_link_width": p.LinkWidth, "numa_node": numa,
	})
	s.list("bus/pci/devices", dir)
}

// addNets takes a numbered port for RDMA, and any other for Ethernet.
func (s *sysfs) addNets(card string, nets []topo.Net) {
	for _, net := range nets {
		name := cmp.Or(net.Name, fmt.Sprint("net", net.Dev))
		if net.Port == 0 {
			dir := filepath.Join(card, "net", name)
			s.write(dir, map[string]any{"operstate": "up", "speed": net.Megabits})
			s.list("class/net", dir)
			continue
		}
		var guid uint64
		_, _ = fmt.Sscan(net.GUID, &guid)
		dir := filepath.Join(card, "infiniband", name)
		s.write(dir, map[string]any{
			"sys_image_guid": fmt.Sprintf("%04x:%04x:%04x:%04x", guid>>48, uint16(guid>>32), uint16(guid>>16), uint16(guid)),
		})
		s.write(filepath.Join(dir, "ports", fmt.Sprint(net.Port)), map[string]any{
			"state": "4: ACTIVE", "rate": fmt.Sprintf("%g Gb/sec (4X)", float64(net.Megabits)/1000),
		})
		s.list("class/infiniband", dir)
	}
}

// addComputeNodes writes the topology of AMD's compute driver. Node 0 is a CPU. Each GPU lists all the
// others, those that it has no link to at the weight of two hops.
func (s *sysfs) addComputeNodes() {
	const nodes, linkMegabytes = "class/kfd/kfd/topology/nodes/", 50000
	s.write(nodes+"0", map[string]any{"properties": "cpu_cores_count 64\nsimd_count 0\nlocation_id 0\ndomain 0"})
	for i, g := range s.gpus {
		var domain, bus, slot, function int
		_, _ = fmt.Sscanf(g.BusID.String(), "%x:%x:%x.%x", &domain, &bus, &slot, &function)
		node := fmt.Sprint(nodes, i+1)
		s.write(node, map[string]any{"properties": fmt.Sprintf("simd_count %d\nsimd_per_cu 4\ngfx_target_version %d\nlocation_id %d\ndomain %d",
			4*g.GPU.SM, amdVersions[g.GPU.GCN], bus<<8|slot<<3|function, domain)})
		for j, other := range s.gpus {
			kind, to, weight, count := 11, j+1, 30, 1
			if at := slices.IndexFunc(g.GPU.Links, func(l topo.GPULink) bool { return l.Target == other.BusID }); at >= 0 {
				weight, count = 15, g.GPU.Links[at].Count
			} else if other == g {
				kind, to, weight = 2, 0, 20
			}
			s.write(fmt.Sprint(node, "/io_links/", j), map[string]any{"properties": fmt.Sprintf("type %d\nnode_from %d\nnode_to %d\nweight %d\nmin_bandwidth %d\nmax_bandwidth %d",
				kind, i+1, to, weight, linkMegabytes, count*linkMegabytes)})
		}
	}
}

func (s *sysfs) addProcessor(cpu *topo.CPU) {
	vendor, isKnown := map[string]int{topo.VendorIntel: 0, topo.VendorAMD: 2}[cpu.Vendor]
	if !isKnown {
		return
	}
	// Topology files give the extended family times 16, plus the base family.
	family := cpu.Family>>4 + cpu.Family&15
	s.write("devices/system/cpu", map[string]any{
		"modalias": fmt.Sprintf("cpu:type:x86,ven%04Xfam%04Xmod%04X:feature:", vendor, family, cpu.Model),
	})
}
