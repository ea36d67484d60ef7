package tests

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
)

// failure makes a call that cannot succeed, and returns why. On host memory the call itself says.
// On a GPU it may be accepted; then the communicator says, and the stream stays held.
func (t *task) failure() error {
	c := t.comm
	err := t.try(c.stream)
	if err != nil || c.gpu == nil {
		return err
	}
	eventually(func() bool { err = c.AsyncError(); return err != nil })
	equal("whether the stream of a failed call is idle", must(c.gpu.Idle(c.stream)), false)
	return err
}

// abandon aborts, which must free the stream.
func (c *comm) abandon() {
	c.team.Note("abort")
	c.abort()
	c.sync(c.stream)
}

// disagreement is a float32 call that rank 0 makes differently from the others.
type disagreement struct {
	kind   coll.Kind
	count  int
	change func(*call)
	words  []string // what every rank's message must name
}

func disagree(t *testing.T, cases ...disagreement) {
	setup{ranks: scaled(several(), 3), layout: processes}.run(t, func(r *rank) {
		for _, d := range cases {
			c := r.connect()
			c.exercise()
			spec := c.plain(d.kind, coll.Float32, d.count)
			spec.Root = 1
			if c.rank == 0 {
				d.change(&spec)
			}
			work := c.prepare(spec)
			if !d.kind.Rooted() && spec.Kind == d.kind {
				refused(work.failure(), nccl.InvalidUsage, d.words...)
			} else {
				// A rank that only sends, or that agrees with its root, may finish before it hears.
				err := work.try(c.stream)
				eventually(func() bool { err = cmp.Or(err, c.AsyncError()); return err != nil })
				refused(err, nccl.InvalidUsage, d.words...)
			}
			refused(c.AsyncError(), nccl.InvalidUsage)
			r.Barrier()
			c.abandon()
			work.verifyGuards()
			r.recycle()
		}
	})
}

func TestRanksDisagreeOnCountTypeOrOperator(t *testing.T) {
	disagree(t,
		disagreement{coll.AllReduce, 5120, func(c *call) { c.Count = 2560 }, []string{"2560", "5120"}},
		disagreement{coll.AllReduce, 512000, func(c *call) { c.Count = 256000 }, []string{"256000", "512000"}},
		disagreement{coll.AllReduce, 10, func(c *call) { c.Count = 512000 }, []string{"10", "512000"}},
		disagreement{coll.AllReduce, 1, func(c *call) { c.Type = coll.Bfloat16 }, []string{"bfloat16", "float32"}},
		disagreement{coll.AllReduce, 1, func(c *call) { c.Type = coll.Int32 }, []string{"int32", "float32"}},
		disagreement{coll.AllReduce, 1, func(c *call) { c.Op = coll.Max }, []string{"max", "sum"}},
	)
}

// In these calls some ranks have nothing to receive, yet they too must hear of the error.
func TestRanksDisagreeOnRootOrKind(t *testing.T) {
	rooted := func(kind coll.Kind, root int) disagreement {
		return disagreement{kind, 1, func(c *call) { c.Root = root }, []string{"root 1", fmt.Sprint("root ", root)}}
	}
	disagree(t,
		rooted(coll.Broadcast, 0), rooted(coll.Broadcast, 2), rooted(coll.Reduce, 0), rooted(coll.Reduce, 2),
		disagreement{coll.AllReduce, 1, func(c *call) { c.Kind = coll.Broadcast }, []string{"ncclBroadcast", "ncclAllReduce"}},
	)
}

func TestCopiesAgreeInBytesOnly(t *testing.T) {
	setup{ranks: several()}.run(t, func(r *rank) {
		c := r.connect()
		datatype := []coll.Type{coll.Uint8, coll.Float32, coll.Int64}[c.rank%3]
		retyped := func(t *task) {
			m := t.move(c.stream)
			m.Type, m.Count = int32(datatype), t.Count*t.Type.Size()/datatype.Size()
			check(c.Issue(m))
		}
		for _, count := range []int{6, scaled(200_000, 20_000)} {
			for kind := coll.Broadcast; kind < coll.Collectives; kind++ {
				work := c.floats(kind, count)
				r.Note("%v", work)
				retyped(work)
				verify(work)
			}
			send, recv := c.ring(4 * count)
			check(grouped(r.lib, func() { retyped(send); retyped(recv) }))
			verify(send, recv)
		}
	})
}

func die() { check(syscall.Kill(os.Getpid(), syscall.SIGKILL)); select {} }

