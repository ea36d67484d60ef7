package choice_test

import (
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/graph/choice"
	"tutti/graph/plan"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
	"tutti/transport/fifo"
)

// The microseconds of one hop of a ring, flag and fence included, in NCCL 2.28's cost model
// (src/graph/tuning.cc). They are NVIDIA's figures, and were not measured here. A slot is free again
// after a hop there and a hop back.
var (
	nvlinkHop = [fifo.Protocols]float64{fifo.LL: 0.6, fifo.LL128: 1.9, fifo.Simple: 3.4}
	pcieHop   = [fifo.Protocols]float64{fifo.LL: 1.0, fifo.LL128: 2.5, fifo.Simple: 5.7}
)

// roundTrip counts a route through a third GPU as two hops each way.
func roundTrip(route topo.Path, protocol fifo.Protocol) float64 {
	switch route.Type {
	case topo.NVL:
		return 2 * nvlinkHop[protocol]
	case topo.NVB:
		return 4 * nvlinkHop[protocol]
	}
	return 2 * pcieHop[protocol]
}

// flight gives, for each link, the bytes that an option's slots let be under way on it, and the
// longest round trip of a FIFO that crosses it.
func flight(s *topo.System, o choice.Option) (bytes, trips []float64) {
	bytes, trips = make([]float64, len(s.Links())), make([]float64, len(s.Links()))
	for lane := range o.Lanes {
		// The ends of a multicast message share its slots.
		type crossing struct {
			link  int
			slots fifoEnds
		}
		crossings := map[crossing]bool{}
		for f := range fifosOf(o.Plans[lane%len(o.Plans)]) {
			route, slots := s.Route(f.from, f.to), f
			trip := roundTrip(route, o.Protocol)
			if f.space != plan.Peer {
				route.Links, trip = slices.Concat(s.ToSwitch(f.from).Links, s.FromSwitch(f.to).Links), 2*nvlinkHop[o.Protocol]
			}
			switch f.space {
			case plan.Summed:
				slots.from = topo.Unset
			case plan.Spread:
				slots.to = topo.Unset
			}
			for _, link := range route.Links {
				crossings[crossing{link, slots}], trips[link] = true, max(trips[link], trip)
			}
		}
		for c := range crossings {
			bytes[c.link] += float64(o.Protocol.Depth()*o.SliceBytes) * o.Protocol.WireFactor()
		}
	}
	return bytes, trips
}

// ncclBlocks is the number of blocks with which NCCL 2.28 runs a large call on one machine, if its search
// finds rings as wide as ours.
//
// It takes the highest speed of its table that one route carries, and tries those down to half of it
// for as many channels as carry the most (ncclTopoCompute in src/graph/search.cc). It doubles channels
// of 25 GB/s or more, but after Ampere not more than four below 50 (ncclTopoDupChannels), and then
// doubles all (ncclTopoPostset in src/graph/connect.cc). NVLS has a fixed number (src/transport/nvls.cc).
func ncclBlocks(s *topo.System, family choice.Family) int {
	sm := s.SM(0)
	speeds, forNVLS := []float64{40, 30, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3}, 16
	if sm >= 100 {
		speeds, forNVLS = []float64{90, 80, 70, 60, 50, 40, 30, 24, 20, 19, 18}, 24
	} else if sm >= 90 {
		speeds = []float64{60, 50, 40, 30, 24, 20, 15, 12, 11, 6, 3}
	}
	if family == choice.NVLS {
		return forNVLS
	}
	rings := search.Find(s, search.Ring, search.Options{})
	widest := search.Rate(s, search.Ring, rings.Channels[:1]).Bandwidth
	channels, speed := 0, 0.0
	for _, next := range speeds {
		count := min(int(rings.Total()/next+1e-6), 32)
		if next <= widest+1e-6 && next > 0.49*speed && float64(count)*next > float64(channels)*speed {
			channels, speed = count, next
		}
	}
	if speed >= 25 && (sm <= 80 || speed >= 50 || channels <= 4) {
		channels = min(2*channels, 32)
	}
	return 2 * max(channels, 1)
}

func TestRuleForNCCLsBlocks(t *testing.T) {
	for name, want := range map[string]int{"h100-nvswitch": 24, "h800-nvswitch": 16, "v100-cubemesh": 12, "a40-pcie": 2} {
		if got := ncclBlocks(topotest.System(t, topotest.Load(t, topotest.Own(name))), choice.Ring); got != want {
			t.Errorf("%s: %d blocks, want %d", name, got, want)
		}
	}
}

func TestLargeCallsFillTheirLinksWithFewBlocks(t *testing.T) {
	eachSystem(t, func(t *testing.T, s *topo.System) {
		if s.SM(0) == 0 {
			t.Skip("the file does not say that its GPUs are NVIDIA's")
		}
		m := machineOf(s)
		chooser := choice.New(m, m.Geometry(choice.Limits{}, multiprocessors), choice.Limits{})
		calls := []choice.Call{{Kind: coll.AllReduce, Bytes: 1 << 30, Type: coll.Int32}} // which NVLS cannot serve
		for kind := range coll.Collectives {
			calls = append(calls, callOf(kind, 0, 1<<30))
		}
		for _, call := range calls {
			o := chooser.Options(call)[0]
			if limit := ncclBlocks(s, o.Family); o.Lanes > limit {
				t.Errorf("%v by %v takes %d blocks, and NCCL %d", call.Kind, o.Family, o.Lanes, limit)
			}
			bytes, trips := flight(s, o)
			for i, load := range o.LinkBytes() {
				link := s.Links()[i]
				if need := 1e3 * link.Bandwidth * trips[i]; load > 0 && (bytes[i] == 0 || bytes[i] < need) {
					t.Errorf("%v by %v %v: %s has %.0f bytes in flight, but %g GB/s for %g us is %.0f",
						call.Kind, o.Family, o.Protocol, link.Name, bytes[i], link.Bandwidth, trips[i], need)
				}
			}
		}
	})
}
