package tests

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/platform"
	"tutti/core/coll"
)

// Shrinking, growing, revoking and suspending.

// shrink returns the communicator of the other ranks.
func (r *rank) shrink(parent *comm, isAborting bool, excluded ...int) *comm {
	r.Note("shrinking without %v", excluded)
	handle, err := parent.Shrink(excluded, isAborting, 0)
	check(parent.settle(err))
	below := slices.DeleteFunc(slices.Clone(excluded), func(rank int) bool { return rank > parent.rank })
	child := r.adopt(handle, parent.rank-len(below), parent.size-len(excluded))
	child.expectIdentity()
	return child
}

func TestShrink(t *testing.T) {
	setup{ranks: 4}.run(t, func(r *rank) {
		for _, connect := range []func() *comm{r.connect, r.connectNonBlocking} {
			parent := connect()
			for _, list := range [][]int{{}, {4}, {-1}, {r.Index}} {
				_, err := parent.Shrink(list, false, 0)
				refused(err, nccl.InvalidArgument, "excludeRanksList|excludeRanksCount")
			}
			for _, excluded := range [][]int{{3, 0}, {1}, {3, 0}} {
				if !slices.Contains(excluded, r.Index) {
					time.Sleep(time.Duration(r.Index) * 10 * time.Millisecond)
					child := r.shrink(parent, false, excluded...)
					child.exercise()
					child.destroy()
				}
			}
			parent.exercise()

			// As in PyTorch: the excluded rank leaves meanwhile, and the parent ends without an error.
			if r.Barrier(); r.Index > 0 {
				r.shrink(parent, true, 0).exercise()
				refused(parent.floats(coll.AllReduce, 1).try(r.stream), nccl.InvalidUsage, "NCCL_SHRINK_ABORT")
			}
			check(parent.settle(parent.Finalize()))
			parent.destroy()
		}
	})
}

func (r *rank) connectNonBlocking() *comm {
	c := r.startInit(r.sharedID(), nonBlocking())
	c.finishInit()
	return c
}

func TestShrinkFailsIfAMemberHasLeft(t *testing.T) {
	setup{ranks: 4, layout: processes}.run(t, func(r *rank) {
		c := r.connect()
		if r.Index == 2 {
			c.destroy()
		} else if r.Index < 2 {
			time.Sleep(time.Duration(r.Index) * 400 * time.Millisecond)
			_, err := c.Shrink([]int{3}, false, 0)
			refused(err, nccl.RemoteError, "rank 2")
		}
		r.Barrier()
	})
}

func TestGrow(t *testing.T) {
	setup{ranks: 4}.run(t, func(r *rank) {
		old := &comm{Comm: r.lib.Adopt(0)}
		if r.Index < 2 {
			old = r.connectFirst(2)
			_, err := old.Grow(2, nil, -1, 0)
			refused(err, nccl.InvalidArgument, "nRanks")
			_, err = old.Grow(4, nil, -1, 0)
			refused(err, nccl.InvalidArgument, "uniqueId")
		}
		var id nccl.UniqueID
		if r.Index == 1 {
			id = must(native.Out[nccl.UniqueID](func(out uintptr) error { return old.Call("ncclCommGetUniqueId", out) }))
		}
		id = r.Exchange(id)[1]
		passed, rank := []*nccl.UniqueID{nil, &id, &id, &id}[r.Index], []int{-1, -1, 2, 3}[r.Index]
		grown := r.adopt(must(old.Grow(4, passed, rank, 0)), r.Index, 4)
		grown.expectIdentity()
		if grown.exercise(); r.Index < 2 {
			old.exercise()
		}
	})
}

func TestRevoke(t *testing.T) {
	setup{ranks: 3}.run(t, func(r *rank) {
		c := r.connect()
		c.exercise()
		refused(c.Call("ncclCommRevoke", 1), nccl.InvalidArgument, "revokeFlags")
		r.Barrier()
		revoked := inBackground(func() {
			time.Sleep(time.Duration(1+r.Index) * 100 * time.Millisecond)
			check(c.Call("ncclCommRevoke", 0))
		})
		if r.Index < 2 { // rank 2 never comes
			_ = c.floats(coll.AllReduce, 1000).try(c.stream)
		}
		revoked()
		c.sync(c.stream)
		check(c.AsyncError())
		refused(c.floats(coll.AllReduce, 1).try(c.stream), nccl.InvalidUsage, "revoked")
		refused(c.Finalize(), nccl.InvalidArgument)
		refused(c.Call("ncclCommRevoke", 0), nccl.InvalidArgument)
		r.split(c, 0, -r.Index, 2, 1, 0).exercise()
		if r.Index < 2 {
			r.shrink(c, false, 2).exercise()
		}
		r.Barrier()
	})
}

