package tests

// The library's choices and the bytes that the simulated driver counts, against the cost model.

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/client/job"
	"tutti/core/coll"
	"tutti/graph/choice"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/tests/sim"
	"tutti/transport/fifo"
)

// multiprocessors leaves room for two lanes on each ring of the cube mesh.
const multiprocessors = 12

// tuningEnv has the ranks, which must share a process, write what modelled needs.
func tuningEnv(t *testing.T) []string {
	dir := t.TempDir()
	return []string{
		"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING",
		"NCCL_DEBUG_FILE=" + filepath.Join(dir, "log"), "NCCL_TOPO_DUMP_FILE=" + filepath.Join(dir, "topology.xml"),
	}
}

// model is the cost model of the machine that a communicator of all GPUs has dumped.
type model struct {
	*choice.Chooser
	system *topo.System
}

func modelled() model {
	description := must(topo.ReadFile(os.Getenv("NCCL_TOPO_DUMP_FILE")))
	system := must(topo.New(description, description.Devices(), topo.Options{}))
	m := choice.OnGPUs(system, search.Both(system, search.Options{}), false)
	m.CanMulticast = m.IsWiredForMulticast()
	return model{choice.New(m, m.Geometry(choice.Limits{}, multiprocessors), choice.Limits{}), system}
}

func (m model) options(spec call) []choice.Option {
	asked := choice.Call{Kind: spec.Kind, Bytes: uint64(spec.Count * spec.Type.Size())}
	if spec.Kind.Rooted() {
		asked.Root = spec.Root
	}
	if spec.Kind.Reduces() {
		asked.Type, asked.Op = spec.Type, spec.Op
	}
	return m.Options(asked)
}

// expectChosen checks that the last choice in the library's log is the option.
func expectChosen(spec call, o choice.Option) {
	lines := strings.Split(strings.TrimSpace(string(must(os.ReadFile(os.Getenv("NCCL_DEBUG_FILE"))))), "\n")
	want := fmt.Sprintf("%v of %d bytes: %v %v on %d lanes, %d ticks of %d bytes",
		spec.Kind, spec.Count*spec.Type.Size(), o.Family, o.Protocol, o.Lanes, o.Ticks, o.SliceBytes)
	if last := lines[len(lines)-1]; !strings.Contains(last, want) {
		failf("the model has %q, but the library logged: %s", want, last)
	}
}

// What a link may carry beyond the model, which counts only the data in slots.
const (
	// Once a call, each rank tells each other what it has called.
	noteBytes = 16
	// A chunk's last slice is filled up to a whole row, or in a stream to a whole slice.
	paddingBytes = fifo.RowBytes
	// A flag and a credit go with each slice. A multicast slice, which crosses the link once, has both in each direction.
	signalBytes = 32
)

// idleBytes is what a rooted burst sends between two ranks that have no data for each other: a line for each round of
// each warp or, if it is tiny, its rows of the ring.
func idleBytes(o choice.Option) int {
	const lineBytes, rounds = 16, 2
	switch {
	case o.Burst == 0 || !o.Plans[0].Kind.Rooted():
		return 0
	case o.IsStream():
		return lineBytes * rounds * o.Lanes * int(o.Ticks) * o.SliceBytes / fifo.StreamRowBytes
	case o.ChunkBytes <= fifo.TinyBytes:
		return 2 * int(o.ChunkBytes+fifo.TinyRowBytes)
	}
	return lineBytes * rounds * o.Lanes
}

// audit compares the bytes of one call with the option's.
//
// Two things have no bound, as they depend on how long ranks wait: reports of stalls to the host, and
// polls of a FIFO that lies in host memory or on a third GPU. The driver does not count host memory's
// bytes between sockets.
func (m model) audit(what any, o choice.Option, traffic map[string]sim.Bytes) {
	ranks, links, assumed := m.system.Ranks(), m.system.Links(), o.LinkBytes()
	chunkOnWire := float64(o.ChunkBytes) * o.WireFactor()
	signals := signalBytes * math.Ceil(slices.Max(assumed)/chunkOnWire) * float64(o.Lanes) * float64(o.Ticks)
	padding := float64(paddingBytes)
	if o.IsStream() {
		padding = float64(o.SliceBytes) * o.WireFactor()
	}
	toHost, polled := m.linksOfWaits()
	var allCounted, allAssumed float64
	for name, bytes := range traffic {
		link := slices.IndexFunc(links, func(l topo.Link) bool { return l.Name == name })
		if link < 0 {
			failf("%v: the model does not know %s, which carried %+v", what, name, bytes)
		}
		if links[link].Kind == topo.PCIe {
			bytes.Copied = 0 // a first call uploads its plans
		}
		counted := float64(bytes.Stored + bytes.Loaded + bytes.Copied)
		allowance := float64((noteBytes+idleBytes(o))*ranks*(ranks-1)) + padding*math.Ceil(assumed[link]/chunkOnWire)
		if counted > assumed[link]+allowance || !toHost[link] && float64(bytes.Signalled) > signals || !polled[link] && bytes.Polled > 0 {
			failf("%v by %v %v: %s carried %+v; the model has %.0f bytes, and allows %.0f more and %.0f of signals",
				what, o.Family, o.Protocol, name, bytes, assumed[link], allowance, signals)
		}
		allCounted += min(counted+float64(bytes.Polled), assumed[link])
	}
	for link, bytes := range assumed {
		if links[link].Kind != topo.Socket {
			allAssumed += bytes
		}
	}
	if allCounted < 0.75*allAssumed {
		failf("%v by %v %v: only %.0f of the model's %.0f bytes were counted", what, o.Family, o.Protocol, allCounted, allAssumed)
	}
}

