package tests

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tutti/client/nccl"
	"tutti/client/platform"
	"tutti/core/coll"
)

// generator draws random cases for one communicator.
type generator struct {
	*comm
	shared   *rand.Rand // every rank draws the same from it
	own      *rand.Rand
	maxBytes int
}

func newGenerator(c *comm, stream uint64) *generator {
	stream = stream<<8 | uint64(c.size)
	return &generator{
		comm: c, maxBytes: scaled(6<<20, 256<<10),
		shared: rand.New(rand.NewPCG(*seed, stream)), own: rand.New(rand.NewPCG(*seed+1+uint64(c.rank), stream)),
	}
}

// count is spread evenly over the orders of magnitude, and favours the edges.
func (g *generator) count(limit int) int {
	count := int(math.Pow(float64(max(limit, 1)), g.shared.Float64()))
	switch g.shared.IntN(16) {
	case 0:
		return 0
	case 1:
		return limit/2 + g.shared.IntN(limit/2+1)
	case 2, 3, 4:
		return 1<<math.Ilogb(float64(count)) + g.shared.IntN(3) - 1
	default:
		return count
	}
}

// place draws what each rank may choose for itself. Half the calls are aligned on every rank.
func (g *generator) place(spec call) call {
	if g.shared.IntN(2) == 0 {
		spec.sendOffset, spec.recvOffset = g.own.IntN(17), g.own.IntN(17)
	}
	if spec.Kind < coll.Collectives && spec.Kind != coll.AlltoAll {
		style := g.shared.IntN(4)
		spec.inPlace = style == 0 || style == 1 && g.own.IntN(2) == 0
	}
	spec.otherName = g.own.IntN(2) == 0 && (spec.Kind == coll.AlltoAll || spec.Kind == coll.Broadcast && spec.inPlace)
	spec.residence = nccl.Residence(g.own.IntN(2))
	return spec
}

func (g *generator) datatype() coll.Type { return coll.Type(g.shared.IntN(int(coll.Types))) }

func (g *generator) collectiveOf(kind coll.Kind, datatype coll.Type, op coll.Op, maxBytes int) *task {
	inputs, outputs := kind.Extent(g.size, true)
	spec := g.plain(kind, datatype, g.count(maxBytes/datatype.Size()/max(inputs, outputs)))
	spec.Root = g.shared.IntN(g.size)
	if kind.Reduces() {
		spec.Op = op
	}
	return g.prepare(g.place(spec))
}

func (g *generator) collective(maxBytes int) *task {
	kind := coll.AllReduce
	if g.shared.IntN(5) > 0 {
		kind = coll.Kind(g.shared.IntN(int(coll.Collectives)))
	}
	return g.collectiveOf(kind, g.datatype(), coll.Op(g.shared.IntN(int(coll.Ops))), maxBytes)
}

// message draws a transfer between any two ranks, and returns this rank's part: none, one or both ends.
func (g *generator) message(maxBytes int) (ends []*task) {
	source, target, datatype := g.shared.IntN(g.size), g.shared.IntN(g.size), g.datatype()
	spec := g.plain(coll.Send, datatype, g.count(maxBytes/datatype.Size()))
	send, recv := g.place(spec), g.place(spec)
	send.Root, recv.Root, recv.Kind = target, source, coll.Recv
	if g.rank == source {
		ends = append(ends, g.prepare(send))
	}
	if g.rank == target {
		ends = append(ends, g.prepare(recv))
	}
	return ends
}

// transfers draws messages, which each rank then groups in its own way. Every rank keeps to one
// order of all messages from group to group, so no grouping can deadlock.
func (g *generator) transfers(messages, maxBytes int) (groups [][]*task) {
	var group []*task
	cutOdds := 1 + g.own.IntN(messages)
	for i := range messages {
		group = append(group, g.message(maxBytes)...)
		if len(group) > 0 && (i == messages-1 || g.own.IntN(cutOdds) == 0) {
			direction := g.own.IntN(3) - 1 // receives first, as drawn, or sends first
			slices.SortStableFunc(group, func(a, b *task) int { return direction * cmp.Compare(a.Kind, b.Kind) })
			groups, group = append(groups, group), nil
		}
	}
	return groups
}

// mixture draws collectives and messages for one group.
func (g *generator) mixture(calls, maxBytes int) []*task {
	group := []*task{g.collective(maxBytes)}
	for range calls - 1 {
		if g.shared.IntN(2) == 0 {
			group = append(group, g.collective(maxBytes))
		} else {
			group = append(group, g.message(maxBytes)...)
		}
	}
	return group
}

// play issues the groups back to back and checks them. A group of one call is made as a bare call.
func (g *generator) play(captured bool, groups ...[]*task) {
	tasks := slices.Concat(groups...)
	submit := func() {
		g.together(func() {
			for _, group := range groups {
				if len(group) == 1 {
					issue(group...)
				} else {
					issueGroup(group...)
				}
			}
		})
	}
	mode := platform.CaptureMode(g.shared.IntN(2))
	if captured && g.gpu != nil {
		g.replay(mode, submit, tasks...)
	} else {
		submit()
		verify(tasks...)
	}
	g.recycle()
}

