package choice_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/graph/algo"
	"tutti/graph/choice"
	"tutti/graph/plan"
	"tutti/graph/topo/topotest"
	"tutti/transport/fifo"
)

var (
	loneGPU  = choice.Summary{Profile: choice.SharedGPU.Name, LL128: true}
	nvswitch = choice.Summary{Profile: choice.NVLink.Name, Lanes: 24, Bandwidth: 370e3, LL128: true, Multicast: true}
)

// clusterOf deals ranks, in an order, to nodes of some sizes.
func clusterOf(order, sizes []int, rails int, network choice.Network) choice.Cluster {
	c := choice.Cluster{Rails: rails, Network: network}
	for _, size := range sizes {
		inside := nvswitch
		if inside.Multicast = size > 2; size == 1 {
			inside = loneGPU
		}
		if !slices.Contains(c.Inside, inside) {
			c.Inside = append(c.Inside, inside)
		}
		c.Nodes, order = append(c.Nodes, order[:size]), order[size:]
	}
	return c
}

// evenCluster has equal nodes, with a rail for each rank.
func evenCluster(nodes, size int, network choice.Network) choice.Cluster {
	return clusterOf(algo.InOrder(nodes*size), slices.Repeat([]int{size}, nodes), size, network)
}

// randomCluster has nodes of up to a size, equal or not, with their ranks in any order.
func randomCluster(random *rand.Rand, nodes, largest int) choice.Cluster {
	sizes, ranks := slices.Repeat([]int{largest}, nodes), 0
	isEven := random.IntN(3) == 0
	for i := range sizes {
		if !isEven {
			sizes[i] = max(1+random.IntN(largest), 1+random.IntN(largest))
		}
		ranks += sizes[i]
	}
	rails := min(slices.Min(sizes), 1+random.IntN(2*slices.Min(sizes)))
	return withSwitch(clusterOf(random.Perm(ranks), sizes, rails, choice.RDMA))
}

func withSwitch(c choice.Cluster) choice.Cluster {
	c.HasSwitch = true
	for datatype := range coll.Types {
		for op := range coll.Ops {
			c.SwitchReduces[datatype][op] = op != coll.Prod
		}
	}
	return c
}

func chooserAcross(c choice.Cluster, limits choice.Limits) (*choice.Machine, fifo.Geometry, *choice.Chooser) {
	m := choice.Across(c)
	g := m.Geometry(limits, multiprocessors)
	m.CanMulticast = m.IsWiredForMulticast()
	return m, g, choice.New(m, g, limits)
}

// algorithmsOf returns a call's algorithms, in their plain and pipelined forms.
func algorithmsOf(chooser *choice.Chooser, kind coll.Kind, root int) (algorithms []*choice.Algorithm) {
	for _, o := range slices.Concat(chooser.Options(callOf(kind, root, 16)), chooser.Options(callOf(kind, root, 1<<36))) {
		if !slices.Contains(algorithms, o.Algorithm) {
			algorithms = append(algorithms, o.Algorithm)
		}
	}
	return algorithms
}

// verifyWhole verifies a plan, and compares the parts of some ranks with those that they find alone.
func verifyWhole(p *plan.Plan, ranks []int) error {
	const maxOps, maxMessages = 64, 128
	whole, err := plan.Verify(p, fifo.SimpleDepth)
	if err != nil {
		return err
	}
	if !whole.SameBits {
		return fmt.Errorf("ranks differ in their bits:\n%v", p)
	}
	for _, rank := range ranks {
		if part, err := plan.Check(p, rank); err != nil {
			return err
		} else if !reflect.DeepEqual(part, whole.Parts[rank]) {
			return fmt.Errorf("rank %d alone finds %v, not %v", rank, part, whole.Parts[rank])
		}
	}
	for rank, part := range whole.Parts {
		for _, step := range part.Steps {
			messages := 0
			for _, op := range step {
				messages += len(slices.DeleteFunc(slices.Concat(op.Src, op.Dst), func(o plan.Operand) bool { return !o.Space.IsMessage() }))
			}
			if len(step) > maxOps || messages > maxMessages {
				return fmt.Errorf("rank %d has a step of %d operations and %d messages", rank, len(step), messages)
			}
		}
	}
	return nil
}

func TestPlansAcrossNodesVerifyWhole(t *testing.T) {
	// Nodes, and the most ranks in one.
	shapes := [][2]int{{16, 16}, {33, 4}, {70, 2}, {257, 1}, {2, 16}, {3, 16}, {16, 2}, {17, 3}, {32, 1}, {37, 1}, {64, 1}, {8, 8}}
	for nodes := 2; nodes <= 13; nodes++ {
		shapes = append(shapes, [2]int{nodes, 1}, [2]int{nodes, 2}, [2]int{nodes, 3}, [2]int{2 + nodes%4, 2 + nodes/2})
	}
	families := map[choice.Family]bool{}
	for seed, shape := range shapes {
		random := rand.New(rand.NewPCG(uint64(seed), 4))
		cluster := randomCluster(random, shape[0], shape[1])
		var limits choice.Limits
		if seed%4 == 3 {
			limits.Algorithms[coll.AllReduce] = 1 << choice.CollNetChain
		}
		m, _, chooser := chooserAcross(cluster, limits)
		for kind := range coll.Collectives {
			algorithms := algorithmsOf(chooser, kind, random.IntN(m.Ranks()))
			if len(algorithms) == 0 {
				t.Fatalf("%v on %v has no plan", kind, cluster.Nodes)
			}
			for _, a := range algorithms {
				families[a.Family] = true
				p := a.Plans[random.IntN(len(a.Plans))]
				ranks := append(random.Perm(m.Ranks())[:min(m.Ranks(), 6)], p.Root)
				if err := verifyWhole(p, ranks); err != nil {
					t.Fatalf("%v by %v from root %d, on %v with %d rails: %v", kind, a.Family, p.Root, cluster.Nodes, cluster.Rails, err)
				}
			}
			_, err := algorithms[0].For(random.IntN(m.Ranks()))
			topotest.Check(t, err)
		}
	}
	if len(families) != int(choice.Halving)+1 {
		t.Errorf("only these families were tried: %v", families)
	}
}
