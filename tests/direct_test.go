package tests

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
	"tutti/tests/sim"
)

// Calls on registered buffers, and groups of tiny calls.

// useArena makes tasks take their buffers from memory that can be registered.
func (r *rank) useArena() uintptr {
	r.arena, r.size, r.used = must(r.lib.MemAlloc(directArena)), directArena, 0
	return r.arena
}

func (c *comm) registerBuffer(address uintptr, bytes int) uintptr {
	return must(native.Out[uintptr](func(out uintptr) error { return c.Call("ncclCommRegister", address, uintptr(bytes), out) }))
}

const directArena = 32 << 20

// everyLargeCall makes each collective, in place and not, at a size above that of bursts.
func (c *comm) everyLargeCall(random *rand.Rand) {
	for kind := range coll.Collectives {
		for _, inPlace := range []bool{false, kind != coll.AlltoAll} {
			datatype := []coll.Type{coll.Float32, coll.Bfloat16, coll.Int64}[random.IntN(3)]
			spec := c.plain(kind, datatype, (scaled(600_000, 280_000)+16*random.IntN(999))/datatype.Size())
			if spec.inPlace, spec.Root = inPlace, random.IntN(c.size); kind.Reduces() {
				spec.Op = []coll.Op{coll.Sum, coll.Avg, coll.Max}[random.IntN(3)]
			}
			perform(c.prepare(spec))
			c.recycle()
		}
	}
}

func TestCallsOnRegisteredBuffers(t *testing.T) {
	setup{ranks: 3, env: []string{"NCCL_PROTO=Simple"}}.runEach(t, bothLayouts, func(r *rank) {
		c, arena, random := r.connect(), r.useArena(), rand.New(rand.NewPCG(*seed, 1))
		handle := c.registerBuffer(arena, directArena)
		c.everyLargeCall(random)
		large := func() *task { return c.floats(coll.AllReduce, 150_000) }
		performGroup(large(), c.floats(coll.AllGather, 10), large())
		if work := large(); c.gpu != nil {
			c.replay(0, func() { issue(work) }, work)
		}

		// If one rank cannot take part, all stage the call. A root may then be calls ahead of the others.
		spec := c.plain(coll.AllReduce, coll.Float32, 150_000)
		spec.sendOffset = c.rank % 2
		perform(c.prepare(spec), large())
		if c.recycle(); c.rank == 0 {
			check(c.Call("ncclCommDeregister", handle))
		}
		perform(c.floats(coll.Broadcast, 70_000), c.floats(coll.Scatter, 70_000), c.floats(coll.Broadcast, 70_000), large())

		// Memory that is freed while registered may come back at the same address.
		r.Barrier()
		check(r.lib.MemFree(arena))
		r.Barrier()
		arena = r.useArena()
		perform(large())
		c.register(arena, directArena)
		perform(large(), c.floats(coll.AllGather, 100_000))
	})
}

// A stream gives way to a direct call only if that is larger, and all ranks can take part.
func TestStreamsOnRegisteredBuffers(t *testing.T) {
	setup{ranks: 3, env: []string{"NCCL_PROTO=LL128", "NCCL_ALGO=OneShot,TwoShot"}}.run(t, func(r *rank) {
		c, arena := r.connect(), r.useArena()
		c.registerBuffer(arena, directArena)
		for _, kind := range []coll.Kind{coll.AllReduce, coll.Broadcast} {
			for _, offset := range []int{0, c.rank % 2, 0} {
				spec := c.plain(kind, coll.Float32, 530_000)
				spec.sendOffset, spec.recvOffset, spec.AnyOrder = offset, offset, true
				performGroup(c.prepare(spec), c.floats(coll.AllGather, 10))
				c.recycle()
			}
		}
	})
}

// A staged reduce-scatter only writes across links, and a direct one only reads.
func TestSimulatedRegisteredBuffersAreNotCopied(t *testing.T) {
	const bytes = 3 << 20
	m := simulate(t, fleet("h100", 3))
	setup{ranks: 3, layout: processes, env: []string{"NCCL_NVLS_ENABLE=0", "NCCL_ALGO=OneShot", "NCCL_PROTO=Simple"}}.on(m).run(t, func(r *rank) {
		c, arena := r.connect(), r.useArena()
		readsInput := func() bool {
			var sum sim.Bytes
			work := c.floats(coll.ReduceScatter, bytes/4/3)
			if r.Barrier(); r.Index == 0 {
				check(m.ResetTraffic())
			}
			r.Barrier()
			perform(work)
			r.Barrier()
			for _, link := range must(m.Traffic()) {
				sum.Stored, sum.Loaded = sum.Stored+link.Stored, sum.Loaded+link.Loaded
			}
			return sum.Stored < 4096 && sum.Loaded >= 2*bytes
		}
		equal("whether plain buffers are read in place", readsInput(), false)
		handle := c.registerBuffer(arena, directArena)
		equal("whether registered buffers are", readsInput(), true)
		check(c.Call("ncclCommDeregister", handle))
		equal("whether deregistered buffers are", readsInput(), false)
		c.register(arena, directArena)
		equal("whether windows are", readsInput(), true)
		r.setenv("NCCL_LOCAL_REGISTER=0")
		c = r.connect()
		c.registerBuffer(arena, directArena)
		equal("whether registered buffers are with NCCL_LOCAL_REGISTER=0", readsInput(), false)
	})
}

func (c *comm) tinyCalls(random *rand.Rand, count int) (tasks []*task) {
	for range count {
		datatype := []coll.Type{coll.Float32, coll.Float64, coll.Uint8, coll.Float16}[random.IntN(4)]
		spec := c.plain(coll.Kind(random.IntN(int(coll.Collectives))), datatype, 1+random.IntN(1100/datatype.Size())>>random.IntN(6))
		if spec.Root, spec.sendOffset = random.IntN(c.size), c.rank*random.IntN(8)/7; spec.Kind.Reduces() {
			spec.Op = []coll.Op{coll.Sum, coll.Avg, coll.Min}[random.IntN(3)]
		}
		tasks = append(tasks, c.prepare(spec))
	}
	return tasks
}

func TestRanksGroupTinyCallsDifferently(t *testing.T) {
	setup{ranks: 3}.run(t, func(r *rank) {
		c, random := r.connect(), rand.New(rand.NewPCG(*seed, 2))
		for range scaled(4, 1) {
			tasks := c.tinyCalls(random, 150)
			for part := range slices.Chunk(tasks, []int{len(tasks), 1, 7}[c.rank]) {
				issueGroup(part...)
			}
			verify(tasks...)
			c.recycle()
		}
		if tasks := c.tinyCalls(random, 30); c.gpu != nil {
			c.replay(0, func() { issueGroup(tasks...) }, tasks...)
		}
	})
}

func TestRanksDisagreeWithinALongGroup(t *testing.T) {
	setup{ranks: 3, layout: processes}.run(t, func(r *rank) {
		c := r.connect()
		var tasks []*task
		for i := range 100 {
			count := 10
			if i == 4 && c.rank == 1 {
				count = 100
			}
			tasks = append(tasks, c.floats(coll.AllGather, count))
		}
		err := grouped(r.lib, func() { issue(tasks...) })
		eventually(func() bool { err = cmp.Or(err, c.AsyncError()); return err != nil })
		refused(err, nccl.InvalidUsage, "call 5", "rank 1 called ncclAllGather.400 bytes")
		r.Barrier()
		c.abandon()
		for _, t := range tasks {
			t.verifyGuards()
		}
	})
}
