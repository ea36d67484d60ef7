package choice_test

import (
	"fmt"
	"testing"

	"tutti/core/coll"
	"tutti/graph/choice"
)

// NCCL's numbers, from nccl_tuner.h.
const (
	tree, ring, collNetDirect, pat = 0, 1, 2, 6
	ll, ll128, simple              = 0, 1, 2
)

func TestTunerChangesTheChoice(t *testing.T) {
	force := func(algorithm, protocol, lanes int) choice.Tuner {
		return func(_ coll.Kind, _ uint64, costs *choice.Costs) int {
			if costs[algorithm][protocol] != choice.Unusable {
				costs[algorithm][protocol] = 0
			}
			return lanes
		}
	}
	forbid := func(algorithms ...int) choice.Tuner {
		return func(_ coll.Kind, _ uint64, costs *choice.Costs) int {
			for _, algorithm := range algorithms {
				costs[algorithm] = [...]float32{choice.Unusable, choice.Unusable, choice.Unusable}
			}
			return 0
		}
	}
	_, _, across := chooserAcross(evenCluster(4, 1, choice.TCP), choice.Limits{})
	host := choice.OnHost(4)
	inside := choice.New(host, host.Geometry(choice.Limits{}, 1), choice.Limits{})
	for i, c := range []struct {
		*choice.Chooser
		kind  coll.Kind
		tuner choice.Tuner
		want  string
	}{
		{across, coll.AllReduce, nil, "TwoShot Simple 4"},
		{across, coll.AllReduce, force(ring, simple, 0), "Ring Simple 4"},
		{across, coll.AllReduce, force(tree, ll128, 3), "Tree LL128 3"},
		{across, coll.AllReduce, force(tree, ll, 99), "Tree LL 4"},
		{across, coll.AllReduce, force(collNetDirect, simple, 1), "TwoShot Simple 1"},
		{across, coll.AllReduce, forbid(ring), "Halving Simple 4"},
		{across, coll.AllReduce, forbid(ring, tree), "TwoShot Simple 4"},
		{across, coll.AllGather, force(pat, simple, 2), "PAT Simple 2"},
		{across, coll.AlltoAll, force(tree, ll, 1), "OneShot Simple 4"},
		{inside, coll.AllReduce, force(tree, ll, 0), "TwoShot Simple 1"},
		{inside, coll.AllReduce, force(tree, simple, 0), "Tree Simple 1"},
	} {
		c.Tuner = c.tuner
		o := c.Options(callOf(c.kind, 0, 64<<20))[0]
		if got := fmt.Sprint(o.Family, o.Protocol, o.Lanes); got != c.want {
			t.Errorf("case %d gives %s, want %s", i, got, c.want)
		}
	}
}

func TestTunerSeesNCCLsSizesAndTheBestCosts(t *testing.T) {
	_, _, chooser := chooserAcross(evenCluster(4, 1, choice.TCP), limitsOf(t, "NCCL_PROTO=Simple"))
	var size uint64
	var seen choice.Costs
	chooser.Tuner = func(_ coll.Kind, bytes uint64, costs *choice.Costs) int {
		size, seen = bytes, *costs
		return 0
	}
	best := chooser.Options(callOf(coll.AllGather, 0, 1000))[0]
	if size != 4000 || seen[pat][simple] != float32(best.Microseconds) || seen[ring][simple] <= 0 || seen[ring][ll] != -1 || seen[tree][simple] != -1 {
		t.Errorf("the tuner saw %d bytes and %v, where the best takes %g", size, seen, best.Microseconds)
	}
}
