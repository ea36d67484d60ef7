package search_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
)

var patterns = map[string]search.Pattern{
	"ring": search.Ring, "tree": search.Tree, "split": search.SplitTree, "balanced": search.BalancedTree,
}

// TestScripts adds these commands, which all take [network] and [max=CHANNELS]:
//
//	find PATTERN   searches
//	read           reads the input as a graph file
//	write          prints the graph file of a search
func TestScripts(t *testing.T) {
	topotest.RunScripts(t, func(t *testing.T, c *datadriven.TestData, s *topo.System) string {
		options := search.Options{Network: c.HasArg("network")}
		c.MaybeScanArgs(t, "max", &options.MaxChannels)
		switch c.Cmd {
		case "find":
			g := search.Find(s, patterns[c.CmdArgs[0].Key], options)
			checkGraph(t, s, g)
			return show(g)
		case "read":
			graphs, err := search.Read(strings.NewReader(c.Input), s, options)
			if err != nil {
				return err.Error()
			}
			return show(graphs.Ring) + show(graphs.Tree)
		case "write":
			var out strings.Builder
			topotest.Check(t, search.Both(s, options).Write(&out, s))
			return out.String()
		}
		t.Fatalf("unknown command %q", c.Cmd)
		return ""
	})
}

// show prints a graph with each distinct channel once.
func show(g search.Graph) string {
	lines := []string{fmt.Sprintf("pattern %d: %d x %.4g = %.4g over %v", g.Pattern, len(g.Channels), g.Bandwidth, g.Total(), g.Type)}
	for _, c := range g.Channels {
		line := fmt.Sprint(c.Ranks)
		if c.In != topo.Unset {
			line = fmt.Sprintf("net%d %s net%d", c.In, line, c.Out)
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func checkOrders(t *testing.T, s *topo.System, g search.Graph) {
	t.Helper()
	if len(g.Channels) == 0 || len(g.Channels) > 32 || g.Bandwidth <= 0 {
		t.Fatalf("got %s", show(g))
	}
	for _, c := range g.Channels {
		sorted := slices.Compact(slices.Sorted(slices.Values(c.Ranks)))
		if n := s.Ranks(); len(c.Ranks) != n || len(sorted) != n || sorted[0] != 0 || sorted[n-1] != n-1 {
			t.Fatalf("%v is not an order of %d ranks", c.Ranks, n)
		}
	}
}

// checkGraph adds up the traffic on each link, without the search's own model.
func checkGraph(t *testing.T, s *topo.System, g search.Graph) {
	t.Helper()
	checkOrders(t, s, g)
	load := make([]float64, len(s.Links()))
	send := func(p topo.Path, share float64) {
		for _, link := range p.Links {
			load[link] += g.Bandwidth * share * p.Overhead
		}
	}
	for _, c := range g.Channels {
		first, second, last := c.Ranks[0], c.Ranks[min(1, len(c.Ranks)-1)], c.Ranks[len(c.Ranks)-1]
		for i, to := range c.Ranks[1:] {
			if g.Pattern == search.Ring {
				send(s.Route(c.Ranks[i], to), 1)
			} else {
				send(s.Route(c.Ranks[i], to), 0.5)
				send(s.Route(to, c.Ranks[i]), 0.5)
			}
		}
		if c.In != topo.Unset {
			send(s.NIC(first, c.In).In, 1)
			for _, sender := range map[search.Pattern][2]int{
				search.Ring: {last, last}, search.Tree: {first, first},
				search.SplitTree: {second, second}, search.BalancedTree: {first, second},
			}[g.Pattern] {
				send(s.NIC(sender, c.Out).Out, 0.5)
			}
		} else if g.Pattern == search.Ring {
			send(s.Route(last, first), 1)
		}
	}
	for i, link := range s.Links() {
		if load[i] > link.Bandwidth*1.0001 {
			t.Fatalf("%s carries %g of %g in %s", link.Name, load[i], link.Bandwidth, show(g))
		}
	}
}

// eachSystem visits every machine that has GPUs: whole, and with 2, 3 and 5 of them in a seeded order.
func eachSystem(t testing.TB, visit func(name string, s *topo.System)) {
	for _, file := range topotest.Files() {
		m := topotest.Load(t, file)
		gpus := len(m.Devices())
		order := rand.New(rand.NewPCG(1, 2)).Perm(gpus)
		for _, size := range slices.Compact([]int{2, 3, 5, gpus}) {
			if size > 0 && size <= gpus {
				list := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(order[:size]), "[]")), ",")
				visit(fmt.Sprint(filepath.Base(file), "/", size), topotest.System(t, m, "gpus="+list, "pxn"))
			}
		}
	}
}

