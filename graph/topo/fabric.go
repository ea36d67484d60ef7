package topo

import "fmt"

// LinkKind is the technology of a link.
type LinkKind string

// The kinds of link.
const (
	PCIe       LinkKind = "pcie"
	NVLink     LinkKind = "nvlink"
	XGMI       LinkKind = "xgmi"
	ChipToChip LinkKind = "c2c"
	Socket     LinkKind = "socket" // between CPUs
	Wire       LinkKind = "wire"   // between a NIC and the network
)

// Link is one direction of a physical link, or of a bundle between the same two ends.
type Link struct {
	// Name, such as "nvlink 0000:0f:00.0>nvswitch", is the same in every System of one Machine.
	Name      string
	Kind      LinkKind
	Bandwidth float64

	from, to *node
	hop      PathType
}

type nodeKind int

const (
	cpuNode nodeKind = iota
	switchNode
	gpuNode
	nicNode
	portNode
	nvswitchNode
)

type node struct {
	index int
	kind  nodeKind
	name  string
	links []int // outgoing
	host  *node // the CPU above it, or itself
	cpu   *CPU  // of a cpuNode
	gpu   *GPU  // of a gpuNode
	net   Net   // of a portNode
}

// fabric is a trimmed machine as a directed graph. All NVSwitches are one node.
type fabric struct {
	nodes             []*node
	links             []Link
	cpus, gpus, ports []*node
	nvswitch          *node
	byBusID           map[BusID]*node
}

func newFabric(m *Machine) *fabric {
	f := &fabric{byBusID: map[BusID]*node{}}
	f.nvswitch = f.addNode(nvswitchNode, "nvswitch", nil)
	for _, cpu := range m.CPUs {
		n := f.addNode(cpuNode, fmt.Sprint("cpu", cpu.NUMA), nil)
		n.host, n.cpu = n, cpu
		for _, other := range f.cpus {
			f.connect(Socket, n, other, min(cpu.socketBandwidth(), other.cpu.socketBandwidth()))
		}
		f.cpus = append(f.cpus, n)
		f.addDevices(n, cpu.Children)
		if len(cpu.Nets) > 0 {
			nic := f.addNode(nicNode, n.name+"-nic", n)
			f.connect(PCIe, nic, n, LocalBandwidth)
			f.addPorts(nic, cpu.Nets)
		}
	}
	for _, p := range m.Walk() {
		f.addCrossLinks(p)
	}
	return f
}

func (f *fabric) addNode(kind nodeKind, name string, host *node) *node {
	n := &node{index: len(f.nodes), kind: kind, name: name, host: host}
	f.nodes = append(f.nodes, n)
	return n
}

func (f *fabric) addDevices(parent *node, devices []*PCI) {
	cards := map[BusID]*node{} // the functions of one NIC share its PCIe link
	for _, p := range devices {
		isNIC := p.GPU == nil && len(p.Children) == 0
		n := cards[p.BusID.card()]
		if !isNIC || n == nil {
			n = f.addNode(switchNode, p.BusID.String(), parent.host)
			if p.GPU != nil {
				n.kind, n.gpu = gpuNode, p.GPU
				f.gpus = append(f.gpus, n)
			} else if isNIC {
				n.kind, cards[p.BusID.card()] = nicNode, n
			}
			f.connect(PCIe, n, parent, p.Bandwidth())
		}
		downstream, fused := p.Downstream()
		for _, part := range append(fused, p) {
			f.byBusID[part.BusID] = n
		}
		f.addPorts(n, p.Nets)
		f.addDevices(n, downstream)
	}
}

func (f *fabric) addPorts(nic *node, nets []Net) {
	for _, net := range nets {
		port := f.addNode(portNode, fmt.Sprint("net", net.Dev), nic.host)
		port.net = net
		f.ports = append(f.ports, port)
		f.connect(Wire, nic, port, net.Bandwidth())
	}
}

// addCrossLinks adds the links of a device that are not part of the PCI tree.
func (f *fabric) addCrossLinks(p *PCI) {
	n := f.byBusID[p.BusID]
	for _, id := range p.LinkedSwitches {
		other := f.byBusID[id]
		if other != nil && n.kind == switchNode && other.kind == switchNode && f.find(PCIe, n, other) == Unset {
			f.connect(PCIe, n, other, LocalBandwidth)
		}
	}
	if p.GPU == nil {
		return
	}
	f.connect(ChipToChip, n, n.host, p.GPU.C2C.Bandwidth())
	for _, link := range p.GPU.Links {
		kind, bandwidth := p.GPU.linkKind(), float64(link.Count)*p.GPU.linkBandwidth()
		switch other := f.byBusID[link.Target]; {
		case other != nil && other.kind == gpuNode:
			f.addLink(kind, n, other, bandwidth) // the other GPU lists the way back
		case link.Class == ClassNVLinkCPU:
			f.connect(kind, n, n.host, bandwidth)
		case !isGPUClass(link.Class):
			f.connect(kind, n, f.nvswitch, bandwidth)
		}
	}
}

func (f *fabric) connect(kind LinkKind, a, b *node, bandwidth float64) {
	f.addLink(kind, a, b, bandwidth)
	f.addLink(kind, b, a, bandwidth)
}

// addLink adds bandwidth to the link of a kind between two nodes, which it creates if need be.
func (f *fabric) addLink(kind LinkKind, from, to *node, bandwidth float64) {
	if from == to || bandwidth == 0 {
		return
	}
	if i := f.find(kind, from, to); i != Unset {
		f.links[i].Bandwidth += bandwidth
		return
	}
	from.links = append(from.links, len(f.links))
	f.links = append(f.links, Link{
		Name: fmt.Sprintf("%s %s>%s", kind, from.name, to.name), Kind: kind, Bandwidth: bandwidth,
		from: from, to: to, hop: hopType(kind, from, to),
	})
}

// find returns the index of a link, or Unset.
func (f *fabric) find(kind LinkKind, from, to *node) int {
	for _, i := range from.links {
		if f.links[i].to == to && f.links[i].Kind == kind {
			return i
		}
	}
	return Unset
}

func hopType(kind LinkKind, from, to *node) PathType {
	switch {
	case kind == NVLink || kind == XGMI:
		return NVL
	case kind == ChipToChip:
		return C2C
	case kind == Socket:
		return SYS
	case kind == Wire:
		return LOC
	case from.kind == cpuNode || to.kind == cpuNode:
		return PHB
	case from.kind == switchNode && to.kind == switchNode:
		return PXB
	}
	return PIX
}
