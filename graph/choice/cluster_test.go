package choice_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tutti/core/coll"
	"tutti/graph/algo"
	"tutti/graph/choice"
	"tutti/graph/topo/topotest"
	"tutti/transport/fifo"
)

func TestSummaries(t *testing.T) {
	of := func(name string) *choice.Machine {
		return machineOf(topotest.System(t, topotest.Load(t, topotest.Own(name))))
	}
	for want, m := range map[string]*choice.Machine{
		"NVLink 24 371 true true": of("h100-nvswitch"),
		"PCIe 2 4 false false":    of("a40-pcie"),
		"host 1 25 false false":   choice.OnHost(4),
		"host 0 0 false false":    choice.OnHost(1),
	} {
		s, decoded := m.Summary(), choice.Summary{}
		text, err := json.Marshal(s)
		topotest.Check(t, err)
		topotest.Check(t, json.Unmarshal(text, &decoded))
		if got := fmt.Sprintf("%s %d %.0f %t %t", s.Profile, s.Lanes, s.Bandwidth/1e3, s.LL128, s.Multicast); got != want || decoded != s {
			t.Errorf("got %s, and %+v through JSON; want %s", got, decoded, want)
		}
	}
}

func onHosts(c choice.Cluster) choice.Cluster {
	c.Inside = []choice.Summary{choice.OnHost(len(c.Nodes[0])).Summary()}
	return c
}

func TestGeometryAcrossNodes(t *testing.T) {
	mixed := evenCluster(2, 8, choice.RDMA)
	mixed.Inside = append(mixed.Inside, choice.Summary{Profile: choice.PCIe.Name, Lanes: 2, Bandwidth: 5e3})
	for _, c := range []struct {
		choice.Cluster
		want string
	}{
		{evenCluster(4, 1, choice.TCP), "shared GPU, 4 lanes of 256 KiB, LL128 true, multicast false"},
		{onHosts(evenCluster(4, 2, choice.TCP)), "host, 1 lanes of 256 KiB, LL128 false, multicast false"},
		{evenCluster(2, 8, choice.RDMA), "NVLink, 16 lanes of 128 KiB, LL128 true, multicast true"},
		{clusterOf(algo.InOrder(12), []int{8, 4}, 4, choice.RDMA), "NVLink, 16 lanes of 128 KiB, LL128 true, multicast false"},
		{mixed, "PCIe, 16 lanes of 128 KiB, LL128 false, multicast false"},
	} {
		m, g, _ := chooserAcross(c.Cluster, choice.Limits{})
		simple := g.SlotBytes[fifo.Collective.With(fifo.Simple)]
		got := fmt.Sprintf("%s, %d lanes of %d KiB, LL128 %t, multicast %t",
			m.Profile.Name, g.Lanes, simple>>10, g.SlotBytes[fifo.Collective.With(fifo.LL128)] > 0, g.SlotBytes[fifo.Summed] > 0)
		if got != c.want || simple != slices.Max(g.SlotBytes[:]) || g.BurstSlotBytes != 0 {
			t.Errorf("%v gives %s and %+v, want %s", c.Nodes, got, g, c.want)
		}
	}
}

func TestRandomCutsAcrossNodes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 40 {
		cluster, limits := randomCluster(random, 2+random.IntN(20), 1+random.IntN(8)), choice.Limits{MaxLanes: random.IntN(20)}
		if random.IntN(4) == 0 {
			cluster = onHosts(cluster)
		}
		m, g, chooser := chooserAcross(cluster, limits)
		for range 20 {
			call := callOf(coll.Kind(random.IntN(int(coll.Collectives))), random.IntN(m.Ranks()), randomBytes(random))
			for _, o := range chooser.Options(call) {
				checkOption(t, m, g, call, o)
				if o.Lanes > o.LinkLanes || o.Burst != 0 || o.Turns != 0 {
					t.Fatalf("%+v on %v is offered %+v", call, cluster.Nodes, o)
				}
			}
			protocol, cut := chooser.Transfer(call.Bytes-1, true)
			checkCut(t, "a remote send", cut, protocol, chooser.RemoteTransferLanes(), g.SlotBytes[fifo.Exchange.With(fifo.Simple)], fifo.RowBytes)
		}
	}
}

func TestLoneRanksTakeFewHopsOrTheFewestBytes(t *testing.T) {
	for _, nodes := range []int{2, 4, 8} {
		for _, cluster := range []choice.Cluster{evenCluster(nodes, 1, choice.TCP), onHosts(evenCluster(nodes, 1, choice.TCP))} {
			_, g, chooser := chooserAcross(cluster, choice.Limits{})
			small := chooser.Options(callOf(coll.AllReduce, 0, 1<<10))[0]
			if p := small.Plans[0]; 1<<p.Hops > nodes || small.Lanes != 1 || small.Protocol != fifo.Simple {
				t.Errorf("%d nodes: 1 KiB takes %v %v on %d lanes", nodes, small.Name(), small.Protocol, small.Lanes)
			}
			const bytes = 64 << 20
			large := chooser.Options(callOf(coll.AllReduce, 0, bytes))[0]
			if large.RailBytes() != float64(2*(nodes-1)*bytes/nodes) || large.Lanes != g.Lanes {
				t.Errorf("%d nodes: 64 MiB takes %v on %d lanes, and sends %.0f bytes", nodes, large.Name(), large.Lanes, large.RailBytes())
			}
		}
	}
}

func TestSwitchServesOnlyWhatNeedsNoScalingThere(t *testing.T) {
	const plain, floats = "sum of all types\nmax of all types\nmin of all types\n", "[float16 float32 float64 bfloat16 float8e4m3 float8e5m2]"
	for _, c := range []struct {
		sizes                  []int
		family, protocol, want string
	}{
		{[]int{4, 2}, "CollNetChain", "Simple", plain + "avg of " + floats + "\npremulsum of all types\n"},
		{[]int{4, 1}, "CollNetDirect", "Simple", plain},
		{[]int{4, 2}, "CollNetDirect", "LL", "none"},
		{[]int{4, 4}, "NVLS", "Simple", "sum of [float16 float32 bfloat16]\n"},
		{[]int{4, 4}, "NVLSTree", "Simple", "sum of [float16 float32 bfloat16]\n"},
		{[]int{4, 3}, "NVLSTree", "Simple", "none"},
	} {
		_, _, chooser := chooserAcross(withSwitch(clusterOf(algo.InOrder(8), c.sizes, c.sizes[1], choice.RDMA)), limitsOf(t, "NCCL_ALGO="+c.family))
		if got := arithmetic(chooser, c.family, c.protocol); got != c.want {
			t.Errorf("%s %s on nodes of %v serves:\n%s\nwant:\n%s", c.family, c.protocol, c.sizes, got, c.want)
		}
	}
}

func TestInvariantAcrossNodesReducesInOneStep(t *testing.T) {
	for nodes, want := range map[int]string{4: "OneShot TwoShot", 5: ""} {
		_, _, chooser := chooserAcross(withSwitch(evenCluster(nodes, 8, choice.RDMA)), limitsOf(t, "TUTTI_INVARIANT=1", "NCCL_PROTO=Simple"))
		var names []string
		for _, o := range chooser.Options(callOf(coll.AllReduce, 0, 1<<10)) {
			_, err := o.For(0)
			topotest.Check(t, err)
			names = append(names, o.Name())
		}
		if slices.Sort(names); strings.Join(names, " ") != want {
			t.Errorf("%d nodes are offered %v, want %s", nodes, names, want)
		}
	}
}