// The statistics of ncclCommMemStats.
const (
	suspendableBytes = iota
	isSuspended
	persistentBytes
	totalBytes
)

func (c *comm) memory(stat uintptr) int {
	return int(must(native.Out[uint64](func(out uintptr) error { return c.Call("ncclCommMemStats", stat, out) })))
}

// freeMemory is the least that any rank finds on its GPU, once all have come.
func (r *rank) freeMemory() int {
	r.Barrier()
	return int(slices.Min(r.Gather(int64(must(r.gpu.FreeBytes())))))
}

// mostBytesOfARank bounds a communicator's memory on the GPU. Processes that take turns there have longer slots.
func mostBytesOfARank() int {
	if machine.GPUs == 1 && !machine.MPS {
		return 200 << 20
	}
	return 64 << 20
}

func TestSuspendAndResume(t *testing.T) {
	setup{ranks: 3, env: []string{"NCCL_MAX_CTAS=8"}}.run(t, func(r *rank) {
		c := r.connect()
		suspend := func() error { return c.Call("ncclCommSuspend", 1) }
		refused(c.Call("ncclCommResume"), nccl.InvalidUsage, "not suspended")
		work := c.floats(coll.AllReduce, 300_000)
		var graph platform.Graph
		if c.gpu != nil {
			graph = c.capture(c.stream, 0, func() { issue(work) })
		}
		for range 2 {
			issue(work)
			check(suspend())
			verify(work)
			equal("ncclStatGpuMemSuspended", c.memory(isSuspended), 1)
			equal("ncclStatGpuMemTotal", c.memory(totalBytes), c.memory(persistentBytes)+c.memory(suspendableBytes))
			refused(work.try(c.stream), nccl.InvalidUsage, "suspended")
			refused(suspend(), nccl.InvalidUsage, "suspended")
			check(c.Call("ncclCommResume"))
			equal("ncclStatGpuMemSuspended", c.memory(isSuspended), 0)
			if work.refill(); c.gpu != nil {
				check(graph.Launch(c.stream))
				verify(work)
			}
			performGroup(c.ring(200_000))
		}
		if c.gpu != nil {
			c.discard(graph)
		}
		if slices.Min(r.Gather(int64(c.memory(suspendableBytes)))) == 0 || nodes != nil {
			return
		}
		// A send may complete before its receive, and must not be lost.
		interrupt := func(bytes int, between func()) {
			if c.rank == 0 {
				perform(c.transfer(coll.Send, 1, bytes, 1))
			}
			if between(); c.rank == 1 {
				perform(c.transfer(coll.Recv, 0, bytes, 1))
			}
		}
		interrupt(140_000, func() { refused(suspend(), nccl.InvalidUsage, "rank 1 has yet to receive") })
		if c.gpu != nil {
			// A short one lies in memory that stays.
			interrupt(12_000, func() { check(suspend()); check(c.Call("ncclCommResume")) })
		}
		c.exercise()
	})
}

