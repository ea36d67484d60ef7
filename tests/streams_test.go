package tests

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tutti/client/nccl"
	"tutti/client/platform"
	"tutti/core/coll"
)

// chain is two calls, of which the second reads what the first writes.
type chain struct {
	*comm
	first, second *task
}

func (c *comm) newChain() chain {
	const count = 1000
	h := chain{c, c.floats(coll.AllReduce, count), c.floats(coll.AllGather, count)}
	h.second.send = h.first.recv
	return h
}

// finish is called while the first call is held back. Nothing but the library keeps the second, on
// the stream given, from running at once on input that is not there yet.
func (h chain) finish(stream platform.Stream) {
	h.team.Barrier()
	time.Sleep(20 * time.Millisecond)
	equal("whether the later stream is idle", must(h.gpu.Idle(stream)), false)
	h.team.Barrier()
	h.release()
	h.sync(stream)
	h.expect("the later call's output", h.second.recv, slices.Repeat(h.first.Output(h.rank), h.size)...)
	verify(h.first)
}

// submitter returns a function that queues the task, by a call or by replaying a graph of it.
func (h chain) submitter(t *task, replayed bool, graphs *[]platform.Graph) func(platform.Stream) {
	if !replayed {
		return func(stream platform.Stream) { check(t.try(stream)) }
	}
	graph := h.capture(h.stream, platform.CaptureThreadLocal, func() { issue(t) })
	*graphs = append(*graphs, graph)
	return func(stream platform.Stream) { check(graph.Launch(stream)) }
}

func (c *comm) orderTwoStreams(replayFirst, replaySecond, destroyEarlier bool) {
	h, earlier := c.newChain(), must(c.gpu.NewStream())
	var graphs []platform.Graph
	first, second := h.submitter(h.first, replayFirst, &graphs), h.submitter(h.second, replaySecond, &graphs)
	c.team.Barrier()
	c.hold(earlier)
	first(earlier)
	if destroyEarlier {
		check(c.gpu.DestroyStream(earlier))
	}
	second(c.side)
	c.team.Note("replays %v and %v, earlier stream destroyed %v", replayFirst, replaySecond, destroyEarlier)
	h.finish(c.side)
	c.discard(graphs...)
	if !destroyEarlier {
		check(c.gpu.DestroyStream(earlier))
	}
}

func (c *comm) orderTwoStreamsOfOneCapture() {
	h := c.newChain()
	graph := c.capture(c.stream, platform.CaptureThreadLocal, func() {
		check(c.gpu.Follow(c.side, c.stream))
		c.hold(c.side)
		check(h.first.try(c.side))
		check(h.second.try(c.stream))
		check(c.gpu.Follow(c.stream, c.side))
	})
	check(graph.Launch(c.stream))
	h.finish(c.stream)
	c.discard(graph)
}

func TestOrderAcrossStreams(t *testing.T) {
	needGPU(t, "streams")
	setup{ranks: 2}.runEach(t, bothLayouts, func(r *rank) {
		// A library may order calls in another way once it has seen a capture, so each case gets a
		// fresh communicator, and then all run on one.
		veteran := r.connect()
		for variant := range 8 {
			fresh := r.connect()
			for _, c := range []*comm{fresh, veteran} {
				// HIP waits for a stream before it destroys it.
				c.orderTwoStreams(variant&1 != 0, variant&2 != 0, variant&4 != 0 && !machine.IsAMD)
			}
			fresh.destroy()
		}
		veteran.orderTwoStreamsOfOneCapture()
		veteran.orderTwoStreams(false, false, false)
	})
}

// PyTorch records an event as soon as a call returns.
func TestCallIsQueuedWhenItReturns(t *testing.T) {
	needGPU(t, "streams")
	setup{ranks: 2}.run(t, func(r *rank) {
		c := r.connect()
		for _, submit := range []func(...*task){issue, issueGroup} {
			work := c.floats(coll.AllReduce, 5000)
			r.Barrier()
			c.hold(c.stream) // a call that waited for the GPU would never return
			submit(work)
			check(c.gpu.Follow(c.side, c.stream))
			r.Barrier()
			c.release()
			work.verifyFrom(c.side)
		}
	})
}

func TestChangingStreams(t *testing.T) {
	needGPU(t, "streams")
	setup{ranks: 2, layout: processes}.run(t, func(r *rank) { // threads would share the NULL stream
		c := r.connect()
		streams := []platform.Stream{0, c.side, 0, c.stream, c.side, 0}
		var tasks []*task
		for i := range streams {
			tasks = append(tasks, c.floats(coll.AllReduce, 100<<(2*i)))
		}
		for i, stream := range streams {
			check(tasks[i].try(stream))
		}
		c.sync(0)
		verify(tasks...)
	})
}

func TestFirstCallUnderGlobalCapture(t *testing.T) {
	needGPU(t, "graphs")
	setup{ranks: several()}.run(t, func(r *rank) {
		for kind := range coll.Collectives + 1 {
			c := r.connect()
			var tasks []*task
			for _, count := range []int{10, scaled(1<<18, 1<<14)} {
				if kind == coll.Collectives {
					send, recv := c.ring(count)
					tasks = append(tasks, send, recv)
				} else {
					tasks = append(tasks, c.floats(kind, count))
				}
			}
			c.replay(platform.CaptureGlobal, func() { issueGroup(tasks...) }, tasks...)
			c.destroy()
			r.recycle()
		}
	})
}

func TestCurrentContextIsLeftAlone(t *testing.T) {
	needGPU(t, "contexts")
	setup{ranks: 2}.run(t, func(r *rank) {
		others := []platform.Context{0}
		if machine.IsAMD {
			others[0] = r.gpu.Context // a thread always has a device
		}
		if machine.GPUs > 1 {
			others = append(others, must(platform.Open(r.Index+1)).(*platform.GPU).Context)
		}
		for _, other := range others {
			r.bind()
			c := r.connect()
			equal("the context after init", must(platform.CurrentContext()), r.gpu.Context)
			alone, first, second := c.floats(coll.AllReduce, 999), c.floats(coll.AllGather, 999), c.floats(coll.Reduce, 9)
			memory := must(r.lib.MemAlloc(4096))
			r.Barrier()
			for i, step := range []func(){
				func() { issue(alone) },
				func() { issueGroup(first, second) },
				c.expectIdentity,
				func() { check(c.Finalize()) },
				c.destroy,
				func() { check(r.lib.MemFree(memory)) },
			} {
				check(other.MakeCurrent())
				step()
				equal(fmt.Sprint("the context after step ", i), must(platform.CurrentContext()), other)
			}
			verify(alone, first, second)
		}
	})
}

func TestDeviceScalarIsReadWhenTheCallRuns(t *testing.T) {
	setup{ranks: 2}.run(t, func(r *rank) {
		c := r.connect()
		spec := c.plain(coll.AllReduce, coll.Float32, 777)
		spec.Op, spec.residence = coll.PreMulSum, nccl.ScalarDevice
		work, late := c.prepare(spec), c.take(4)
		c.write(late, c.guard(late))
		m := work.move(c.stream)
		m.Op = must(c.CreatePreMulSum(late, spec.Type, spec.residence))
		r.Barrier()
		if c.gpu != nil {
			c.hold(c.stream)
		}
		check(c.device.Copy(late, work.scalar, 4, c.stream))
		check(c.Issue(m))
		check(c.DestroyOp(m.Op))
		c.release()
		verify(work)
	})
}
