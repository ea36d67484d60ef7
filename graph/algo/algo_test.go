package algo

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/datadriven"

	"tutti/core/coll"
	"tutti/device/program"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// family is a generator with what it promises.
type family struct {
	generate Generator
	// fewestRanks gives the calls that it serves, each from a number of ranks up.
	fewestRanks map[coll.Kind]int
	inOneStep   bool
}

func from(ranks int, kinds ...coll.Kind) map[coll.Kind]int {
	fewest := map[coll.Kind]int{}
	for _, kind := range kinds {
		fewest[kind] = ranks
	}
	return fewest
}

var families = map[string]family{
	"oneshot":  {OneShot, from(1, coll.AllReduce, coll.Reduce, coll.ReduceScatter, coll.Broadcast, coll.AllGather, coll.Gather, coll.Scatter, coll.AlltoAll), true},
	"twoshot":  {TwoShot, map[coll.Kind]int{coll.AllReduce: 2, coll.Reduce: 3, coll.Broadcast: 3}, true},
	"ring":     {Ring, from(2, coll.AllReduce, coll.Reduce, coll.ReduceScatter, coll.Broadcast, coll.AllGather), false},
	"tree":     {Tree, from(2, coll.AllReduce), false},
	"pat":      {PAT, from(2, coll.ReduceScatter, coll.AllGather), false},
	"halving":  {Halving(2), from(4, coll.AllReduce), false},
	"pairwise": {Pairwise, from(1, coll.AlltoAll), false},
	"nvls":     {NVLS, from(2, coll.AllReduce, coll.ReduceScatter, coll.AllGather), false},
}

// TestScripts runs "print KIND order=(...) [root=0] [parents=(...)] [pipelined]" on the generator that names the script.
func TestScripts(t *testing.T) {
	for name, f := range families {
		datadriven.RunTest(t, filepath.Join("testdata", name), func(t *testing.T, d *datadriven.TestData) string {
			r := Request{Pipelined: d.HasArg("pipelined")}
			for r.Kind < coll.Recv && !d.HasArg(r.Kind.String()) {
				r.Kind++
			}
			d.ScanArgs(t, "order", &r.Order)
			d.MaybeScanArgs(t, "root", &r.Root)
			d.MaybeScanArgs(t, "parents", &r.Parents)
			p := f.generate(r)
			return fmt.Sprintf("split %d, hops %d\n%v", p.Split, p.Hops, p)
		})
	}
}

func TestEveryPlanVerifiesLowersAndEncodes(t *testing.T) {
	for name, f := range families {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(1, 0))
			for ranks := 1; ranks <= plan.MaxSources; ranks++ {
				for kind := range coll.Collectives {
					for _, r := range sampleRequests(kind, ranks, random) {
						if err := f.check(r); err != nil {
							t.Fatalf("%+v: %v", r, err)
						}
					}
				}
			}
		})
	}
}

func sampleRequests(kind coll.Kind, ranks int, random *rand.Rand) (requests []Request) {
	for _, r := range []Request{{Kind: kind}, {Kind: kind, Pipelined: true}, {Kind: kind, Pipelined: true, Lockstep: true}} {
		r.Root, r.Order = random.IntN(ranks), random.Perm(ranks)
		r.Parents = Chain(r.Order)
		requests = append(requests, r)
		r.Root, r.Order = random.IntN(2)*(ranks-1), slices.Sorted(slices.Values(r.Order))
		r.Parents = DoubleBinaryTree(ranks)[random.IntN(2)]
		requests = append(requests, r)
	}
	return requests
}

