package comm

import (
	"cmp"
	"slices"
	"sync/atomic"

	"tutti/core/bootstrap"
	"tutti/graph/choice"
	"tutti/graph/topo"
	"tutti/transport"
	"tutti/transport/proxy"
)

// maxWays bounds the ports of one link.
const maxWays = 4

// outlet is how a rank reaches the network.
type outlet struct {
	// Ports holds indexes into the rank's own network's.
	Ports []int `json:"p"`
	// IsRelayed is set if they lie next to another rank's GPU, which had then better own the rail.
	IsRelayed bool `json:"r,omitempty"`
}

// router picks the ports of each link, and the place of its slots.
type router struct {
	rank    int
	outlets []outlet
	// homes gives, for each port, proxy.Route's Home.
	homes        []int
	keepsToRails bool
	avoidsGPUs   atomic.Bool
}

func (r *router) route(peer int) proxy.Route {
	mine, theirs := r.outlets[r.rank].Ports, r.outlets[peer].Ports
	if r.keepsToRails {
		mine = r.outlets[min(r.rank, peer)].Ports
		theirs = mine
	}
	route := proxy.Route{Ports: make([]int, max(len(mine), len(theirs))), Home: r.homes[mine[0]%len(r.homes)]}
	for i := range route.Ports {
		if route.Ports[i] = mine[i%len(mine)] % len(r.homes); r.homes[route.Ports[i]] != route.Home || r.avoidsGPUs.Load() {
			route.Home = proxy.OnHost
		}
	}
	return route
}

// modelCluster tells all ranks how each reaches the network, and what each node is like inside.
func (s *creation) modelCluster() (err error) {
	ports := s.ports()
	mine, homes := s.findOutlet(ports)
	s.router = &router{rank: s.rank, homes: homes, keepsToRails: s.terms.KeepsToRails}
	if s.router.outlets, err = bootstrap.AllGather(s.ctx, s.made.mesh, mine); err != nil {
		return err
	}
	s.cluster = choice.Cluster{Rails: s.ranks, Network: choice.RDMA}
	for _, node := range s.nodes {
		owners := slices.DeleteFunc(slices.Clone(node), func(rank int) bool { return s.router.outlets[rank].IsRelayed })
		relayed := slices.DeleteFunc(slices.Clone(node), func(rank int) bool { return !s.router.outlets[rank].IsRelayed })
		s.cluster.Nodes, s.cluster.Rails = append(s.cluster.Nodes, append(owners, relayed...)), min(s.cluster.Rails, max(len(owners), 1))
	}
	type report struct {
		Inside    choice.Summary
		Bandwidth float64
	}
	reports, err := poll(s, report{s.inside.Summary(), s.bandwidthThrough(ports, mine)})
	if err != nil {
		return err
	}
	s.cluster.Network.Bandwidth = reports[0].Value.Bandwidth
	for _, r := range reports {
		s.cluster.Inside, s.cluster.Network.Bandwidth = append(s.cluster.Inside, r.Value.Inside), min(s.cluster.Network.Bandwidth, r.Value.Bandwidth)
	}
	if s.usesTCP() {
		s.cluster.Network = choice.TCP
	}
	s.machine = choice.Across(s.cluster)
	return nil
}

// bandwidthThrough returns the bytes a microsecond that this rank gets if all its node's owners send.
func (s *creation) bandwidthThrough(ports []transport.Port, mine outlet) (bandwidth float64) {
	const unknownMegabits = 10_000
	for _, port := range mine.Ports {
		users := 0
		for _, rank := range s.made.nodeRanks {
			if other := s.router.outlets[rank]; !other.IsRelayed && slices.Contains(other.Ports, port) {
				users++
			}
		}
		bandwidth += float64(cmp.Or(ports[port].Megabits, unknownMegabits)) / 8 / float64(max(users, 1))
	}
	return bandwidth
}

// findOutlet picks this rank's ports: those nearest to its GPU, or else those that PXN brings near.
// Where nothing tells them apart, the node's ranks share them out.
func (s *creation) findOutlet(ports []transport.Port) (mine outlet, homes []int) {
	homes = slices.Repeat([]int{proxy.OnHost}, len(ports))
	var relayed []int
	if system := s.inside.System; system != nil {
		portOf := func(net int) int {
			found := system.Nets()[net]
			return slices.IndexFunc(ports, func(p transport.Port) bool { return p.Name == found.Name && p.Port == found.Port })
		}
		for net := range system.Nets() {
			if port, route := portOf(net), system.NIC(s.seat(), net); port >= 0 && route.Via != topo.Unset {
				homes[port], relayed = s.made.nodeRanks[route.Via], append(relayed, port)
			} else if port >= 0 && route.GDRRead {
				homes[port] = s.rank
			}
		}
		for _, net := range system.NearestNICs(s.seat()) {
			if port := portOf(net); port >= 0 {
				mine.Ports = append(mine.Ports, port)
			}
		}
	}
	if mine.IsRelayed = len(relayed) > 0 && !slices.Contains(homes, s.rank); mine.IsRelayed {
		// One relay, so that the link's slots have one home. Of those nearest, if they have one.
		if nearest := slices.DeleteFunc(mine.Ports, func(port int) bool { return homes[port] == proxy.OnHost }); len(nearest) > 0 {
			relayed = nearest
		}
		home := homes[relayed[s.seat()%len(relayed)]]
		mine.Ports = slices.DeleteFunc(relayed, func(port int) bool { return homes[port] != home })
	}
	if len(mine.Ports) == 0 {
		for port := s.seat() % len(ports); port < len(ports); port += len(s.made.nodeRanks) {
			mine.Ports = append(mine.Ports, port)
		}
	}
	mine.Ports = mine.Ports[:min(len(mine.Ports), maxWays)]
	return mine, homes
}
