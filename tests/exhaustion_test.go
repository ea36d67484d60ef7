package tests

// One rank runs out of something, at each step in turn.

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/coll"
)

// outlast makes a communicator and a large call again and again, while a shortage that comes ever later strikes
// rank 1. Each time all ranks get the right result or an error. begin returns what ends the shortage, and says
// whether it has come.
func (r *rank) outlast(cause string, begin func(step int) (end func() bool)) {
	r.connect().exercise()
	for step, hasCome := 0, true; hasCome; step++ {
		c, id := &comm{seat: r.seat, lib: r.lib, team: r.Rank, rank: r.Index, size: r.Size}, r.sharedID()
		work := c.floats(coll.AllReduce, 200_000)
		r.Note("a shortage at step %d", step)
		end := func() bool { return false }
		if r.Index == 1 {
			end = begin(step)
		}
		var err error
		if c.Comm, err = r.lib.InitRank(r.Size, id, r.Index, 0); err == nil {
			err = work.try(c.stream)
		}
		hasCome = end()
		eventually(func() bool {
			if err != nil || r.gpu == nil || must(r.gpu.Idle(r.stream)) {
				return true
			}
			err = c.AsyncError()
			return err != nil
		})
		switch {
		case err == nil:
			verify(work)
		case r.Index == 1:
			wantText(err, cause+"|in init for")
		default:
			wantText(err, `\branks? (\d, )?1\b`)
		}
		if c.Handle() != 0 {
			c.abandon()
		}
		r.recycle()
		if hasCome = r.Gather(map[bool]int64{true: 1}[hasCome || err != nil])[1] == 1; !hasCome && r.Index == 0 {
			fmt.Println("steps:", step)
		}
	}
	r.connect().exercise()
}

func TestRankRunsOutOfDescriptors(t *testing.T) {
	if onGPU() {
		t.Skip("the driver needs descriptors of its own")
	}
	setup{ranks: 3, layout: processes, env: []string{"TUTTI_TIMEOUT=1"}}.run(t, func(r *rank) {
		r.outlast("too many open files|descriptor", func(step int) func() bool {
			lowest := must(unix.Dup(0))
			check(unix.Close(lowest))
			before := limit(unix.RLIMIT_NOFILE, uint64(lowest+step))
			return func() bool { limit(unix.RLIMIT_NOFILE, before); return false }
		})
	})
}

func TestRankRunsOutOfSharedMemory(t *testing.T) {
	setup{ranks: 3, layout: processes, onHost: true}.run(t, func(r *rank) {
		r.outlast("file too large", func(step int) func() bool {
			before := limit(unix.RLIMIT_FSIZE, 1<<(4*step)-1)
			return func() bool { limit(unix.RLIMIT_FSIZE, before); return false }
		})
	})
}

func TestSimulatedDriverCallFails(t *testing.T) {
	m := simulate(t, fleet("h100", 2))
	t.Log(setup{ranks: 2, layout: processes, env: []string{"TUTTI_TIMEOUT=20"}}.on(m).run(t, func(r *rank) {
		r.outlast("OUT_OF_MEMORY", func(step int) func() bool {
			var left int32
			drive("cuSimFailCall", 1+step, &left)
			return func() bool { drive("cuSimFailCall", 0, &left); return left == 0 }
		})
	}))
}

// Profilers and language runtimes send signals all the time.
func TestSystemCallsAreInterrupted(t *testing.T) {
	setup{ranks: 3, layout: processes, onHost: true}.run(t, func(r *rank) {
		thread, done := unix.Gettid(), make(chan struct{})
		defer close(done)
		go func() {
			for tick := time.Tick(200 * time.Microsecond); ; {
				select {
				case <-done:
					return
				case <-tick:
					_ = cmp.Or(unix.Tgkill(os.Getpid(), thread, syscall.SIGWINCH), unix.Kill(os.Getpid(), syscall.SIGURG))
				}
			}
		}()
		r.eachSize([]int{3, 2, 3}, func(c *comm) { newGenerator(c, 600).rounds(10) })
	})
}
