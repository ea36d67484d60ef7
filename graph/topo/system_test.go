package topo_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
)

// TestScripts adds these commands, of which the first two are about rank 0 unless from=RANK is given:
//
//	peers   how the rank sends to each other rank
//	nics    how it uses each port
//	hosts   each rank's NUMA node, and its links to the host and the NVSwitch
func TestScripts(t *testing.T) {
	topotest.RunScripts(t, func(t *testing.T, c *datadriven.TestData, s *topo.System) string {
		from := 0
		c.MaybeScanArgs(t, "from", &from)
		var out strings.Builder
		switch c.Cmd {
		case "peers":
			for to := range s.Ranks() {
				if peer := s.Peer(from, to); to != from {
					fmt.Fprintf(&out, "%d:%s %s\n", to, flags(peer.Via, map[string]bool{
						"direct": peer.Direct, "read": peer.Read, "ll128": peer.LL128,
					}), show(s, s.Route(from, to)))
				}
			}
		case "nics":
			fmt.Fprintln(&out, "nearest:", s.NearestNICs(from))
			for net, port := range s.Nets() {
				r := s.NIC(from, net)
				fmt.Fprintf(&out, "%s: %v%s; out %s\n", port.Name, r.Path.Type,
					flags(r.Via, map[string]bool{"gdr": r.GDR, "gdr-read": r.GDRRead}), show(s, r.Out))
			}
		case "hosts":
			fmt.Fprintln(&out, "one switch:", s.OneSwitch())
			for rank := range s.Ranks() {
				fmt.Fprintf(&out, "%d: numa %d, cpus %v; %s; %s\n", rank, s.NUMA(rank), s.Affinity(rank),
					show(s, s.FromHost(rank, rank)), show(s, s.ToSwitch(rank)))
			}
		default:
			t.Fatalf("unknown command %q", c.Cmd)
		}
		return out.String()
	})
}

func flags(via int, set map[string]bool) string {
	var names []string
	for name, on := range set {
		if on {
			names = append(names, " "+name)
		}
	}
	slices.Sort(names)
	if via != topo.Unset {
		names = append(names, fmt.Sprint(" via=", via))
	}
	return strings.Join(names, "")
}

// show prints a path with the places that it visits.
func show(s *topo.System, p topo.Path) string {
	text := fmt.Sprintf("%v %.4g", p.Type, p.Bandwidth)
	for i, link := range p.Links {
		from, to := ends(s, link)
		if i == 0 {
			text += " " + from
		}
		text += ">" + to
	}
	return strings.NewReplacer("0000:", "", ":00.0", "").Replace(text)
}

func ends(s *topo.System, link int) (from, to string) {
	_, both, _ := strings.Cut(s.Links()[link].Name, " ")
	from, to, _ = strings.Cut(both, ">")
	return from, to
}

// checkSystem checks what must hold for any machine.
func checkSystem(t *testing.T, s *topo.System, ranks []topo.Device) {
	for a := range ranks {
		for b := range ranks {
			route, at := s.Route(a, b), ranks[a].BusID.String()
			for _, link := range route.Links {
				from, to := ends(s, link)
				if from != at || s.Links()[link].Bandwidth < route.Bandwidth {
					t.Fatalf("%d to %d: link %+v does not belong in %s", a, b, s.Links()[link], show(s, route))
				}
				at = to
			}
			if at != ranks[b].BusID.String() || route.Bandwidth <= 0 || route.Type > topo.SYS {
				t.Fatalf("%d to %d: %s does not arrive", a, b, show(s, route))
			}
			if s.Peer(a, b).Direct != s.Peer(b, a).Direct {
				t.Fatalf("%d and %d disagree on peer access", a, b)
			}
		}
		for _, net := range s.NearestNICs(a) {
			if r := s.NIC(a, net); r.In.Bandwidth <= 0 || r.Out.Bandwidth <= 0 {
				t.Fatalf("%d does not reach port %d", a, net)
			}
		}
	}
}

func TestEveryMachineJoinsItsRanks(t *testing.T) {
	for _, file := range topotest.Files() {
		t.Run(filepath.Base(file), func(t *testing.T) {
			m := topotest.Load(t, file)
			checkSystem(t, topotest.System(t, m, "pxn"), m.Devices())
		})
	}
}

func TestPublicMachines(t *testing.T) {
	for _, c := range []struct {
		file      string
		to        int
		peer, nic string
	}{
		{"oci-8xh100-nvswitch", 7, "NVL 370.8", "PIX 22.5"},
		{"nvidia-8xa100-nvswitch", 7, "NVL 240", "PXB 24"},
		{"nvidia-dgx1-v100-cubemesh", 7, "NVB 40", "PHB 1.25"},
		{"nvidia-8xsm86-pcie", 7, "SYS 10", "SYS 7"},
		{"azure-ncv4", 1, "SYS 12", "PHB 12"},
		{"amd-8p_940", 7, "NVL 48", "PXB 48"},
		{"amd-16p1h", 1, "NVL 144", "PXB 12"},
	} {
		s := topotest.System(t, topotest.Load(t, topotest.Public(t, c.file)))
		peer, nic := show(s, s.Route(0, c.to)), show(s, s.NIC(0, s.NearestNICs(0)[0]).Path)
		if !strings.HasPrefix(peer, c.peer+" ") || !strings.HasPrefix(nic, c.nic+" ") {
			t.Errorf("%s: got %s and %s, want %s and %s", c.file, peer, nic, c.peer, c.nic)
		}
	}
}

func TestRankMustBeOnAGPU(t *testing.T) {
	m := topotest.Load(t, topotest.Own("a40-pcie"))
	for id, want := range map[topo.BusID]string{
		0xff000: "the topology lacks 0000:ff:00.0, the GPU of rank 0",
		0x10000: "the topology has a switch or NIC at 0000:10:00.0, the GPU of rank 0",
	} {
		if _, err := topo.New(m, []topo.Device{{BusID: id}}, topo.Options{}); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestParseLevel(t *testing.T) {
	for text, want := range map[string]topo.PathType{
		"LOC": topo.LOC, "nvl": topo.NVL, " Pxb ": topo.PXB, "c2c": topo.C2C,
		"0": topo.LOC, "1": topo.PIX, "2": topo.PXB, "3": topo.PHB, "4": topo.SYS, "5": topo.SYS, "99": topo.SYS,
	} {
		if got, err := topo.ParseLevel(text); err != nil || got != topo.UpTo(want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "NVLINK", "-1", "DIS"} {
		if got, err := topo.ParseLevel(text); got != (topo.Level{}) || (err == nil) != (text == "") {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