// The figures show with -v.
func TestLaterCommunicatorsAreCheap(t *testing.T) {
	needGPU(t, "it is about a GPU's memory")
	if machine.IsAMD {
		t.Skip("on AMD's GPUs a communicator takes all its slots at init")
	}
	const count, mebibyte = 7, 1 << 20
	t.Log(setup{ranks: scaled(8, 3), layout: processes, oneNode: true, alone: true, arena: 16 << 20}.run(t, func(r *rank) {
		r.connect().exercise()
		before, times := r.freeMemory(), []time.Duration{}
		var c *comm
		for range count {
			id := r.sharedID()
			start := time.Now()
			c = r.adopt(must(r.lib.InitRank(r.Size, id, r.Index, 0)), r.Index, r.Size)
			times = append(times, time.Duration(slices.Max(r.Gather(int64(time.Since(start))))))
			c.exercise()
		}
		sharers := (r.Size + machine.GPUs - 1) / machine.GPUs
		each := float64(before-r.freeMemory()) / count / float64(sharers) / mebibyte
		if r.Index == 0 {
			fmt.Printf("a later communicator takes %v and %.1f MiB a rank\n", times, each)
		}
		if each >= 8 && c.memory(totalBytes) > 0 {
			failf("a communicator without large calls takes %.1f MiB a rank", each)
		}
		perform(c.floats(coll.AllReduce, 600_000))
		full := r.freeMemory()
		check(c.Call("ncclCommSuspend", 1))
		if freed := r.freeMemory() - full; c.memory(totalBytes) > mostBytesOfARank() && machine.GPUs == 1 || freed < c.memory(suspendableBytes) {
			failf("suspending frees %d bytes of %d, and says %d", freed, c.memory(totalBytes), c.memory(suspendableBytes))
		}
	}))
}

// A rank may spread its data before its peers have made the call, so they must all have their copies by then.
func TestSimulatedMulticastMemoryComesAndGoes(t *testing.T) {
	setup{ranks: 3, env: []string{"NCCL_ALGO=NVLS"}}.eachLayout(t, []layout{processes, threads}, func(t *testing.T, s setup) {
		s.on(simulate(t, fleet("h100", 3))).run(t, func(r *rank) {
			first := r.connect()
			c := r.connect()
			equal("the suspendable bytes at the start", c.memory(suspendableBytes), 0)
			for range 2 {
				time.Sleep(time.Duration(c.rank) * 50 * time.Millisecond)
				perform(c.floats(coll.AllGather, 20_000), c.floats(coll.AllReduce, 60_000))
				equal("the bytes after large calls", c.memory(totalBytes), first.memory(totalBytes))
				full := r.freeMemory()
				check(c.Call("ncclCommSuspend", 1))
				equal("the bytes freed", r.freeMemory()-full, c.memory(suspendableBytes))
				check(c.Call("ncclCommResume"))
			}
		})
	})
}

func TestManyCommunicatorsAndGraphsTakeLittleMemory(t *testing.T) {
	needGPU(t, "it is about a GPU's memory")
	const mebibyte = 1 << 20
	setup{ranks: 2, layout: processes, oneNode: true, alone: true}.run(t, func(r *rank) {
		c, sharers := r.connect(), 2/min(machine.GPUs, 2)
		before := r.freeMemory()
		var graphs []platform.Graph
		for i := range 30 {
			work := c.floats(coll.AllReduce, 100+i*i*i*scaled(30, 3))
			graphs = append(graphs, c.capture(c.stream, 0, func() { issue(work) }))
			check(graphs[i].Launch(c.stream))
			verify(work)
			r.recycle()
		}
		if grown := (before - r.freeMemory()) / sharers; grown >= 16*mebibyte {
			failf("30 graphs take %d bytes", grown)
		}
		c.discard(graphs...)

		before = r.freeMemory()
		count := scaled(16, 2)
		for range count {
			perform(r.connect().floats(coll.AllReduce, scaled(mebibyte, mebibyte/4)))
			r.recycle()
		}
		if each := (before - r.freeMemory()) / sharers / count; each > mostBytesOfARank() {
			failf("a communicator of two ranks takes %d bytes", each)
		}
		alone := r.adopt(must(r.lib.InitRank(1, nccl.UniqueID{}, 0, 0)), 0, 1)
		perform(alone.floats(coll.AllReduce, 1000))
		equal("the slots of one rank", alone.memory(suspendableBytes), 0)
	})
}

func TestGraphOutlivesItsCommunicator(t *testing.T) {
	needGPU(t, "it is about graphs")
	setup{ranks: 2, layout: processes}.run(t, func(r *rank) {
		for _, end := range []func(*comm){(*comm).destroy, (*comm).abort} {
			c := r.connect()
			work := c.floats(coll.AllReduce, 200_000)
			graph := c.capture(c.stream, 0, func() { issue(work) })
			check(graph.Launch(c.stream))
			verify(work)
			r.Barrier()
			end(c)
			if r.Barrier(); c.rank == 0 {
				check(graph.Launch(c.stream))
				c.sync(c.stream)
			}
			work.verifyGuards()
			c.discard(graph)
		}
		r.connect().exercise()
	})
}