// linksOfWaits returns the links over which a waiting rank may store, and load.
func (m model) linksOfWaits() (toHost, polled map[int]bool) {
	toHost, polled = map[int]bool{}, map[int]bool{}
	mark := func(set map[int]bool, links []int) {
		for _, link := range links {
			set[link] = true
		}
	}
	for rank := range m.system.Ranks() {
		mark(toHost, m.system.ToHost(rank, rank).Links)
		mark(polled, m.system.FromHost(rank, rank).Links)
		for from := range m.system.Ranks() {
			if m.system.Peer(from, rank).Via != topo.Unset {
				mark(polled, m.system.Route(from, rank).Links[1:])
			}
		}
	}
	return toHost, polled
}

// auditAll makes each call that an algorithm and a protocol serve, and returns their number.
func (r *rank) auditAll(machine *sim.Machine, m model, family choice.Family, protocol fifo.Protocol) (calls int) {
	r.setenv(fmt.Sprint("NCCL_ALGO=", family), fmt.Sprint("NCCL_PROTO=", protocol))
	c := r.connect()
	for kind := range coll.Collectives {
		// A small size, which LL sends as a burst, and one that takes every lane.
		for _, count := range []int{601, 120_001} {
			inputs, outputs := kind.Extent(c.size, true)
			spec := c.plain(kind, coll.Float32, count/max(inputs, outputs))
			spec.Root = int(c.calls) % c.size
			spec.sendOffset, spec.recvOffset = int(c.calls)%2, int(c.calls)%3 // misaligned data must cross a link once too
			options := m.options(spec)
			i := slices.IndexFunc(options, func(o choice.Option) bool { return o.Family == family && o.Protocol == protocol })
			if i < 0 {
				continue
			}
			work := c.prepare(spec)
			r.resetTraffic(machine)
			issue(work)
			c.sync(c.stream)
			if r.Barrier(); r.Index == 0 {
				expectChosen(spec, options[i])
				m.audit(spec.Call, options[i], must(machine.Traffic()))
			}
			r.Barrier()
			verify(work)
			c.recycle()
			calls++
		}
	}
	c.destroy()
	return calls
}

var wholeFleet = flag.Bool("fleet", false, "count the bytes on the links of every simulated machine")

func TestSimulatedLinksCarryNoMoreThanModelled(t *testing.T) {
	t.Parallel()
	for name, options := range sim.Fleet() {
		t.Run(name, func(t *testing.T) {
			if !*wholeFleet && !job.InRank() && (name == "a100" || name == "h800") {
				t.Skip("without -fleet, h100 stands for the machines with an NVSwitch")
			}
			options.Multiprocessors = multiprocessors
			machine := simulate(t, options)
			setup{ranks: 8, layout: threads, env: tuningEnv(t)}.on(machine).run(t, func(r *rank) {
				r.connect().destroy()
				m := modelled()
				for family := range choice.NVLS + 1 {
					calls := 0
					for protocol := range fifo.Protocols {
						calls += r.auditAll(machine, m, family, protocol)
					}
					equal(fmt.Sprint("whether ", family, " has run"), calls > 0, family != choice.NVLS || name == "h100" || name == "h800")
				}
			})
		})
	}
}

func TestSimulatedNVLSIsChosenByDefault(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"h100", "h800"} {
		t.Run(name, func(t *testing.T) {
			setup{}.eachLayout(t, []layout{processes, threads, oneThread}, func(t *testing.T, s setup) {
				options := fleet(name, 8)
				options.Multiprocessors, s.env = multiprocessors, append(tuningEnv(t), "NCCL_DEBUG_FILE=")
				log := s.on(simulate(t, options)).draw(t, 400, []int{8}, func(g *generator) {
					m, spec := modelled(), g.plain(coll.AllReduce, coll.Bfloat16, 1<<14)
					for m.options(spec)[0].Family != choice.NVLS {
						if spec.Count *= 2; 2*spec.Count > defaultArena/4 {
							failf("the model does not choose NVLS for any all-reduce up to %d bytes", spec.Count)
						}
					}
					g.play(false, []*task{g.prepare(spec)})
				})
				wantMatches(t, log, `AllReduce of \d{5,} bytes: NVLS`)
			})
		})
	}
}
