package topo

import (
	"cmp"
	"slices"
)

// NICRoute says how a rank uses a network port.
type NICRoute struct {
	// Path is the best path from the GPU to the port, whether or not GPUDirect is used on it.
	Path Path
	// GDR is set if the NIC may write GPU memory, and GDRRead if it had better read it as well.
	GDR, GDRRead bool
	// Via is the rank whose GPU the NIC accesses on a PXN path, or Unset.
	Via int
	// Out and In are what sending and receiving really load. Without GPUDirect they pass through host memory.
	Out, In Path
}

// Nets returns the network ports. The methods below take an index into them.
func (s *System) Nets() []Net {
	nets := make([]Net, len(s.ports))
	for i, port := range s.ports {
		nets[i] = port.net
	}
	return nets
}

// NIC returns the route between a rank and a port.
func (s *System) NIC(rank, net int) NICRoute {
	route := s.ownRoute(rank, net)
	if !s.options.PXN || route.Path.Type <= PXB {
		return route
	}
	gpu, port := s.ranks[rank].node, s.ports[net]
	for via, relay := range s.ranks {
		if s.Path(rank, via).Type != NVL || !s.Peer(rank, via).Direct {
			continue
		}
		near := s.ownRoute(via, net)
		out, in := s.through(gpu, relay.node, port), s.through(port, relay.node, gpu)
		out.Type, in.Type = PXN, PXN
		if near.GDRRead && near.Path.Type <= PXB && (route.Path.Type > PXN || out.Bandwidth > route.Path.Bandwidth) {
			route = NICRoute{Path: out, GDR: true, GDRRead: true, Via: via, Out: out, In: in}
		}
	}
	return route
}

// ownRoute returns the route between a rank and a port that involves no other GPU.
func (s *System) ownRoute(rank, net int) NICRoute {
	gpu, port := s.ranks[rank].node, s.ports[net]
	route := NICRoute{Path: s.through(gpu, port), Via: Unset}
	distance := route.Path.Type
	if distance == P2C {
		distance = C2C
	}
	route.GDR = gpu.gpu.GDR && port.net.GDR && distance <= s.options.GDRLevel.or(PXB)
	route.GDRRead = route.GDR && s.readsWell(rank)

	route.Out, route.In = s.through(gpu, gpu.host, port), s.through(port, gpu.host, gpu)
	if route.GDR {
		route.In = s.through(port, gpu)
	}
	if route.GDRRead {
		route.Out = route.Path
	}
	return route
}

// readsWell reports whether a NIC's reads from a GPU are fast. Before Ampere they are slow
// while traffic between GPUs is on PCIe too.
func (s *System) readsWell(rank int) bool {
	hasNVLink := slices.ContainsFunc(s.pairs[rank], func(p pair) bool { return p.path.Type == NVL })
	return s.SM(rank) >= 80 || s.ranks[rank].gpu.GCN != "" || len(s.gpus) == 1 || hasNVLink
}

// NearestNICs returns the ports to which a rank has the widest path, and among those the best type.
// Ranks that have the same ports get them rotated, so that their first choices differ.
func (s *System) NearestNICs(rank int) []int {
	nearest := s.nearestPorts(rank)
	if len(nearest) < 2 {
		return nearest
	}
	turn := 0
	for earlier := range rank {
		if slices.Equal(s.nearestPorts(earlier), nearest) {
			turn = (turn + 1) % len(nearest)
		}
	}
	return slices.Concat(nearest[turn:], nearest[:turn])
}

func (s *System) nearestPorts(rank int) []int {
	var nearest []int
	best := noPath()
	for net, port := range s.ports {
		path := s.through(s.ranks[rank].node, port)
		switch cmp.Or(cmp.Compare(best.Bandwidth, path.Bandwidth), cmp.Compare(path.Type, best.Type)) {
		case -1:
			best, nearest = path, []int{net}
		case 0:
			nearest = append(nearest, net)
		}
	}
	return nearest
}
