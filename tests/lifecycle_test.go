package tests

import (
	"bytes"
	"os"
	"testing"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/core/coll"
)

func TestFinalizeAndDestroy(t *testing.T) {
	setup{ranks: several()}.run(t, func(r *rank) {
		c := r.connect()
		queued := c.floats(coll.AllReduce, 50000)
		issue(queued)
		check(c.Finalize())
		refused(c.Finalize(), nccl.InvalidArgument)
		c.destroy()
		verify(queued)

		c = r.connect()
		queued.comm = c
		queued.refill()
		issue(queued)
		for turn := range r.Size { // Destroy completes this rank's calls, and waits for no other's Destroy
			if turn == r.Index {
				c.destroy()
			}
			r.Barrier()
		}
		verify(queued)

		null := r.lib.Adopt(0)
		check(null.Destroy())
		check(null.Abort())
	})
}

func TestExitWithoutDestroy(t *testing.T) {
	setup{ranks: 2}.run(t, func(r *rank) {
		r.connect().exercise()
		r.comms = nil
	})
}

func TestCommunicatorsLeaveNoDescriptors(t *testing.T) {
	setup{ranks: 2}.run(t, func(r *rank) {
		cycles := scaled(20, 6)
		cycle := func() int {
			c := r.connect()
			c.exercise()
			c.destroy()
			r.Barrier()
			return len(must(os.ReadDir("/proc/self/fd")))
		}
		before, after := cycle(), 0
		for range cycles {
			after = cycle()
		}
		if after-before >= cycles {
			failf("%d communicators took the open descriptors from %d to %d", cycles, before, after)
		}
	})
}

// Each doubling of the table would stall an init.
func TestDescriptorTableGrowsAhead(t *testing.T) {
	setup{ranks: 1, layout: processes}.run(t, func(r *rank) {
		r.sharedID()
		eventually(func() bool { return processStatus("FDSize") >= 1024 })
	})
}

// PyTorch makes such a communicator for a send to self.
func TestOneRankWithUninitialisedID(t *testing.T) {
	setup{ranks: 1}.run(t, func(r *rank) {
		for _, filler := range []byte{0, 0x7f} {
			id := nccl.UniqueID(bytes.Repeat([]byte{filler}, len(nccl.UniqueID{})))
			c := r.adopt(must(r.lib.InitRank(1, id, 0, 0)), 0, 1)
			c.expectIdentity()
			c.exercise()
		}
	})
}

// split checks that this rank gets its place among members, the parent's ranks in their new order.
func (r *rank) split(parent *comm, color, key int, members ...int) *comm {
	r.Note("split with color %d and key %d", color, key)
	handle, err := parent.Split(color, key, 0)
	check(parent.settle(err))
	eventually(func() bool { return handle.Handle() != nccl.Unwritten })
	for rank, member := range members {
		if member == parent.rank {
			child := r.adopt(handle, rank, len(members))
			child.finishInit()
			return child
		}
	}
	equal("the handle of a rank with no color", handle.Handle(), 0)
	return nil
}

func TestSplit(t *testing.T) {
	setup{ranks: 5, layout: pairs}.run(t, func(r *rank) {
		parent := r.connect()
		byColor := map[int][]int{7: {4, 0, 2}, 1 << 30: {1}, nccl.NoColor: nil} // by key, then by rank
		color, key := []int{7, 1 << 30, 7, nccl.NoColor, 7}[r.Index], []int{5, 0, 5, 0, -3}[r.Index]
		child := r.split(parent, color, key, byColor[color]...)
		parent.exercise()
		reversed := r.split(parent, 0, -r.Index, 4, 3, 2, 1, 0)
		reversed.exercise()
		parent.destroy()
		r.Barrier()
		if child != nil {
			child.exercise()
		}
		r.Barrier()
		halves := [][]int{{0, 2, 4}, {1, 3}}
		r.split(reversed, reversed.rank%2, 0, halves[reversed.rank%2]...).exercise()
	})
}

