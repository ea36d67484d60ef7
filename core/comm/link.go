package comm

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"tutti/core/diag"
	"tutti/device"
	"tutti/graph/topo"
	"tutti/transport/memlink"
)

// link connects the ranks of each node. Where peer access fails its test, the node's ranks model it
// without that, and all ranks try again, since the geometry may change.
func (s *creation) link() error {
	s.denied = map[[2]int]bool{}
	for {
		if err := s.model(); err != nil {
			return err
		}
		s.geometry = s.machine.Geometry(s.terms.Limits, s.terms.LanesThatFit)
		mine, err := s.linkNode()
		if err != nil {
			return err
		}
		outcomes := []voice[outcome]{{Value: mine}}
		if s.spansNodes() {
			if outcomes, err = poll(s, mine); err != nil {
				return err
			}
		}
		worst := slices.MaxFunc(outcomes, func(a, b voice[outcome]) int { return int(a.Value - b.Value) }).Value
		if worst == linked {
			return nil
		}
		if s.made.links != nil {
			s.made.links.Close()
			s.made.links = nil
		}
		if s.sharesNoMemory = worst == needsHostMemory; s.sharesNoMemory {
			if err := s.layOut(); err != nil {
				return err
			}
		}
	}
}

// furnishLinks gives a process's first communicator on a GPU all its slots at once, while there is surely room.
// So do links through a third GPU, whose rank may leave before they are used.
func (s *creation) furnishLinks() error {
	bulk := s.made.links.Bulk
	if bulk == nil {
		return nil
	}
	bulk.Serve()
	for seat := range s.made.nodeRanks {
		if home := s.route(s.seat(), seat).Home; s.terms.IsEager || home != seat && home != s.seat() {
			return bulk.Furnish(s.ctx, memlink.Everyone)
		}
	}
	return nil
}

// outcome is how a node's attempt to link its ranks has ended.
type outcome int

const (
	linked outcome = iota
	hasFailedTest
	// needsHostMemory means that NCCL_SHM_DISABLE leaves some pair only the network.
	needsHostMemory
)

func (s *creation) linkNode() (_ outcome, err error) {
	routes := make([][]memlink.Route, s.made.node.Ranks())
	for from := range routes {
		for to := range routes {
			route := s.route(from, to)
			if route.Place == device.OnHost && from != to && s.terms.DisableSHM {
				return needsHostMemory, nil
			}
			routes[from] = append(routes[from], route)
		}
	}
	var failures []memlink.Failure
	s.nearDevice(func() {
		s.made.links, failures, err = memlink.Connect(s.ctx, memlink.Options{Mesh: s.made.node, Device: s.device, Geometry: s.geometry, Routes: routes})
	})
	if len(failures) == 0 {
		return linked, err
	}
	s.ruleOut(failures, routes)
	return hasFailedTest, err
}

func (s *creation) route(from, to int) memlink.Route {
	if system := s.inside.System; system != nil {
		switch peer := system.Peer(from, to); {
		case peer.Direct:
			return memlink.Route{Place: device.OnDevice, Home: to, Pulls: peer.Read && system.Peer(to, from).Read}
		case peer.Via != topo.Unset:
			return memlink.Route{Place: device.OnDevice, Home: peer.Via}
		}
	}
	return memlink.Route{Place: device.OnHost, Home: from}
}

// ruleOut denies the direct pairs that failed. If there were none, it was the relays.
func (s *creation) ruleOut(failures []memlink.Failure, routes [][]memlink.Route) {
	before, ranks := len(s.denied), s.made.nodeRanks
	for _, f := range failures {
		if routes[f.Rank][f.Peer].Home == f.Peer {
			s.denied[[2]int{f.Rank, f.Peer}] = true
		}
	}
	s.terms.DisableNVB = s.terms.DisableNVB || len(s.denied) == before
	// Many machines have no peer access. One that offers it and loses the data is worth a warning.
	if i := slices.IndexFunc(failures, func(f memlink.Failure) bool { return f.IsSilent }); i >= 0 && s.seat() == 0 && !s.hasWarned {
		s.hasWarned = true
		s.log.Alert("peer access between rank %d and rank %d loses data, so they take another way; check ACS and the IOMMU",
			ranks[failures[i].Rank], ranks[failures[i].Peer])
	}
	for _, f := range failures {
		if f.Rank == s.seat() {
			s.log.Info(diag.Init, "no peer access between rank %d and rank %d: %s", ranks[f.Rank], ranks[f.Peer], f.Cause)
		}
	}
}

func (s *creation) describeLinks() string {
	var direct, relayed, staged []int
	for seat, peer := range s.made.nodeRanks {
		switch route := s.route(s.seat(), seat); {
		case peer == s.rank:
		case route.Place == device.OnHost:
			staged = append(staged, peer)
		case route.Home == seat:
			direct = append(direct, peer)
		default:
			relayed = append(relayed, peer)
		}
	}
	return fmt.Sprintf("ranks %v via P2P, %v via P2P/indirect, %v via SHM", direct, relayed, staged)
}

// nearDevice runs work on the processors next to the GPU, so that host memory is taken from their
// node. It is called on a thread of Tutti's own.
func (s *creation) nearDevice(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, near unix.CPUSet
	if s.inside.System != nil && unix.SchedGetaffinity(0, &before) == nil {
		for _, cpu := range s.inside.System.Affinity(s.seat()) {
			if before.IsSet(cpu) || s.settings.Topology.IgnoreAffinity {
				near.Set(cpu)
			}
		}
	}
	if near.Count() > 0 && unix.SchedSetaffinity(0, &near) == nil {
		s.log.Info(diag.Graph, "rank %d allocates on %d processors of NUMA node %d", s.rank, near.Count(), s.inside.System.NUMA(s.seat()))
		defer func() { _ = unix.SchedSetaffinity(0, &before) }()
	}
	work()
}
