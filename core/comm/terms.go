package comm

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"hash/fnv"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"tutti/core/bootstrap"
	"tutti/core/coll"
	"tutti/core/config"
	"tutti/core/fault"
	"tutti/core/status"
	"tutti/graph/choice"
)

// tenant holds digests of a rank's GPU, process and processors. Ranks that call themselves different machines
// may still share those.
type tenant [3]uint64

const (
	tenantGPU = iota
	tenantProcess
	tenantProcessors
)

func processorsName() string {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getpid(), &allowed)
	host, _ := os.Hostname()
	return fmt.Sprint(host, allowed)
}

var thisProcess = sync.OnceValue(rand.Text)

func digest(text string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return hash.Sum64()
}

// share is what a rank's GPU allows it, given the other ranks on it.
type share struct {
	// LanesThatFit keeps the blocks of all ranks that run at once resident together.
	LanesThatFit int
	// TakesTurns is set if the GPU is switched between processes.
	TakesTurns bool
	// SharesProcess is set if the process has several ranks.
	SharesProcess bool
	Refusal       string
}

// wishes is what a rank tells the others at init.
type wishes struct {
	share
	Files                                            fileTerms
	IsGPU                                            bool
	RulesDigest                                      uint64
	DeviceName, P2PLevel                             string
	Limits                                           choice.Limits
	DisableP2P, DisableSHM, DisableNVB, CanMulticast bool
	WantsDump, KeepsToRails, IsFrugal, IsEager       bool
	AsTransfers                                      bool
}

// terms is what all ranks work by: where their wishes differ, the most restrictive.
type terms struct {
	wishes
	// p2pLevels holds each value of NCCL_P2P_LEVEL once.
	p2pLevels []string
}

func (s *creation) agree() error {
	info, settings := s.device.Info(), s.settings
	tenants, err := bootstrap.AllGather(s.ctx, s.made.mesh, tenant{digest(info.UUID), digest(thisProcess()), digest(processorsName())})
	if err != nil {
		return err
	}
	all, err := poll(s, wishes{
		share: s.budget(tenants), Files: s.readFiles(), RulesDigest: digest(fmt.Sprint(settings.Tuning)), IsGPU: info.IsGPU(), DeviceName: info.Name, P2PLevel: settings.Topology.P2PLevel,
		Limits: choice.Limits{
			Algorithms: settings.Algorithms, Protocols: settings.Protocols, Invariant: settings.Invariant,
			MinLanes: s.config.MinBlocks, MaxLanes: s.config.MaxBlocks, MaxMulticastLanes: s.config.MaxMulticastBlocks, BufferBytes: settings.Launch.BufferBytes,
		},
		AsTransfers: settings.RCCL.AsTransfers, DisableP2P: settings.DisableP2P, DisableSHM: settings.DisableSHM, DisableNVB: settings.DisableNVB,
		CanMulticast: info.CanMulticast && settings.NVLS, WantsDump: settings.Topology.DumpFile != "", KeepsToRails: settings.Network.CrossNIC == 0,
		IsFrugal: s.config.IsFrugal, IsEager: settings.Launch.ConnectsAtInit || neighbours.most(s.device) == 0,
	})
	if err != nil {
		return err
	}
	s.terms.wishes = all[0].Value
	for _, v := range all {
		if err := s.terms.admit(v.Rank, v.Value); err != nil {
			return err
		}
	}
	if s.terms.Limits.Invariant && s.ranks > choice.MaxInvariantRanks {
		return fault.InvalidUsage.Errorf("TUTTI_INVARIANT=1 serves up to %d ranks, and there are %d", choice.MaxInvariantRanks, s.ranks)
	}
	return nil
}