func TestNonBlocking(t *testing.T) {
	setup{ranks: 3}.run(t, func(r *rank) {
		id := r.sharedID()
		var c *comm
		for turn := range r.Size { // each init returns before the next rank has begun
			if turn == r.Index {
				c = r.startInit(id, nonBlocking())
			}
			if turn == r.Index && turn < r.Size-1 {
				refused(c.AsyncError(), nccl.InProgress)
			}
			r.Barrier()
		}
		c.finishInit()
		c.exercise()

		color := []int{0, nccl.NoColor, 0}[r.Index]
		if child := r.split(c, color, -r.Index, 2, 0); child != nil {
			child.exercise()
		}

		blocking := r.connect()
		one, other := c.floats(coll.AllReduce, 10), blocking.floats(coll.AllReduce, 10)
		refused(grouped(r.lib, func() {
			_, _ = one.try(c.stream), other.try(c.stream) // either may already refuse
		}), nccl.InvalidArgument)
		blocking.exercise()
		check(c.settle(c.Finalize()))
	})
}

func TestConfigLayouts(t *testing.T) {
	releases := []struct {
		version         uint32
		size, fieldsEnd int
	}{{21403, 24, 20}, {21701, 40, 40}, {21805, 48, 44}, {22707, 72, 72}, {22809, 80, 80}, {23203, 120, 116}, {29900, 200, 200}}
	setup{ranks: 2}.run(t, func(r *rank) {
		for _, release := range releases {
			r.Note("the config of %d", release.version)
			config := newConfig(release.version, release.size, release.fieldsEnd)
			config.blocking = 0
			if release.fieldsEnd >= 32 {
				config.minCTAs, config.maxCTAs = 1, 2
			}
			id := r.sharedID()
			if r.Index == 1 {
				r.Barrier() // rank 0's init returns first, which shows that its config was read
			}
			c := r.startInit(id, native.Address(config))
			*config = *newConfig(0, 0, 0) // the library has its own copy
			if r.Index == 0 {
				r.Barrier()
			}
			c.finishInit()
			c.exercise()
			c.destroy()
		}
	})
}

func TestMemAllocAndRegistration(t *testing.T) {
	const count, size = 1 << 16, 4 << 16
	setup{ranks: 2, layout: processes}.run(t, func(r *rank) {
		var send, recv uintptr
		check(grouped(r.lib, func() { send, recv = must(r.lib.MemAlloc(size)), must(r.lib.MemAlloc(size+1)) }))
		equal("the alignment of ncclMemAlloc's memory", (send|recv)%4096, 0)
		c := r.connect()
		work := c.floats(coll.AllReduce, count)
		plain := work.send
		work.send, work.recv = send, recv
		reduce := func() { work.refill(); perform(work) }
		reduce()

		var handles []uintptr
		for _, buffer := range []uintptr{send, recv, plain} {
			handles = append(handles, must(native.Out[uintptr](func(out uintptr) error {
				return c.Call("ncclCommRegister", buffer, size, out)
			})))
		}
		reduce()
		for _, handle := range handles {
			check(c.Call("ncclCommDeregister", handle))
		}

		const symmetric = 1
		windows := native.New([2]uintptr{nccl.Unwritten, nccl.Unwritten})
		register := func(buffer uintptr, window *uintptr) {
			check(c.Call("ncclCommWindowRegister", buffer, size, native.Address(window), symmetric))
		}
		register(send, &windows[0])
		check(grouped(r.lib, func() { register(recv, &windows[1]) }))
		reduce()
		for _, window := range windows {
			equal("whether the window's handle was written", window != nccl.Unwritten, true)
			check(c.Call("ncclCommWindowDeregister", window))
		}
		reduce()

		c.destroy()
		r.write(send, oracle.Poison(size))
		r.expect("memory that outlives the communicator", send, oracle.Poison(size))
		for _, buffer := range []uintptr{send, recv, 0} {
			check(r.lib.MemFree(buffer))
		}
	})
}
