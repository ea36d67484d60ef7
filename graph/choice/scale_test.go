package choice_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/graph/choice"
	"tutti/graph/plan"
	"tutti/graph/topo/topotest"
)

// planAll does for a rank what the first small and the first large call of each kind do.
func planAll(tb testing.TB, nodes, size int) {
	_, _, chooser := chooserAcross(evenCluster(nodes, size, choice.RDMA), choice.Limits{})
	var done []*choice.Algorithm
	for kind := range coll.Collectives {
		for _, bytes := range []uint64{1 << 10, 1 << 30} {
			inputs, outputs := kind.Extent(nodes*size, true)
			best := chooser.Options(callOf(kind, 5, max(bytes/uint64(max(inputs, outputs)), 4)))[0]
			if !slices.Contains(done, best.Algorithm) {
				done = append(done, best.Algorithm)
				if _, err := best.For(nodes / 2 * size); err != nil {
					tb.Fatal(err)
				}
			}
		}
	}
}

func BenchmarkPlansFor16384Ranks(b *testing.B) {
	for _, size := range []int{8, 1} {
		b.Run(fmt.Sprintf("%dx%d", 16384/size, size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				planAll(b, 16384/size, size)
			}
		})
	}
}

func TestPlanningGrowsAboutLinearly(t *testing.T) {
	allocated := func(nodes, size int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		planAll(t, nodes, size)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	for _, size := range []int{8, 1} {
		// Four times the ranks would take 16 times as much, if it grew with their square.
		small, large := allocated(4096/size, size), allocated(16384/size, size)
		if large > 6*small || large > 1<<30 {
			t.Errorf("with %d ranks a node, 4096 ranks allocate %d bytes, and 16384 ranks %d", size, small, large)
		}
	}
}

func TestPeersGrowWithTheLogarithm(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, cluster := range []choice.Cluster{evenCluster(256, 1, choice.TCP), evenCluster(200, 8, choice.RDMA), randomCluster(random, 777, 4)} {
		m, _, chooser := chooserAcross(cluster, choice.Limits{})
		for _, rank := range []int{cluster.Nodes[1][0], cluster.Nodes[127][0], random.IntN(m.Ranks())} {
			peers := map[int]bool{}
			for kind := range coll.AlltoAll {
				roots := []int{rank}
				if kind.Rooted() {
					roots = append(roots, random.Perm(m.Ranks())[:20]...)
				}
				for _, root := range roots {
					for _, a := range algorithmsOf(chooser, kind, root) {
						addPeers(peers, a, rank)
					}
				}
			}
			// Its node; powers of two each way, which hold the ring and most of halving; the trees; a guest.
			if limit := m.Ranks()/m.Nodes() + 4 + 2*bits.Len(uint(m.Nodes())) + 6 + 1; len(peers) > limit {
				t.Errorf("rank %d of %d has %d peers, more than %d", rank, m.Ranks(), len(peers), limit)
			}
		}
	}
}

func addPeers(peers map[int]bool, a *choice.Algorithm, rank int) {
	for _, p := range a.Plans {
		for _, op := range slices.Concat(p.Steps(rank)...) {
			for _, o := range slices.Concat(op.Src, op.Dst) {
				if o.Space == plan.Peer {
					peers[o.Index] = true
				}
			}
		}
	}
}

func TestLinksToAllRanksHaveFewLanes(t *testing.T) {
	for nodes, want := range map[int][2]int{2: {16, 4}, 32: {2, 2}, 2048: {1, 1}} {
		_, g, chooser := chooserAcross(evenCluster(nodes, 8, choice.RDMA), choice.Limits{})
		o := chooser.Options(callOf(coll.AlltoAll, 0, 1<<30))[0]
		_, cut := chooser.Transfer(1<<30, true)
		if got := [2]int{o.LinkLanes, chooser.RemoteTransferLanes()}; got != want || o.Lanes > want[0] || cut.Lanes != want[1] {
			t.Errorf("%d nodes: links have %v lanes, want %v; the calls take %d and %d", nodes, got, want, o.Lanes, cut.Lanes)
		}
		if o := chooser.Options(callOf(coll.AllReduce, 0, 1<<30))[0]; o.LinkLanes != g.Lanes {
			t.Errorf("%d nodes: an all-reduce's links have %d of %d lanes", nodes, o.LinkLanes, g.Lanes)
		}
		_, err := o.For(nodes)
		topotest.Check(t, err)
	}
}