func (f family) check(r Request) error {
	p := f.generate(r)
	if fewest, serves := f.fewestRanks[r.Kind]; (p != nil) != (serves && len(r.Order) >= fewest) {
		return fmt.Errorf("whether there is a plan is %t", p != nil)
	} else if p == nil {
		return nil
	}
	v, err := plan.Verify(p, fifo.SimpleDepth)
	if err != nil {
		return err
	}
	if p.Kind != r.Kind || p.Root != r.Root || p.Ranks != len(r.Order) || f.inOneStep && !v.InOneStep {
		return fmt.Errorf("the plan is for %v, root %d and %d ranks, and in one step: %t", p.Kind, p.Root, p.Ranks, v.InOneStep)
	}
	for rank := range p.Ranks {
		if _, err := program.Lower(v.Parts[rank], func(o plan.Operand) uint16 { return uint16(o.Index) }); err != nil {
			return err
		}
	}
	return nil
}

// receivers returns the ranks to which a rank sends.
func receivers(p *plan.Plan, rank int) (peers []int) {
	for _, op := range slices.Concat(p.Steps(rank)...) {
		for _, to := range op.Dst {
			if to.Space.IsMessage() && !slices.Contains(peers, to.Index) {
				peers = append(peers, to.Index)
			}
		}
	}
	return peers
}

func TestRingsAndPATUseFewLinks(t *testing.T) {
	for ranks := 2; ranks <= plan.MaxSources; ranks++ {
		for kind := range families["ring"].fewestRanks {
			r := Request{Kind: kind, Root: ranks / 2, Order: rand.New(rand.NewPCG(uint64(ranks), 0)).Perm(ranks)}
			ring, pat := Ring(r), PAT(r)
			for i, rank := range r.Order {
				if peers := receivers(ring, rank); len(peers) > 0 && !slices.Equal(peers, []int{r.Order[(i+1)%ranks]}) {
					t.Errorf("%+v: in the ring, rank %d sends to %v", r, rank, peers)
				}
				if pat != nil && len(receivers(pat, rank)) > bits.Len(uint(ranks-1)) {
					t.Errorf("%+v: in PAT, rank %d sends to %v", r, rank, receivers(pat, rank))
				}
			}
		}
	}
}

// lags returns the lags of a rank's operations that send to, or receive from, a peer.
func lags(p *plan.Plan, rank, peer int) (sends, receives []int) {
	for _, op := range slices.Concat(p.Steps(rank)...) {
		if slices.Contains(op.Dst, plan.Rank(peer)) {
			sends = append(sends, op.Lag)
		}
		if slices.Contains(op.Src, plan.Rank(peer)) {
			receives = append(receives, op.Lag)
		}
	}
	return sends, receives
}

func TestLockstepReadsEachMessageATickLater(t *testing.T) {
	r := Request{Root: 1, Order: []int{0, 1, 2, 3}, Pipelined: true, Lockstep: true}
	for _, f := range []family{families["oneshot"], families["twoshot"]} {
		for r.Kind = range f.fewestRanks {
			p := f.generate(r)
			for from := range r.Order {
				for to := range r.Order {
					sends, _ := lags(p, from, to)
					_, receives := lags(p, to, from)
					if !slices.EqualFunc(sends, receives, func(sent, received int) bool { return received == sent+1 }) {
						t.Errorf("%v: rank %d sends with the lags %v, and rank %d receives with %v", r.Kind, from, sends, to, receives)
					}
				}
			}
		}
	}
}

func TestDoubleBinaryTreeIsShallowAndSharesTheWork(t *testing.T) {
	for ranks := 2; ranks <= plan.MaxSources; ranks++ {
		trees := DoubleBinaryTree(ranks)
		for rank := range ranks {
			if slices.Contains(trees[0], rank) && slices.Contains(trees[1], rank) {
				t.Errorf("rank %d has children in both of %v", rank, trees)
			}
		}
		for _, parents := range trees {
			p := Tree(Request{Order: make([]int, ranks), Parents: parents})
			for rank := range ranks {
				if len(receivers(p, rank)) > 3 || p.Hops > 2*(bits.Len(uint(ranks))-1) {
					t.Errorf("%v takes %d hops, and rank %d sends to %v", parents, p.Hops, rank, receivers(p, rank))
				}
			}
		}
	}
}