// survive is what ranks 0 and 1 do once rank 2 has sent a last message to rank 0 and left.
func (r *rank) survive(c *comm) {
	survivors := r.Among(2)
	time.Sleep(100 * time.Millisecond) // lets the library notice
	performGroup(c.transfer(coll.Send, 1-c.rank, 100_000, 2), c.transfer(coll.Recv, 1-c.rank, 100_000, 2))
	if c.rank == 0 {
		perform(c.transfer(coll.Recv, 2, 256, 1))
	}
	check(c.AsyncError())
	survivors.Barrier()
	refused(c.floats(coll.AllReduce, 1000).failure(), nccl.RemoteError, "rank 2")
	survivors.Barrier()
	c.abandon()
	r.connectFirst(2).exercise()
}

func TestDestroyedPeerFailsOnlyCallsThatNeedIt(t *testing.T) {
	setup{ranks: 3, layout: processes}.run(t, func(r *rank) {
		c := r.connect()
		c.exercise()
		if c.rank == 2 {
			perform(c.transfer(coll.Send, 0, 256, 1))
			c.destroy()
		}
		if r.Barrier(); c.rank < 2 {
			r.survive(c)
		}
	})
}

func TestKilledPeerFailsOnlyCallsThatNeedIt(t *testing.T) {
	setup{ranks: 3, layout: processes, mortal: []int{2}}.run(t, func(r *rank) {
		c := r.connect()
		c.exercise()
		victim := int(r.Gather(int64(os.Getpid()))[2])
		if c.rank == 2 {
			perform(c.transfer(coll.Send, 0, 256, 1))
			die() // with nothing in flight, which is safe under MPS
		}
		eventually(func() bool { return errors.Is(syscall.Kill(victim, 0), syscall.ESRCH) })
		r.survive(c)
	})
}

const (
	timeoutSetting = "TUTTI_TIMEOUT=2"
	namesRank2     = `ranks?\W+2`
)

func TestTimeoutInInit(t *testing.T) {
	setup{ranks: 2, layout: processes, onHost: true, env: []string{timeoutSetting}}.run(t, func(r *rank) {
		_, err := r.lib.InitRank(3, r.sharedID(), r.Index, 0)
		refused(err, nccl.RemoteError, namesRank2)
		r.Barrier()
		r.connect().exercise()
	})
}

func TestTimeoutInACall(t *testing.T) {
	setup{ranks: 3, layout: processes, env: []string{timeoutSetting}}.run(t, func(r *rank) {
		c := r.connect()
		if c.rank == 2 {
			time.Sleep(200 * time.Millisecond) // late, but in time
		}
		c.exercise()
		if c.rank < 2 {
			refused(c.floats(coll.AllReduce, 1000).failure(), nccl.RemoteError, namesRank2)
		}
		r.Barrier()
		c.abandon()
	})
}

// abortPending has rank 0 make a call that rank 1 never matches, and another thread end it.
func (r *rank) abortPending(abort func(c *comm, registration uintptr)) {
	c := r.connect()
	c.exercise()
	work := c.floats(coll.AllReduce, 1000)
	registration := must(native.Out[uintptr](func(out uintptr) error {
		return c.Call("ncclCommRegister", work.send, 4000, out)
	}))
	r.Barrier()
	if c.rank == 0 {
		wait := inBackground(func() {
			time.Sleep(100 * time.Millisecond)
			check(c.AsyncError()) // a watchdog's poll, which must not wait for the call
			abort(c, registration)
		})
		if err := work.try(c.stream); c.gpu == nil && err == nil {
			failf("a call that was aborted reported success")
		}
		c.sync(c.stream)
		wait()
	}
	r.Barrier()
	if c.rank == 1 {
		_ = work.try(c.stream) // may still complete, with what rank 0 had sent
		refused(work.failure(), nccl.RemoteError, "rank 0")
		c.abandon()
	}
}

func TestAbortFromAnotherThread(t *testing.T) {
	setup{ranks: 2}.runEach(t, bothLayouts, func(r *rank) {
		r.abortPending(func(c *comm, _ uintptr) { c.abort() })
		r.abortPending(func(c *comm, registration uintptr) { // as PyTorch does it
			check(grouped(r.lib, func() {
				check(c.Call("ncclCommDeregister", registration))
				c.abort()
			}))
		})
		r.connect().exercise()
	})
}

func TestAbortDuringInit(t *testing.T) {
	setup{ranks: 2}.run(t, func(r *rank) {
		for _, pause := range []time.Duration{0, 50 * time.Millisecond} {
			c := r.startInit(must(r.lib.UniqueID()), nonBlocking()) // each with its own id, so no peer comes
			time.Sleep(pause)
			refused(c.AsyncError(), nccl.InProgress)
			refused(c.floats(coll.AllReduce, 10).try(c.stream), nccl.InvalidArgument)
			inBackground(c.abort)()
		}
		r.connect().exercise()
	})
}
