package comm

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
	"tutti/graph/topo"
	"tutti/transport/memlink"
)

// link connects the ranks. Where peer access fails its test, all ranks model the machine without it,
// and try again.
func (s *creation) link() error {
	s.denied = map[[2]int]bool{}
	for {
		if err := s.model(); err != nil {
			return err
		}
		routes, err := s.routes()
		if err != nil {
			return err
		}
		s.geometry = s.machine.Geometry(s.terms.Limits, s.terms.lanesThatFit)
		var failures []memlink.Failure
		s.nearDevice(func() {
			s.made.links, failures, err = memlink.Connect(s.ctx, memlink.Options{Mesh: s.made.mesh, Device: s.device, Geometry: s.geometry, Routes: routes})
		})
		if err != nil || len(failures) == 0 {
			return err
		}
		s.ruleOut(failures, routes)
	}
}

func (s *creation) routes() ([][]memlink.Route, error) {
	routes := make([][]memlink.Route, s.ranks)
	for from := range routes {
		for to := range s.ranks {
			route := s.route(from, to)
			if route.Place == device.OnHost && from != to && s.terms.disableSHM {
				return nil, fault.InvalidUsage.Errorf("ranks %d and %d have no peer access, and NCCL_SHM_DISABLE forbids host memory", from, to)
			}
			routes[from] = append(routes[from], route)
		}
	}
	return routes, nil
}

func (s *creation) route(from, to int) memlink.Route {
	if system := s.machine.System; system != nil {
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
	before := len(s.denied)
	for _, f := range failures {
		if routes[f.Rank][f.Peer].Home == f.Peer {
			s.denied[[2]int{f.Rank, f.Peer}] = true
		}
	}
	s.terms.disableNVB = s.terms.disableNVB || len(s.denied) == before
	// Many machines have no peer access. One that offers it and loses the data is worth a warning.
	if i := slices.IndexFunc(failures, func(f memlink.Failure) bool { return f.IsSilent }); i >= 0 && s.rank == 0 && !s.hasWarned {
		s.hasWarned = true
		s.log.Alert("peer access between rank %d and rank %d loses data, so they take another way; check ACS and the IOMMU", failures[i].Rank, failures[i].Peer)
	}
	for _, f := range failures {
		if f.Rank == s.rank {
			s.log.Info(diag.Init, "no peer access between rank %d and rank %d: %s", f.Rank, f.Peer, f.Cause)
		}
	}
}

func (s *creation) describeLinks() string {
	var direct, relayed, staged []int
	for peer := range s.ranks {
		switch route := s.route(s.rank, peer); {
		case peer == s.rank:
		case route.Place == device.OnHost:
			staged = append(staged, peer)
		case route.Home == peer:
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
	if s.machine.System != nil && unix.SchedGetaffinity(0, &before) == nil {
		for _, cpu := range s.machine.System.Affinity(s.rank) {
			if before.IsSet(cpu) || s.settings.Topology.IgnoreAffinity {
				near.Set(cpu)
			}
		}
	}
	if near.Count() > 0 && unix.SchedSetaffinity(0, &near) == nil {
		s.log.Info(diag.Graph, "rank %d allocates on %d processors of NUMA node %d", s.rank, near.Count(), s.machine.System.NUMA(s.rank))
		defer func() { _ = unix.SchedSetaffinity(0, &before) }()
	}
	work()
}
