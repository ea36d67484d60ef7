package tests

import (
	"testing"
	"time"

	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
)

func (c *comm) toNext() nccl.Channel { return nccl.Channel{Peer: int32(c.next())} }

func (c *comm) fromPrevious(count int32) nccl.Wait {
	return nccl.Wait{Count: count, Peer: int32(c.previous())}
}

func (w window) putToNext(source uintptr) nccl.Put {
	return nccl.Put{Channel: w.toNext(), Source: source, Count: w.bytes, Type: coll.Uint8, Window: w.handle}
}

// expectWaiting is for a stream that nothing has been sent to yet.
func (c *comm) expectWaiting(stream platform.Stream) {
	time.Sleep(20 * time.Millisecond)
	equal("whether the stream is idle", must(c.gpu.Idle(stream)), false)
}

func TestPutsReachEveryRank(t *testing.T) {
	const part = 4000
	setup{oneNode: true, ranks: 3}.runEach(t, bothLayouts, withWindows(func(_ *rank, c *comm) {
		w, source := c.newWindow(c.size*part+16), c.take(part)
		for round := range 4 {
			c.write(w.address, oracle.Poison(w.bytes))
			c.write(source, marked(c.rank, round, part))
			var waits []nccl.Wait
			var want []oracle.Stripe
			channel := nccl.Channel{Index: int32(round), Context: int32(round / 2)}
			for peer := range c.size {
				channel.Peer = int32(peer)
				waits, want = append(waits, nccl.Wait{Count: 2, Channel: channel}), append(want, marked(peer, round, part))
			}
			send := func() {
				for _, to := range waits {
					check(c.Signal(to.Channel, c.stream))
					check(c.PutSignal(nccl.Put{Channel: to.Channel, Source: source, Count: part / 4, Type: coll.Float32, Window: w.handle, Offset: c.rank * part}, c.stream))
				}
			}
			wait := func() { check(c.WaitSignal(c.stream, waits...)) }
			if c.meet(); round%2 == 0 {
				send()
				wait()
			} else {
				check(grouped(c.lib, func() { wait(); send() }))
			}
			c.expect("what was put", w.address, want...)
		}
	}))
}

func TestSignalsNeedNoWindow(t *testing.T) {
	setup{oneNode: true, ranks: 2}.run(t, withWindows(func(r *rank, _ *comm) {
		c := r.connect()
		for range 100 {
			check(c.Signal(c.toNext(), c.stream))
		}
		check(c.WaitSignal(c.stream, c.fromPrevious(60), c.fromPrevious(40)))
		c.sync(c.stream)
	}))
}

func TestWaitHoldsItsStreamUntilThePut(t *testing.T) {
	needGPU(t, "streams")
	setup{oneNode: true, ranks: 2}.runEach(t, bothLayouts, withWindows(func(_ *rank, c *comm) {
		w, source := c.newWindow(4096), c.take(4096)
		c.write(source, marked(c.rank, 1, 4096))
		if c.meet(); c.rank == 0 {
			// The signal on the free stream must not pass the put, nor one of another index stand in for it.
			check(c.Signal(nccl.Channel{Peer: 1, Index: 1}, c.stream))
			c.hold(c.side)
			check(c.PutSignal(w.putToNext(source), c.side))
			check(c.Signal(c.toNext(), c.stream))
			w.deregister()
			check(c.lib.MemFree(w.address))
		} else {
			check(c.WaitSignal(c.stream, c.fromPrevious(1)))
		}
		c.meet()
		c.expectWaiting(c.stream)
		c.meet()
		if c.release(); c.rank == 1 {
			c.expect("what was put", w.address, marked(0, 1, 4096))
		}
		c.sync(c.stream)
	}))
}

func TestReplaysWaitForTheNextSignals(t *testing.T) {
	needGPU(t, "graphs")
	setup{oneNode: true, ranks: 2}.runEach(t, bothLayouts, withWindows(func(_ *rank, c *comm) {
		w, source := c.newWindow(4096), c.take(4096)
		graph := c.capture(c.stream, platform.CaptureGlobal, func() {
			check(grouped(c.lib, func() {
				check(c.WaitSignal(c.stream, c.fromPrevious(1)))
				check(c.PutSignal(w.putToNext(source), c.stream))
			}))
			if c.rank == 0 {
				check(c.Signal(c.toNext(), c.stream))
				check(c.Signal(c.toNext(), c.stream))
			} else {
				check(c.WaitSignal(c.stream, c.fromPrevious(2)))
			}
		})
		for round := range 4 {
			c.write(source, marked(c.rank, round, 4096))
			if c.meet(); c.rank == round%2 {
				check(graph.Launch(c.stream))
				c.expectWaiting(c.stream)
			}
			if c.meet(); c.rank != round%2 {
				check(graph.Launch(c.stream))
			}
			c.expect("what the replay put", w.address, marked(c.previous(), round, 4096))
			check(c.Signal(c.toNext(), c.stream))
			check(c.WaitSignal(c.stream, c.fromPrevious(1)))
			c.sync(c.stream)
		}
		c.discard(graph)
	}))
}

