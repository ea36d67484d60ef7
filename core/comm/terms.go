package comm

import (
	"cmp"
	"crypto/rand"
	"slices"
	"sync"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/core/fault"
	"tutti/device"
	"tutti/graph/choice"
)

// member is what a rank tells the others at init.
type member struct {
	Device device.Info
	// Process is the same for the ranks of one process, across pid namespaces.
	Process string
	// Sharers is the most ranks that run at once on the GPU in any of the process's communicators.
	Sharers                                         int
	StreamQueues                                    int
	Limits                                          choice.Limits
	DisableP2P, DisableSHM, DisableNVB, DisableNVLS bool
	P2PLevel                                        string
	WantsDump                                       bool
}

var thisProcess = sync.OnceValue(rand.Text)

func (c *Comm) introduce() member {
	s := c.settings
	return member{
		Device: c.device.Info(), Process: thisProcess(), Sharers: neighbours.most(c.device), StreamQueues: s.StreamQueues,
		Limits: choice.Limits{
			Algorithms: s.Algorithms, Protocols: s.Protocols, Invariant: s.Invariant,
			MinLanes: cmp.Or(s.MinBlocks, c.config.MinBlocks), MaxLanes: cmp.Or(s.MaxBlocks, c.config.MaxBlocks),
		},
		DisableP2P: s.DisableP2P, DisableSHM: s.DisableSHM, DisableNVB: s.DisableNVB, DisableNVLS: !s.NVLS,
		P2PLevel: s.Topology.P2PLevel, WantsDump: s.Topology.DumpFile != "",
	}
}

// terms is what all ranks work by: where their settings differ, the most restrictive.
type terms struct {
	choice.Limits
	disableP2P, disableSHM, disableNVB, canMulticast bool
	// p2pLevels holds each value of NCCL_P2P_LEVEL once.
	p2pLevels []string
	// sharers counts, for each rank, the ranks that run at once on its GPU.
	sharers []int
	// lanesThatFit keeps all of those ranks' blocks resident together.
	lanesThatFit int
	// takeTurns is set if some GPU is switched between processes.
	takeTurns bool
	// shareProcesses is set if some process has several ranks.
	shareProcesses bool
}

func reconcile(members []member) (terms, error) {
	t := terms{Limits: members[0].Limits, canMulticast: true}
	for rank, m := range members {
		if m.Device.IsGPU() != members[0].Device.IsGPU() {
			return t, fault.InvalidUsage.Errorf("rank 0 is on %s but rank %d on %s: see TUTTI_DEVICE", members[0].Device.Name, rank, m.Device.Name)
		}
		t.disableP2P, t.disableSHM = t.disableP2P || m.DisableP2P, t.disableSHM || m.DisableSHM
		t.disableNVB, t.canMulticast = t.disableNVB || m.DisableNVB, t.canMulticast && m.Device.CanMulticast && !m.DisableNVLS
		if !slices.Contains(t.p2pLevels, m.P2PLevel) {
			t.p2pLevels = append(t.p2pLevels, m.P2PLevel)
		}
		t.shareProcesses = t.shareProcesses || slices.ContainsFunc(members[:rank], func(other member) bool { return other.Process == m.Process })
		t.Invariant = t.Invariant || m.Limits.Invariant
		t.MinLanes = min(t.MinLanes, m.Limits.MinLanes)
		t.MaxLanes = config.TighterLimit(t.MaxLanes, m.Limits.MaxLanes)
		if err := cmp.Or(narrow(&t.Algorithms, m.Limits.Algorithms, "NCCL_ALGO", rank),
			narrow(&t.Protocols, m.Limits.Protocols, "NCCL_PROTO", rank), t.budget(members, rank)); err != nil {
			return t, err
		}
	}
	return t, nil
}

func narrow(common *config.Selection, theirs config.Selection, setting string, rank int) error {
	for kind := range common {
		if common[kind] &= theirs[kind]; common[kind] == 0 {
			return fault.InvalidUsage.Errorf("%s on rank %d allows nothing for %v that the ranks before it allow", setting, rank, coll.Kind(kind))
		}
	}
	return nil
}

// budget shares a rank's GPU among the ranks that run on it at once.
func (t *terms) budget(members []member, rank int) error {
	me := members[rank]
	sharers, threads := 0, 0
	for _, other := range members {
		switch {
		case !me.Device.IsGPU() || other.Device.UUID != me.Device.UUID:
		case other.Process == me.Process:
			sharers, threads = sharers+1, threads+1
		case me.Device.IsConcurrent:
			sharers++
		default:
			t.takeTurns = true
		}
	}
	// Two streams in one queue could put a rank's kernel behind a kernel that waits for it.
	if threads > me.StreamQueues {
		return fault.InvalidUsage.Errorf("the process of rank %d has %d ranks on one GPU, but only %d independent streams: set CUDA_DEVICE_MAX_CONNECTIONS=32",
			rank, threads, me.StreamQueues)
	}
	if sharers > me.Device.Lanes {
		return fault.InvalidUsage.Errorf("%d ranks share the GPU of rank %d, which can run only %d at once", sharers, rank, me.Device.Lanes)
	}
	t.sharers = append(t.sharers, max(sharers, me.Sharers, 1))
	t.lanesThatFit = config.TighterLimit(t.lanesThatFit, max(me.Device.Lanes/t.sharers[rank], 1))
	return nil
}