func (g *generator) rounds(count int) {
	for round := range count {
		captured := g.shared.IntN(4) == 0 || round == 0 && g.size%2 == 0
		switch g.shared.IntN(8) {
		case 0:
			g.play(captured, g.transfers(1+g.shared.IntN(3*g.size), g.maxBytes/6)...)
		case 1:
			g.play(captured, g.mixture(2+g.shared.IntN(6), g.maxBytes/4))
		case 2: // calls with no wait between them
			g.play(captured, slices.Collect(slices.Chunk([]*task{
				g.collective(g.maxBytes / 4), g.collective(g.maxBytes / 64), g.collective(g.maxBytes / 4),
			}, 1))...)
		default:
			g.play(captured, []*task{g.collective(g.maxBytes)})
		}
	}
}

// sweep reduces each type with each operator.
func (g *generator) sweep(kinds ...coll.Kind) {
	for datatype := range coll.Types {
		for op := range coll.Ops {
			kind := kinds[g.shared.IntN(len(kinds))]
			spec := g.plain(kind, datatype, 1100+g.count(g.maxBytes/16/datatype.Size()/g.size))
			spec.Op, spec.Root = op, g.shared.IntN(g.size)
			g.play(false, []*task{g.prepare(g.place(spec))})
		}
	}
}

var reducingKinds = []coll.Kind{coll.AllReduce, coll.Reduce, coll.ReduceScatter}

// draw runs body with a generator for each rank, on a communicator of each size in turn.
func (s setup) draw(t *testing.T, stream uint64, sizes []int, body func(*generator)) string {
	t.Helper()
	onEach := func(c *comm) { body(newGenerator(c, stream)) }
	if cmp.Or(s.layout, onlyLayout) == oneThread {
		return s.forOneThread().run(t, func(r *rank) {
			seats := newSeats(slices.Max(sizes))
			for _, size := range sizes {
				r.actForAll(seats[:size], initAll, onEach)
			}
		})
	}
	s.ranks = slices.Max(sizes)
	return s.run(t, func(r *rank) { r.eachSize(sizes, onEach) })
}

func TestRandomCalls(t *testing.T) {
	sizes := []int{2, 1, 3, 4, 5, 6, 7, 8, 9}
	if testing.Short() {
		sizes = slices.Compact([]int{2, 1, 3, several(), 9})
	}
	setup{}.eachLayout(t, []layout{processes, threads, oneThread}, func(t *testing.T, s setup) {
		s.draw(t, 0, sizes, func(g *generator) {
			g.staples()
			g.rounds(scaled(100, 10))
		})
	})
}

func TestRandomCallsWithTwoRanksAProcess(t *testing.T) {
	setup{layout: pairs}.draw(t, 1, []int{max(4, machine.GPUs), 3}, func(g *generator) { g.rounds(scaled(100, 8)) })
}

func TestEveryTypeAndOperator(t *testing.T) {
	sizes := []int{1, several(), 2, 7}[:scaled(4, 2)]
	setup{env: bitForBit()}.draw(t, 2, sizes, func(g *generator) {
		for _, kind := range reducingKinds[:scaled(3, 1)] {
			g.sweep(kind)
		}
	})
}

// Bursts and streams have code of their own for each alignment, for sums of 8-bit floats, and for PreMulSum.
func TestBurstsAndStreams(t *testing.T) {
	for protocol, count := range map[string]int{"LL": 1200, "LL128": 12000} {
		t.Run(protocol, func(t *testing.T) {
			needGPU(t, protocol)
			setup{env: append(bitForBit(), "NCCL_PROTO="+protocol)}.draw(t, 101, []int{2, 3, 7}[:scaled(3, 2)], func(g *generator) {
				for skew := range 17 {
					var tasks []*task
					for _, op := range []coll.Op{coll.Sum, coll.PreMulSum, coll.PreMulSum} {
						datatype := []coll.Type{coll.Float8E4M3, coll.Float8E5M2, coll.Bfloat16, coll.Float64}[g.shared.IntN(4)]
						spec := g.plain(reducingKinds[g.shared.IntN(3)], datatype, count+skew%16*g.shared.IntN(2))
						spec.Op, spec.Root, spec.residence = op, g.shared.IntN(g.size), nccl.Residence(g.own.IntN(2))
						spec.sendOffset, spec.recvOffset = skew, (16-skew)*(1+g.rank)%16
						tasks = append(tasks, g.prepare(spec))
					}
					g.play(skew%4 == 0, slices.Collect(slices.Chunk(tasks, 1+skew%3))...)
				}
			})
		})
	}
}

func TestHundredsOfCallsInOneGroup(t *testing.T) {
	setup{}.draw(t, 100, []int{several()}, func(g *generator) {
		for _, captured := range []bool{false, true} {
			g.play(captured, g.mixture(scaled(600, 100), g.maxBytes/128))
			var exchange []*task // all the sends come first, and are too much to buffer
			for range scaled(300, 60) {
				send, recv := g.ring(1 + g.count(g.maxBytes/32))
				exchange = append(slices.Insert(exchange, len(exchange)/2, send), recv)
			}
			g.play(captured, exchange)
		}
	})
}
