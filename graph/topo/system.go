package topo

import (
	"fmt"
	"slices"
)

// Options are the settings that paths depend on. The zero value gives NCCL's defaults, but for PXN.
type Options struct {
	P2PLevel   Level // NCCL_P2P_LEVEL
	GDRLevel   Level // NCCL_NET_GDR_LEVEL
	NVBDisable bool  // NCCL_NVB_DISABLE
	// PXN lets a rank reach a NIC through the GPU of another rank.
	PXN bool
	// PeerDenied, if set, rules out peer access between two ranks, in both directions: because the driver
	// refuses it, or because it failed its test. Only New calls it.
	PeerDenied func(a, b int) bool
}

// System is a machine as the ranks of one communicator see it. It never changes, so goroutines may share it.
// Its methods take ranks from 0 to Ranks()-1.
type System struct {
	*fabric
	options  Options
	ranks    []rank
	arrivals [][]int  // by source node; see arrivalsFrom
	pairs    [][]pair // by sender, then receiver
}

type rank struct {
	*node
	uuid string
	mig  bool
}

// New works out the paths among ranks, whose GPUs must all be in the description. Ranks may share a GPU.
func New(m *Machine, ranks []Device, options Options) (*System, error) {
	if len(ranks) > maxRanks {
		return nil, fmt.Errorf("%d ranks on one machine are more than the limit of %d", len(ranks), maxRanks)
	}
	trimmed, err := m.Trim(ranks)
	if err != nil {
		return nil, err
	}
	s := &System{fabric: newFabric(trimmed), options: options}
	for _, device := range ranks {
		n := s.byBusID[device.BusID]
		split := slices.ContainsFunc(ranks, func(d Device) bool { return d.BusID == device.BusID && d.UUID != device.UUID })
		s.ranks = append(s.ranks, rank{n, device.UUID, split || n.gpu.MIG})
	}
	s.arrivals = make([][]int, len(s.nodes))
	for _, source := range slices.Concat(s.gpus, s.cpus, s.ports) {
		s.arrivals[source.index] = s.arrivalsFrom(source)
	}
	s.connectPairs()
	return s, nil
}

// Ranks returns the number of ranks.
func (s *System) Ranks() int { return len(s.ranks) }

// Links returns every directed link. The result must not be changed.
func (s *System) Links() []Link { return s.links }

// Dev returns the number that graph files use for a rank's GPU.
func (s *System) Dev(rank int) int { return s.ranks[rank].gpu.Dev }

// SM returns ten times the compute capability of a rank's GPU, or 0 if it is AMD's or not known.
func (s *System) SM(rank int) int { return s.ranks[rank].gpu.capability() }

// NUMA returns the node nearest to a rank's GPU, or -1 if it is not known.
func (s *System) NUMA(rank int) int { return s.ranks[rank].host.cpu.NUMA }

// Affinity returns the processors of that node. They may lie outside the process's own affinity.
func (s *System) Affinity(rank int) CPUSet { return s.ranks[rank].host.cpu.Affinity }

// ToHost returns the path from a rank to host memory on the NUMA node of owner.
func (s *System) ToHost(rank, owner int) Path {
	return s.through(s.ranks[rank].node, s.ranks[owner].host)
}

// FromHost returns the path from host memory on the NUMA node of owner to a rank.
func (s *System) FromHost(owner, rank int) Path {
	return s.through(s.ranks[owner].host, s.ranks[rank].node)
}

// ToSwitch returns the link from a rank's GPU to the NVSwitch. Its type is DIS if there is none.
func (s *System) ToSwitch(rank int) Path { return s.overNVLink(s.ranks[rank].node, s.nvswitch) }

// FromSwitch returns the link from the NVSwitch to a rank's GPU. Its type is DIS if there is none.
func (s *System) FromSwitch(rank int) Path { return s.overNVLink(s.nvswitch, s.ranks[rank].node) }

func (s *System) overNVLink(from, to *node) Path {
	if link := s.find(NVLink, from, to); link != Unset {
		return s.pathOver(link)
	}
	return noPath()
}

// OneSwitch reports whether every rank has a whole GPU that is wired to the NVSwitch.
// It tells of wiring alone: ranks may still share a GPU, or lack peer access.
func (s *System) OneSwitch() bool {
	for i, r := range s.ranks {
		if r.mig || s.ToSwitch(i).Type == DIS {
			return false
		}
	}
	return len(s.ranks) > 0
}