func TestEveryMachine(t *testing.T) {
	eachSystem(t, func(name string, s *topo.System) {
		t.Run(name, func(t *testing.T) {
			for _, pattern := range patterns {
				checkGraph(t, s, search.Find(s, pattern, search.Options{Network: true}))
			}
			graphs := search.Both(s, search.Options{})
			checkGraph(t, s, graphs.Ring)
			checkGraph(t, s, graphs.Tree)
			if !reflect.DeepEqual(graphs, search.Both(s, search.Options{})) {
				t.Error("a second search gives another result")
			}
			var file bytes.Buffer
			topotest.Check(t, graphs.Write(&file, s))
			read, err := search.Read(&file, s, search.Options{})
			topotest.Check(t, err)
			if !reflect.DeepEqual(read.Ring.Channels, graphs.Ring.Channels) || !reflect.DeepEqual(read.Tree.Channels, graphs.Tree.Channels) {
				t.Error("the channels change when they are written and read")
			}
		})
	})
}

func TestAtLeastTheRecordedBandwidth(t *testing.T) {
	for machine, graph := range map[string]string{
		"azure-ncv4": "azure-ncv4", "nvidia-dgx1-v100-cubemesh": "nvidia-dgx1", "nvidia-8xsm86-pcie": "nvidia-8xsm86-pcie",
	} {
		s := topotest.System(t, topotest.Load(t, topotest.Public(t, machine)))
		text, err := os.ReadFile(topotest.Public(t, "graphs/"+graph+"-graph"))
		topotest.Check(t, err)
		for _, network := range slices.Compact([]bool{false, bytes.Contains(text, []byte("<net"))}) {
			options := search.Options{Network: network}
			recorded, err := search.Read(bytes.NewReader(text), s, options)
			topotest.Check(t, err)
			for _, g := range []search.Graph{recorded.Ring, recorded.Tree} {
				ours, theirs := search.Find(s, g.Pattern, options).Total(), search.Rate(s, g.Pattern, g.Channels).Total()
				t.Logf("%s, pattern %d, network %v: ours %.4g, recorded %.4g", machine, g.Pattern, network, ours, theirs)
				if g.Pattern == search.Ring && ours < theirs*0.9999 {
					t.Errorf("%s: our rings carry %g, the recorded ones %g", machine, ours, theirs)
				}
			}
		}
	}
}

func TestCubeMeshDoesWithoutNVB(t *testing.T) {
	for _, file := range topotest.Files() {
		if !strings.Contains(file, "cubemesh") {
			continue
		}
		m := topotest.Load(t, file)
		with, without := search.Both(topotest.System(t, m), search.Options{}), search.Both(topotest.System(t, m, "no-nvb"), search.Options{})
		if without.Tree.Total() < 0.9*with.Tree.Total() || without.Ring.Total() < with.Ring.Total() {
			t.Errorf("%s: with NVB\n%swithout\n%s", file, show(with.Tree), show(without.Tree))
		}
	}
}

func FuzzRead(f *testing.F) {
	s := topotest.System(f, topotest.Load(f, topotest.Own("h800-nvswitch")), "gpus=0,0,5")
	for _, network := range []bool{false, true} {
		var seed strings.Builder
		topotest.Check(f, search.Both(s, search.Options{Network: network, MaxChannels: 2}).Write(&seed, s))
		f.Add(seed.String(), network)
	}
	f.Fuzz(func(t *testing.T, text string, network bool) {
		graphs, err := search.Read(strings.NewReader(text), s, search.Options{Network: network})
		if err == nil {
			checkOrders(t, s, graphs.Ring)
			checkOrders(t, s, graphs.Tree)
		} else if !strings.HasPrefix(err.Error(), "line ") {
			t.Fatalf("%q names no line", err)
		}
	})
}

func BenchmarkBoth(b *testing.B) {
	eachSystem(b, func(name string, s *topo.System) {
		for _, network := range []bool{false, true} {
			b.Run(fmt.Sprint(name, "/network=", network), func(b *testing.B) {
				for b.Loop() {
					search.Both(s, search.Options{Network: network})
				}
			})
		}
	})
}
