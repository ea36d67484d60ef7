package plan_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/graph/algo"
	"tutti/graph/plan"
)

var mutants = flag.Uint64("mutants", 10000, "number of mutated plans to try")

func builtIn(random *rand.Rand) *plan.Plan {
	generators := []algo.Generator{algo.OneShot, algo.TwoShot, algo.Ring, algo.Tree, algo.PAT, algo.NVLS}
	for {
		ranks, form := 2+random.IntN(4), random.IntN(3)
		p := generators[random.IntN(len(generators))](algo.Request{
			Kind: coll.Kind(random.IntN(int(coll.Collectives))), Root: random.IntN(ranks), Order: random.Perm(ranks),
			Parents: algo.DoubleBinaryTree(ranks)[random.IntN(2)], Pipelined: form > 0, Lockstep: form > 1,
		})
		if p != nil {
			return p
		}
	}
}

func without[T any](list []T, i int) []T { return slices.Delete(slices.Clone(list), i, i+1) }

// mutate makes one change to one rank's steps.
func mutate(ranks [][]plan.Step, random *rand.Rand) {
	steps := &ranks[random.IntN(len(ranks))]
	if len(*steps) == 0 {
		return
	}
	i, j := random.IntN(len(*steps)), random.IntN(len(*steps))
	step := (*steps)[i]
	if len(step) == 0 {
		return
	}
	k, l := random.IntN(len(step)), random.IntN(len(step))
	operands := [2]*[]plan.Operand{&step[k].Src, &step[k].Dst}[random.IntN(2)]
	if len(*operands) == 0 {
		return
	}
	*operands = slices.Clone(*operands)
	at := random.IntN(len(*operands))
	changes := []func(){
		func() { (*steps)[i], (*steps)[j] = (*steps)[j], step },
		func() { (*steps)[j] = slices.Concat((*steps)[j], step); *steps = without(*steps, i) },
		func() { (*steps)[i] = without(step, k); *steps = slices.Insert(*steps, j, plan.Step{step[k]}) },
		func() { (*steps)[i] = without(step, k) },
		func() { (*steps)[j] = append(slices.Clone((*steps)[j]), step[k]) },
		func() { step[k], step[l] = step[l], step[k] },
		func() { step[k].Lag = random.IntN(plan.MaxLag + 1) },
		func() { (*operands)[at].Index = random.IntN(len(ranks)) },
		func() { (*operands)[at].Space = plan.Space(random.IntN(len(spaces))) },
		func() { (*operands)[0], (*operands)[at] = (*operands)[at], (*operands)[0] },
		func() { *operands = without(*operands, at) },
		func() {
			*operands = append(*operands, plan.Operand{Space: plan.Space(random.IntN(len(spaces))), Index: at})
		},
	}
	changes[random.IntN(len(changes))]()
}

func TestMutatedPlansAreRefusedOrRight(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range *mutants {
		random := rand.New(rand.NewPCG(seed, 0))
		p, depth := builtIn(random), 1+random.IntN(4)
		original := p.String()
		ranks := parse(original)
		p.Steps = func(rank int) []plan.Step { return ranks[rank] }
		for range 1 + random.IntN(3) {
			mutate(ranks, random)
		}
		verified, err := plan.Verify(p, depth)
		for name, fault := range faults {
			if errors.Is(err, fault) {
				outcomes[name]++
			}
		}
		if err != nil {
			continue
		}
		if p.String() != original {
			outcomes["accepted"]++
		}
		// From empty chunks to more slices than the verifier tries.
		for _, maxCount := range []int{p.Split, 8 * p.Split, 64 * p.Split} {
			count, inPlace := 1+random.IntN(maxCount), random.IntN(2) == 0
			if err := interpret(verified, depth, count, inPlace, random); err != nil {
				t.Fatalf("seed %d: %v of %d, root %d, split %d, depth %d, in place %t: %v\n%v", seed, p.Kind, count, p.Root, p.Split, depth, inPlace, err, p)
			}
		}
	}
	if t.Log(outcomes); len(outcomes) != len(faults)+1 {
		t.Error("the mutations miss an outcome")
	}
}

func TestInterpreterFindsFaults(t *testing.T) {
	const sender = "rank 0\n in[0] -> rank1, out[0]\n rank1 -> out[1]\n rank 1\n"
	for receiver, isRight := range map[string]bool{
		"in[0] -> rank0, out[1]\n rank0 -> out[0]":        true,
		"in[0] -> rank0, out[0]\n rank0 -> out[1]":        false,
		"in[0] -> rank0, out[1]\n rank0 -> out[2]":        false,
		"in[0] -> rank0 lag 2\n rank0 -> out[0]":          false,
		"in[0] -> rank0, out[1]\n rank0 -> out[0], rank0": false,
	} {
		v := &plan.Verified{Plan: planOf(sender + receiver)}
		v.Kind = coll.AllGather
		for rank := range v.Ranks {
			v.Parts = append(v.Parts, &plan.Part{Steps: v.Steps(rank), Facts: [][]plan.Facts{{{}}, {{}}}})
		}
		if err := interpret(v, 4, 9, false, rand.New(rand.NewPCG(1, 0))); (err == nil) != isRight {
			t.Errorf("%vgives %v", v.Plan, err)
		}
	}
}
