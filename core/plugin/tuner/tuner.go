// Package tuner lets a tuner plugin edit the costs from which an algorithm is chosen.
package tuner

import (
	"sync"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/plugin"
)

// Version 6 only adds a function at the end, which sets a chunk size of NCCL's protocols.
var kind = plugin.Kind{Name: "tuner", Symbol: "ncclTunerPlugin", Oldest: 2, Newest: 6}

// The table of costs has NCCL's algorithms as rows (Tree, Ring, CollNetDirect, CollNetChain, NVLS, NVLSTree,
// PAT) and its protocols as columns (LL, LL128, Simple).
const (
	algorithms, protocols                = 7, 3
	collNetChain, nvls, nvlsTree, simple = 3, 4, 5, 2
	unusable                             = -1
)

// functions gives each kind's ncclFunc_t. Tuners index their own tables by it, and NCCL asks them about no others.
var functions = map[coll.Kind]uintptr{coll.Broadcast: 0, coll.Reduce: 1, coll.AllGather: 2, coll.ReduceScatter: 3, coll.AllReduce: 4}

// shared is what the plugin reads and writes.
type shared struct {
	context uintptr
	// domains is an ncclNvlDomainInfo_v5_t, and constants an ncclTunerConstants_v5_t: the terms of NCCL's
	// cost model, which have no place in ours.
	domains                    struct{ count, fewestRanks, mostRanks int32 }
	constants                  [4*algorithms*protocols + 5*4*3]float64
	costs                      [algorithms][protocols]float32
	algorithm, protocol, lanes int32
}

// Tuner is a plugin's state for one communicator.
type Tuner struct {
	version               int
	getCollInfo, finalize plugin.Function

	lock   sync.Mutex
	shared *shared // nil once closed
}

// Open returns nil, and no error, if there is no tuner. It takes each node as an NVLink domain, with the
// ranks spread evenly.
func Open(settings config.Plugins, commID uint64, ranks, nodes int) (*Tuner, error) {
	table, isFound := kind.FindOrShare(settings.Tuner, settings.Net)
	if !isFound {
		return nil, nil
	}
	s := plugin.New[shared]()
	s.domains.count, s.domains.fewestRanks, s.domains.mostRanks = int32(nodes), int32(ranks/nodes), int32((ranks+nodes-1)/nodes)
	args := []uintptr{uintptr(ranks), uintptr(nodes), plugin.Logger(), plugin.Address(&s.context)}
	if table.Version >= 5 {
		args = []uintptr{args[3], uintptr(commID), args[0], args[1], args[2], plugin.Address(&s.domains), plugin.Address(&s.constants)}
	}
	if err := table.Function(0).Call(args...).Of("tuner init"); err != nil {
		plugin.Free(s)
		return nil, err
	}
	diag.Log(0).Info(diag.Init|diag.Tuning, "using the tuner %s (v%d)", table.Name(), table.Version)
	return &Tuner{version: table.Version, getCollInfo: table.Function(1), finalize: table.Function(2), shared: s}, nil
}

// Tune lets the plugin edit a call's costs, in microseconds, of which -1 marks what cannot be used and stays
// so. Bytes counts the larger of a rank's buffers. It returns the lanes that the plugin asks for, or 0. A plugin
// that fails changes nothing.
func (t *Tuner) Tune(kind coll.Kind, bytes uint64, costs *[7][3]float32) (lanes int) {
	t.lock.Lock()
	defer t.lock.Unlock()
	s := t.shared
	function, isTuned := functions[kind]
	if !isTuned || s == nil {
		return 0
	}
	s.costs, s.lanes = *costs, 0
	if t.ask(function, uintptr(bytes)) != 0 {
		return 0
	}
	for algorithm, row := range costs {
		for protocol, cost := range row {
			if edited := s.costs[algorithm][protocol]; cost != unusable {
				// A cost that is not a number rules its entry out.
				if costs[algorithm][protocol] = unusable; edited >= 0 {
					costs[algorithm][protocol] = edited
				}
			}
		}
	}
	return max(int(s.lanes), 0)
}

// ask presents the call as alone in its group, and its buffers as not registered.
func (t *Tuner) ask(function, bytes uintptr) plugin.Result {
	const callsInGroup, isRegistered = 1, 0
	s := t.shared
	costs, lanes := plugin.Address(&s.costs), plugin.Address(&s.lanes)
	switch t.version {
	case 2:
		s.algorithm, s.protocol = -1, -1
		result := t.getCollInfo.Call(s.context, function, bytes, s.offers(collNetChain), s.offers(nvls)|s.offers(nvlsTree),
			callsInGroup, plugin.Address(&s.algorithm), plugin.Address(&s.protocol), lanes)
		if uint32(s.algorithm) < algorithms && uint32(s.protocol) < protocols {
			s.costs[s.algorithm][s.protocol] = 0
		}
		return result
	case 3:
		return t.getCollInfo.Call(s.context, function, bytes, callsInGroup, costs, algorithms, protocols, lanes)
	default:
		return t.getCollInfo.Call(s.context, function, bytes, callsInGroup, costs, algorithms, protocols, isRegistered, lanes)
	}
}

func (s *shared) offers(algorithm int) uintptr {
	if s.costs[algorithm][simple] == unusable {
		return 0
	}
	return 1
}

// Close ends the plugin's state. Tune then changes nothing.
func (t *Tuner) Close() {
	t.lock.Lock()
	defer t.lock.Unlock()
	if t.shared != nil {
		t.finalize.Call(t.shared.context)
		plugin.Free(t.shared)
		t.shared = nil
	}
}
