package choice

import (
	"cmp"
	"slices"

	"tutti/core/coll"
	"tutti/transport/fifo"
)

// NCCL's numbers for its algorithms.
const (
	ncclTree = iota
	ncclRing
	ncclCollNetDirect
	ncclCollNetChain
	ncclNVLS
	ncclNVLSTree
	ncclPAT
	ncclAlgorithms
)

var (
	// namesakes gives the family of each of NCCL's algorithms.
	namesakes     = [ncclAlgorithms]Family{Tree, Ring, CollNetDirect, CollNetChain, NVLS, NVLSTree, PAT}
	ncclProtocols = [fifo.Protocols]int{fifo.LL: 0, fifo.LL128: 1, fifo.Simple: 2}
)

// Costs is the table that an NCCL tuner plugin edits: microseconds by NCCL's number of the algorithm,
// and then of the protocol. An entry is that of the best option that it stands for, or Unusable.
//
// TwoShot stands under Ring. OneShot and Halving stand under Tree, or under PAT in an AllGather or a
// ReduceScatter. Editing an entry scales all its options alike. At 0 the family of NCCL's name comes first.
type Costs = [ncclAlgorithms][fifo.Protocols]float32

// Unusable marks an entry of Costs that cannot be chosen.
const Unusable = -1

// Tuner edits the costs of a call, and returns the lanes that it should take, or 0. As in NCCL, bytes
// is the size of a rank's largest buffer, and Gather, Scatter and AlltoAll are not tuned. It must
// answer alike on all ranks. If it makes every entry unusable, its edits are ignored.
type Tuner func(kind coll.Kind, bytes uint64, costs *Costs) (lanes int)

// entryOf returns the entry that stands for an option.
func entryOf(costs *Costs, kind coll.Kind, o Option) *float32 {
	algorithm := slices.Index(namesakes[:], o.Family)
	switch {
	case algorithm >= 0:
	case o.Family == TwoShot:
		algorithm = ncclRing
	case kind == coll.AllGather || kind == coll.ReduceScatter:
		algorithm = ncclPAT
	default:
		algorithm = ncclTree
	}
	return &costs[algorithm][ncclProtocols[o.Protocol]]
}

// tune asks the tuner about options, the best of which come first. It returns them as the tuner would
// have them, and whether it has edited a cost.
func (c *Chooser) tune(call Call, options []Option) (tuned []Option, isEdited bool) {
	var before Costs
	for algorithm := range before {
		before[algorithm] = [...]float32{Unusable, Unusable, Unusable}
	}
	for _, o := range slices.Backward(options) {
		*entryOf(&before, call.Kind, o) = float32(o.score(call.Kind))
	}
	after := before
	inputs, outputs := call.Kind.Extent(c.machine.Ranks(), true)
	lanes := c.Tuner(call.Kind, call.Bytes*uint64(max(inputs, outputs)), &after)

	factor := func(o Option) float64 {
		return float64(*entryOf(&after, call.Kind, o)) / float64(*entryOf(&before, call.Kind, o))
	}
	isUsable := func(o Option) bool { return factor(o) >= 0 }
	if !slices.ContainsFunc(options, isUsable) {
		after = before
	}
	isEdited = slices.ContainsFunc(options, func(o Option) bool { return factor(o) != 1 })
	options = prefer(options, isUsable)
	strangeness := func(o Option) int { return -min(slices.Index(namesakes[:], o.Family), 0) }
	slices.SortStableFunc(options, func(a, b Option) int {
		if factor(a) == 0 && factor(b) == 0 {
			return cmp.Compare(strangeness(a), strangeness(b))
		}
		return cmp.Compare(factor(a)*a.score(call.Kind), factor(b)*b.score(call.Kind))
	})
	if lanes > 0 {
		for i, o := range options {
			if narrowed, canRun := c.option(call, o.written, o.Protocol, lanes); canRun {
				options[i] = narrowed
			}
		}
	}
	return options, isEdited
}