func (t *terms) admit(rank int, w wishes) error {
	if w.IsGPU != t.IsGPU {
		return fault.InvalidUsage.Errorf("rank 0 is on %s but rank %d on %s: see TUTTI_DEVICE", t.DeviceName, rank, w.DeviceName)
	}
	if w.Refusal != "" {
		return fault.InvalidUsage.Errorf("rank %d: %s", rank, w.Refusal)
	}
	if w.RulesDigest != t.RulesDigest {
		return fault.InvalidUsage.Errorf("rank 0 and rank %d have different rules in TUTTI_TUNING_FILE", rank)
	}
	if err := t.Files.admit(rank, w.Files); err != nil {
		return err
	}
	t.DisableP2P, t.DisableSHM, t.DisableNVB = t.DisableP2P || w.DisableP2P, t.DisableSHM || w.DisableSHM, t.DisableNVB || w.DisableNVB
	t.CanMulticast, t.WantsDump, t.KeepsToRails = t.CanMulticast && w.CanMulticast, t.WantsDump || w.WantsDump, t.KeepsToRails || w.KeepsToRails
	t.TakesTurns, t.SharesProcess, t.LanesThatFit = t.TakesTurns || w.TakesTurns, t.SharesProcess || w.SharesProcess, min(t.LanesThatFit, w.LanesThatFit)
	t.AsTransfers = t.AsTransfers || w.AsTransfers
	if !slices.Contains(t.p2pLevels, w.P2PLevel) {
		t.p2pLevels = append(t.p2pLevels, w.P2PLevel)
	}
	t.IsFrugal, t.IsEager = t.IsFrugal || w.IsFrugal, t.IsEager || w.IsEager
	limits := &t.Limits
	limits.BufferBytes = config.TighterLimit(limits.BufferBytes, w.Limits.BufferBytes)
	limits.MaxMulticastLanes = config.TighterLimit(limits.MaxMulticastLanes, w.Limits.MaxMulticastLanes)
	limits.Invariant = limits.Invariant || w.Limits.Invariant
	limits.MinLanes, limits.MaxLanes = min(limits.MinLanes, w.Limits.MinLanes), config.TighterLimit(limits.MaxLanes, w.Limits.MaxLanes)
	return cmp.Or(narrow(&limits.Algorithms, w.Limits.Algorithms, "NCCL_ALGO", rank), narrow(&limits.Protocols, w.Limits.Protocols, "NCCL_PROTO", rank))
}

func narrow(common *config.Selection, theirs config.Selection, setting string, rank int) error {
	for kind := range common {
		if common[kind] &= theirs[kind]; common[kind] == 0 {
			return fault.InvalidUsage.Errorf("%s on rank %d allows nothing for %v that the ranks before it allow", setting, rank, coll.Kind(kind))
		}
	}
	return nil
}

// budget shares this rank's GPU among the ranks that run on it at once.
func (s *creation) budget(tenants []tenant) (mine share) {
	info, me, rivals := s.device.Info(), tenants[s.rank], 0
	for rank, other := range tenants {
		if other[tenantProcessors] == me[tenantProcessors] {
			rivals++
		}
		mine.SharesProcess = mine.SharesProcess || rank != s.rank && other[tenantProcess] == me[tenantProcess]
		switch {
		case !info.IsGPU() || other[tenantGPU] != me[tenantGPU]:
		case other[tenantProcess] == me[tenantProcess]:
			s.sharers, s.threads = s.sharers+1, s.threads+1
		case info.IsConcurrent:
			s.sharers++
		default:
			mine.TakesTurns = true
		}
	}
	// Two streams in one queue could put a rank's kernel behind a kernel that waits for it.
	if queues := s.settings.StreamQueues; s.threads > queues {
		mine.Refusal = fmt.Sprintf("its process has %d ranks on one GPU, but only %d independent streams: set CUDA_DEVICE_MAX_CONNECTIONS=32, or for HIP GPU_MAX_HW_QUEUES", s.threads, queues)
	} else if s.settings.Launch.NeedsOwnGPU && (s.sharers > 1 || mine.TakesTurns) {
		mine.Refusal = "another rank is on its GPU, and NCCL_MULTI_RANK_GPU_ENABLE is 0"
	} else if s.sharers > info.Lanes {
		mine.Refusal = fmt.Sprintf("%d ranks share its GPU, which can run only %d at once", s.sharers, info.Lanes)
	}
	s.processors = runtime.NumCPU() / rivals
	s.sharers = max(s.sharers, neighbours.most(s.device), 1)
	mine.LanesThatFit = min(max(info.Lanes/s.sharers, 1), status.MaxLanes)
	return mine
}
