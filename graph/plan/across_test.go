package plan_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/graph/algo"
	"tutti/graph/plan"
)

// The parts that ranks find alone, run on numbers, give the call's result.
func TestCheckedPartsAcrossNodesRun(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	for _, nodes := range [][][]int{{{2}, {0}, {1}}, {{4, 0}, {1}, {3, 2, 5}}, {{0, 3}, {1, 4}, {2, 5}}, {{9, 1, 2}, {3, 4}, {5, 6}, {7, 8}, {0, 10}}} {
		c := algo.NewCluster(nodes, 2)
		generators := []algo.Generator{c.Flat(algo.Pairwise), c.Flat(c.RankTree.Plan), c.Multicast(c.Trees[0].Plan)}
		for _, overNodes := range []algo.Generator{algo.OneShot, algo.TwoShot, algo.Ring, algo.PAT, c.Trees[1].Plan, algo.Halving(0), algo.Halving(1)} {
			generators = append(generators, c.Lifted(overNodes))
		}
		for i, generate := range generators {
			for round := range 4 * int(coll.Collectives) {
				p := generate(algo.Request{Kind: coll.Kind(round / 4), Root: random.IntN(c.Ranks()), Pipelined: round%2 == 0})
				if p == nil {
					continue
				}
				v := &plan.Verified{Plan: p}
				for rank := range p.Ranks {
					part, err := plan.Check(p, rank)
					if v.Parts = append(v.Parts, part); err != nil {
						t.Fatalf("generator %d on %v: %v", i, nodes, err)
					}
				}
				if err := interpret(v, 4, 1+random.IntN(24*p.Split), round%4 < 2, random); err != nil {
					t.Fatalf("generator %d on %v, %v from root %d: %v\n%v", i, nodes, p.Kind, p.Root, err, p)
				}
			}
		}
	}
}

func TestCheckFindsFaults(t *testing.T) {
	const first = "rank 0\n in[0] -> rank1, out[0]\n rank1 -> out[1]\n rank 1\n"
	for second, want := range map[string]error{
		"in[0] -> rank0, out[1]\n rank0 -> out[0]":        nil,
		"in[0] -> rank0, out[1]\n rank0 -> out[1]":        plan.ErrResult,
		"in[0] -> rank0, out[1]":                          plan.ErrDeadlock,
		"in[0] -> rank0, out[1]\n rank0 -> out[0], rank0": plan.ErrDeadlock,
		"in[0] -> rank0, out[1]\n rank0 -> out[2]":        plan.ErrBounds,
		"in[0] -> rank0, out[1]\n rank0 -> out[0] lag 4":  plan.ErrForm,
	} {
		p := planOf(first + second)
		p.Kind = coll.AllGather
		if _, err := plan.Check(p, 1); !errors.Is(err, want) {
			t.Errorf("%vgives %v, want %v", p, err, want)
		}
	}
}

func TestSwitchAndMulticastFollowTheLayout(t *testing.T) {
	const rest = "\n rank 1\n in[0] -> rank0\n rank0 -> out[0]\n rank 2\n in[0] -> switch0\n switch0 -> out[0]"
	for owner, want := range map[string]error{
		"in[0] + rank1 -> switch0\n switch0 -> out[0], rank1":                    nil,
		"rank1 -> switch0\n switch0 -> out[0], rank1":                            plan.ErrResult,
		"in[0] + rank1 -> switch0\n switch0 -> out[0], rank1\n in[0] -> switch0": plan.ErrResult,
		"switch0 -> out[0], rank1\n in[0] + rank1 -> switch0":                    plan.ErrDeadlock,
		"in[0] + rank1 -> switch1\n switch1 -> out[0], rank1":                    plan.ErrBounds,
		"rank1 -> switch0\n switch0 + in[0] -> out[0], rank1":                    plan.ErrForm,
		"in[0] -> summed2": plan.ErrBounds,
	} {
		p := planOf("rank 0\n" + owner + rest)
		p.Layout = plan.NewLayout([][]int{{0, 1}, {2}}, 1)
		if _, err := plan.Verify(p, 4); !errors.Is(err, want) {
			t.Errorf("%vgives %v, want %v", p, err, want)
		}
	}
}

func TestSameBitsNeedOneExpression(t *testing.T) {
	for ranks, want := range map[int]bool{2: true, 3: false} {
		p := algo.OneShot(algo.Request{Order: algo.InOrder(ranks)})
		inOrder := p.Steps
		p.Steps = func(rank int) []plan.Step {
			steps := inOrder(rank)
			if rank == 1 {
				slices.Reverse(steps[1][0].Src)
			}
			return steps
		}
		if v, err := plan.Verify(p, 4); err != nil || v.SameBits != want {
			t.Errorf("%vgives %v and %+v", p, err, v)
		}
	}
}

// Above 64 ranks, a result with the right number of inputs but the wrong ones shows only in their hash.
func TestLargePlanThatCountsARankTwiceIsRefused(t *testing.T) {
	p := algo.Ring(algo.Request{Kind: coll.Reduce, Order: algo.InOrder(70)})
	if _, err := plan.Verify(p, 4); err != nil {
		t.Fatal(err)
	}
	chain := p.Steps
	p.Steps = func(rank int) []plan.Step {
		steps := chain(rank)
		switch op := &steps[0][0]; rank {
		case 40:
			op.Src = op.Src[:1]
		case 50:
			op.Src = append(op.Src, plan.Rank(1))
		case 1:
			op.Dst = append(op.Dst, plan.Rank(50))
		}
		return steps
	}
	if _, err := plan.Verify(p, 4); !errors.Is(err, plan.ErrResult) {
		t.Errorf("it gives %v", err)
	}
}
