package choice_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"tutti/core/coll"
	"tutti/graph/choice"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
	"tutti/transport/fifo"
)

// randomMachine returns host memory, or ranks on the GPUs of one of our machines, which they may share.
func randomMachine(t *testing.T, random *rand.Rand) *choice.Machine {
	ranks := 1 + random.IntN(12)
	if random.IntN(8) == 0 {
		return choice.OnHost(ranks)
	}
	description := topotest.Load(t, topotest.Own([]string{"h100-nvswitch", "h800-nvswitch", "v100-cubemesh", "a40-pcie"}[random.IntN(4)]))
	gpus, devices := description.Devices()[:[]int{1, 3, 8, 8}[random.IntN(4)]], make([]topo.Device, ranks)
	for rank := range devices {
		devices[rank] = gpus[rank%len(gpus)]
	}
	s, err := topo.New(description, devices, topo.Options{})
	topotest.Check(t, err)
	m := choice.OnGPUs(s, search.Both(s, search.Options{}), random.IntN(8) == 0)
	m.CanMulticast = m.IsWiredForMulticast()
	return m
}

// randomBytes is spread evenly over the orders of magnitude, and favours the edges.
func randomBytes(random *rand.Rand) uint64 {
	if random.IntN(2) == 0 {
		return max(uint64(1+random.IntN(64))<<random.IntN(28)+random.Uint64N(3)-1, 1)
	}
	return uint64(math.Exp2(36 * random.Float64()))
}

func checkCut(t *testing.T, what string, c choice.Cut, protocol fifo.Protocol, maxLanes, slotBytes, rowBytes int) {
	t.Helper()
	slice, lanes := uint64(c.SliceBytes), uint64(c.Lanes)
	for fault, holds := range map[string]bool{
		"too many lanes, or none":        c.Lanes < 1 || c.Lanes > maxLanes,
		"a lane without a slice":         (lanes-1)*slice >= max(c.ChunkBytes, 1),
		"bytes in no slice":              lanes*slice*c.Ticks < c.ChunkBytes,
		"a tick without a slice":         lanes*slice*(c.Ticks-1) >= max(c.ChunkBytes, 1),
		"a slice larger than its slot":   c.SliceBytes > slotBytes/fifo.RowBytes*rowBytes,
		"a slice that is not whole rows": c.SliceBytes == 0 || c.SliceBytes%rowBytes != 0,
	} {
		if holds {
			t.Fatalf("%s with %v: %+v, for %d lanes and slots of %d bytes, has %s", what, protocol, c, maxLanes, slotBytes, fault)
		}
	}
}

func checkOption(t *testing.T, m *choice.Machine, g fifo.Geometry, call choice.Call, o choice.Option) {
	t.Helper()
	what := fmt.Sprintf("%+v on %d ranks by %v", call, m.Ranks(), o.Family)
	slotBytes, rowBytes := g.SlotBytes[fifo.Collective.With(o.Protocol)], o.Protocol.Payload(fifo.RowBytes)
	switch {
	case m.Ranks() == 1:
		slotBytes = math.MaxInt32 // a copy has no slots
	case o.IsStream():
		slotBytes, rowBytes = g.StreamSlotBytes, fifo.StreamRowBytes
	case o.Burst != 0:
		slotBytes = g.BurstSlotBytes
	case o.Family.Multicasts():
		slotBytes = min(g.SlotBytes[fifo.Summed], g.SlotBytes[fifo.Spread])
	}
	checkCut(t, what, o.Cut, o.Protocol, g.Lanes, slotBytes, rowBytes)
	split := uint64(o.Plans[0].Split)
	for fault, holds := range map[string]bool{
		"chunks that miss bytes":       split*o.ChunkBytes < call.Bytes || split == 1 && o.ChunkBytes != call.Bytes,
		"chunks that are not aligned":  split > 1 && o.ChunkBytes%16 != 0,
		"a burst that does not fit":    o.Burst != 0 && (!o.IsStream() && (o.Ticks != 1 || o.Protocol != fifo.LL) || m.Ranks() > fifo.MaxBurstRanks),
		"a burst of another plan":      o.Burst != 0 && o.Burst != o.Plans[0].Stages,
		"no time that can be compared": !(o.Microseconds > 0) || math.IsInf(o.Microseconds, 0),
	} {
		if holds {
			t.Fatalf("%s: %+v has %s", what, o, fault)
		}
	}
}

func TestRandomCuts(t *testing.T) {
	random, bursts := rand.New(rand.NewPCG(1, 2)), 0
	for range 150 {
		m, fit := randomMachine(t, random), 1+random.IntN(multiprocessors)
		limits := limitsOf(t, []string{"", "NCCL_ALGO=Ring,Tree,PAT", "NCCL_PROTO=^LL"}[random.IntN(3)])
		limits.MinLanes, limits.MaxLanes = max(random.IntN(128)-64, 0), max(random.IntN(64)-32, 0)
		g := m.Geometry(limits, fit)
		if g.Lanes > fit || limits.MaxLanes > 0 && g.Lanes > limits.MaxLanes || g.Lanes < limits.MinLanes && g.Lanes != fit && g.Lanes != limits.MaxLanes {
			t.Fatalf("%d lanes, where %d fit and the limits are %d and %d", g.Lanes, fit, limits.MinLanes, limits.MaxLanes)
		}
		chooser := choice.New(m, g, limits)
		for range 60 {
			call := callOf(coll.Kind(random.IntN(int(coll.Collectives))), random.IntN(m.Ranks()), randomBytes(random))
			for _, o := range chooser.Options(call) {
				checkOption(t, m, g, call, o)
				bursts += min(int(o.Burst), 1)
			}
			if bytes := call.Bytes - 1; m.Ranks() > 1 {
				protocol, cut := chooser.Transfer(bytes, false)
				checkCut(t, fmt.Sprint("a send of ", bytes), cut, protocol, g.Lanes, g.SlotBytes[fifo.Exchange.With(protocol)], protocol.Payload(fifo.RowBytes))
			}
		}
	}
	if bursts == 0 {
		t.Error("no call was a burst")
	}
}