// startWaiting makes waits that the peer does not answer, and returns what waits for their end.
func (c *comm) startWaiting(isReplayed bool) (finish func()) {
	wait := func() error { return c.WaitSignal(c.stream, c.fromPrevious(2)) }
	if c.gpu == nil {
		return inBackground(func() { equal("whether the wait failed", wait() != nil, true) })
	}
	if !isReplayed {
		check(wait())
		check(wait())
		return func() { c.sync(c.stream) }
	}
	graph := must(c.gpu.Capture(c.stream, platform.CaptureThreadLocal, wait, func() {}))
	check(graph.Launch(c.stream))
	check(graph.Launch(c.stream))
	return func() {
		c.sync(c.stream)
		check(graph.Destroy())
	}
}

func TestEveryWaitForASignalCanEnd(t *testing.T) {
	setup{oneNode: true, ranks: 2, layout: processes}.run(t, withWindows(func(r *rank, _ *comm) {
		for i, cause := range []string{"", "", "destroyed", "destroyed", "TUTTI_TIMEOUT", "TUTTI_TIMEOUT"} {
			r.Note("case %d", i)
			if cause == "TUTTI_TIMEOUT" {
				r.setenv("TUTTI_TIMEOUT=2")
			}
			c := r.connect()
			w := c.newWindow(4096)
			if c.meet(); c.rank == 1 && cause == "destroyed" {
				c.destroy()
			}
			if c.rank == 0 {
				far, finish := w.peer(1, 0), c.startWaiting(i%2 == 1)
				if cause != "" {
					eventually(func() bool { return c.AsyncError() != nil })
					refused(c.AsyncError(), nccl.RemoteError, "rank 1", cause)
				}
				if onGPU() {
					c.expectWaiting(c.stream)
				}
				w.deregister()
				c.abort()
				finish()
				eventually(func() bool { return !c.isMapped(far) })
			}
			r.Barrier()
		}
	}))
}

func TestBadArgumentsOfWindowCalls(t *testing.T) {
	setup{oneNode: true, ranks: 2, layout: processes}.run(t, withWindows(func(r *rank, c *comm) {
		w, foreign := c.newWindow(4096*(1+c.rank)), r.connect().newWindow(4096)
		theirs := 4096 * (1 + c.next())
		for argument, spoil := range map[string]func(*nccl.Put){
			"peer": func(p *nccl.Put) { p.Peer = 2 }, "sigIdx": func(p *nccl.Put) { p.Index = 8 }, "ctx": func(p *nccl.Put) { p.Context = -1 },
			"flags": func(p *nccl.Put) { p.Flags = 1 }, "datatype": func(p *nccl.Put) { p.Type = coll.Types },
			"localbuff": func(p *nccl.Put) { p.Source = 0 }, "peerWin": func(p *nccl.Put) { p.Window = foreign.handle },
			"offset": func(p *nccl.Put) { p.Offset = -1 }, "outside": func(p *nccl.Put) { p.Count = theirs + 1 }, "count": func(p *nccl.Put) { p.Count = -1 },
		} {
			put := w.putToNext(w.address)
			put.Count = theirs
			spoil(&put)
			refused(c.PutSignal(put, c.stream), nccl.InvalidArgument, "ncclPutSignal", argument)
		}
		refused(c.WaitSignal(c.stream), nccl.InvalidArgument, "nDesc")
		refused(c.WaitSignal(c.stream, c.fromPrevious(1), c.fromPrevious(0)), nccl.InvalidArgument, "opCnt")
		refused(c.lib.Call("ncclWaitSignal", 1, 0, c.Handle(), c.stream), nccl.InvalidArgument, "signalDescs")
		refused(c.Call("ncclCommWindowRegister", w.address, 4096, 0, 0), nccl.InvalidArgument, "win")
		refused(c.lib.Call("ncclGetPeerDevicePointer", w.handle, 0, 0, 0), nccl.InvalidArgument, "outPtr")
		_, err := w.tryPeer(c.next(), theirs)
		refused(err, nccl.InvalidArgument, "offset")
		_, err = c.lib.Pointer("ncclGetLsaDevicePointer", w.handle, 0, 2)
		refused(err, nccl.InvalidArgument, "lsaRank")
		_, err = c.lib.Pointer("ncclGetMultimemDevicePointer", w.handle, 0, 0)
		refused(err, nccl.InvalidArgument, "multimem")

		// A group that fails drops its wait, which nothing would answer.
		refused(grouped(c.lib, func() {
			check(c.WaitSignal(c.stream, c.fromPrevious(5)))
			refused(c.Signal(nccl.Channel{Peer: -1}, c.stream), nccl.InvalidArgument, "peer")
		}), nccl.InvalidArgument, "ncclSignal")
		check(grouped(c.lib, func() {
			check(c.WaitSignal(c.stream, c.fromPrevious(1)))
			check(c.PutSignal(nccl.Put{Channel: c.toNext(), Window: w.handle}, c.stream))
		}))
		c.sync(c.stream)
		check(c.AsyncError())
	}))
}

func TestDestroyCompletesSignals(t *testing.T) {
	needGPU(t, "streams")
	setup{oneNode: true, ranks: 2, layout: processes}.run(t, withWindows(func(_ *rank, c *comm) {
		if c.rank == 0 {
			c.hold(c.stream)
			time.AfterFunc(300*time.Millisecond, c.release)
			check(c.Signal(c.toNext(), c.stream))
			c.destroy()
			return
		}
		check(c.WaitSignal(c.stream, c.fromPrevious(1)))
		c.sync(c.stream)
		check(c.AsyncError())
	}))
}
