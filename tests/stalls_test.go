package tests

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/platform"
	"tutti/core/coll"
	"tutti/core/standing"
	"tutti/tests/forker"
)

// Ranks that are late, stopped or dead, and what is told of them. The times show with -v.

// timed prints how long something takes.
func timed(what string, work func()) {
	start := time.Now()
	work()
	fmt.Printf("%s took %v\n", what, time.Since(start).Round(time.Millisecond))
}

// needOwnContexts skips a test that kills or traps a kernel where that could take other processes with it.
func needOwnContexts(t *testing.T) {
	if onGPU() && os.Getenv("CUDA_MPS_PIPE_DIRECTORY") != "" {
		t.Skip("must run without MPS")
	}
}

func TestOddRankOutIsNamed(t *testing.T) {
	t.Log(setup{ranks: 4, layout: processes}.run(t, func(r *rank) {
		c := r.connect()
		c.exercise()
		work := c.floats(coll.AllReduce, []int{5120, 5120, 2560, 5120}[c.rank])
		r.Barrier()
		timed("the error", func() {
			refused(work.failure(), nccl.InvalidUsage, "count of collective call 2", "rank 2 called ncclAllReduce.count 2560", "ranks 0, 1, 3 called ncclAllReduce.count 5120")
		})
		r.Barrier()
		timed("abort", c.abandon)
	}))
}

func TestSurvivorsShrinkAndGoOn(t *testing.T) {
	needOwnContexts(t)
	t.Parallel()
	for _, victim := range []int{0, 2} {
		t.Run(fmt.Sprint("rank", victim), func(t *testing.T) {
			t.Log(setup{ranks: 3, layout: processes, mortal: []int{victim}}.run(t, func(r *rank) {
				c := r.connect()
				work := c.floats(coll.AllReduce, 1<<18)
				perform(work)
				process := r.Gather(int64(os.Getpid()))[victim]
				if c.rank == victim {
					equal("whether the rank has forked", forker.Linger(5), true)
					time.AfterFunc(20*time.Millisecond, die)
				}
				timed("the error", func() {
					refused(c.repeatUntilFailure(work), nccl.RemoteError, fmt.Sprintf("rank %d .process %d on .* was killed", victim, process))
				})
				child := r.shrink(c, true, victim)
				c.sync(c.stream)
				child.exercise()
				perform(child.floats(coll.AllReduce, 1<<18))
				c.destroy()
			}))
		})
	}
}

// repeatUntilFailure keeps one call in flight.
func (c *comm) repeatUntilFailure(work *task) (err error) {
	for err == nil {
		err = c.Issue(work.move(c.stream))
		eventually(func() bool {
			err = cmp.Or(err, c.AsyncError())
			return err != nil || c.gpu == nil || must(c.gpu.Idle(c.stream))
		})
	}
	return err
}

func readFailure(directory string, rank int) (report standing.Rank) {
	paths := must(filepath.Glob(filepath.Join(directory, fmt.Sprintf("tutti-*-%d.json", rank))))
	equal("the number of a rank's failure files", len(paths), 1)
	check(json.Unmarshal(must(os.ReadFile(paths[0])), &report))
	return report
}

func TestLateRankIsNamedWithItsLastCall(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"skips", "is stopped"} {
		t.Run(how, func(t *testing.T) {
			// In a ring, most ranks wait for one that is not at fault.
			output := setup{ranks: 4, layout: processes, env: []string{timeoutSetting, "NCCL_ALGO=Ring"}}.run(t, func(r *rank) {
				directory := filepath.Join(os.TempDir(), "failures")
				r.setenv("TUTTI_FAILURE_DIR=" + directory)
				c := r.connect()
				for i := range 6 {
					if c.rank == 1 && i == 3 {
						time.Sleep(400 * time.Millisecond) // late, but in time
					}
					perform(c.floats(coll.AllReduce, 1000+i))
				}
				process := int(r.Gather(int64(os.Getpid()))[1])
				if c.rank == 0 && how == "is stopped" {
					check(syscall.Kill(process, syscall.SIGSTOP))
				}
				if c.rank != 1 {
					err := c.floats(coll.AllReduce, 2000).failure()
					refused(err, nccl.RemoteError, "in call 7", fmt.Sprintf("for rank 1 .process %d on [^;]* last entered call 6, ncclAllReduce.count 1005", process))
					report := readFailure(directory, c.rank)
					equal("the ranks blamed", fmt.Sprint(len(report.Failure.Blamed), report.Failure.Blamed[0].Process), fmt.Sprint(1, process))
					equal("the calls issued", fmt.Sprint(len(report.Issued), report.Issued[6]), "7ncclAllReduce(count 2000, float32, sum)")
					check(syscall.Kill(process, syscall.SIGCONT))
				}
				r.Barrier()
				c.abandon()
			})
			equal("the times that rank 0 has printed the error", strings.Count(output, "rank 0 has failed"), 1)
		})
	}
}

// Most ranks wait for one that is not at fault, and that in a split or in a call.
func TestLateRankIsNamedInASplit(t *testing.T) {
	t.Parallel()
	t.Run("as dealt", func(t *testing.T) { nameLateRankInASplit(t, nil) })
	t.Run("three nodes", func(t *testing.T) { nameLateRankInASplit(t, nodeSizes{1, 3, 2}) })
}

func nameLateRankInASplit(t *testing.T, sizes nodeSizes) {
	setup{ranks: 5, layout: processes, nodes: sizes, env: []string{timeoutSetting}}.run(t, func(r *rank) {
		c, process := r.connect(), r.Gather(int64(os.Getpid()))[3]
		var err error
		if c.rank == 0 {
			err = c.floats(coll.AllReduce, 100).failure()
		} else if c.rank != 3 {
			_, err = c.Split(0, 0, 0)
		}
		if c.rank != 3 {
			refused(err, nccl.RemoteError, fmt.Sprintf("rank 3 .process %d", process))
		}
		r.Barrier()
		c.abandon()
	})
}

func TestStatusShowsWhoWaitsForWhom(t *testing.T) {
	setup{ranks: 3, layout: processes}.run(t, func(r *rank) {
		c := r.connect()
		perform(c.floats(coll.Broadcast, 10))
		work := c.floats(coll.AllReduce, 1000)
		if r.Barrier(); c.rank == 1 {
			want := regexp.MustCompile(`(?m)^ 0 .* has waited \d+ s in call 2, ncclAllReduce.count 1000.* for rank 1 .*\n` +
				` 1 .* ncclBroadcast.40 bytes, root 0. +waits for nobody\n 2 .* for rank 1 `)
			eventually(func() bool {
				output := must(exec.Command(tool(), "status", fmt.Sprint(os.Getpid())).CombinedOutput())
				return want.Match(output)
			})
			metrics := must(exec.Command(tool(), "status", "--prometheus", fmt.Sprint(os.Getpid())).Output())
			wantText(errors.New(string(metrics)), `(?s)tutti_bytes_total\{[^\n]*rank="1"\} 40\n.*tutti_calls_total\{[^\n]*rank="2"\} 2\n`)
		}
		perform(work)
	})
}

// A times out first, so B's message must name a communicator that has failed.
func TestCommunicatorsInOppositeOrders(t *testing.T) {
	setup{ranks: 2, layout: processes}.run(t, func(r *rank) {
		var tasks []*task
		for i, name := range []string{"A", "B"} {
			r.setenv(fmt.Sprint("TUTTI_TIMEOUT=", 2+i))
			config, text := newConfig(22809, 80, 80), native.New([2]byte{name[0]})
			binary.NativeEndian.PutUint64(config.later[48-32:], uint64(native.Address(text)))
			c := r.adopt(must(r.lib.InitRank(2, r.sharedID(), r.Index, native.Address(config))), r.Index, 2)
			c.exercise()
			tasks = append(tasks, c.floats(coll.AllReduce, 1000))
		}
		first, second := tasks[r.Index], tasks[1-r.Index]
		if r.gpu != nil {
			// In streams of their own they fit together.
			check(first.try(r.stream))
			check(second.try(r.side))
			r.sync(r.side)
			verify(first, second)
		}
		// In one stream, as on host memory, each waits for the other.
		r.Barrier()
		err := first.failure()
		if refused(err, nccl.RemoteError); !regexp.MustCompile(`(?s)"A".*"B"|"B".*"A"`).MatchString(err.Error()) {
			failf("the message does not name both communicators: %v", err)
		}
		r.Barrier()
		first.comm.abandon()
		second.comm.abandon()
	})
}

func TestAbortWaitsForNoOtherCommunicator(t *testing.T) {
	// Both stalled kernels must find room, on a small GPU too.
	t.Log(setup{ranks: 3, layout: processes, env: []string{"NCCL_MAX_CTAS=4"}}.run(t, func(r *rank) {
		healthy := r.connect()
		for first := range 2 {
			comms, streams := []*comm{r.connect(), r.connect()}, []platform.Stream{r.stream, r.side}
			tasks := []*task{comms[0].floats(coll.AllReduce, 100_000), comms[1].floats(coll.AllReduce, 100_000)}
			perform(tasks...)
			var waits []func()
			for i, work := range tasks {
				if r.Index < 2 {
					waits = append(waits, inBackground(func() { _ = work.try(streams[i]) }))
				}
			}
			time.Sleep(100 * time.Millisecond)
			for _, i := range []int{first, 1 - first} {
				timed("abort", comms[i].abort)
				if r.Index < 2 {
					waits[i]()
					r.sync(streams[i])
				}
				r.Barrier()
			}
			healthy.exercise()
		}
	}))
}

// Some programs never ask for errors.
func TestUnreadFailureEndsALoopOfReplays(t *testing.T) {
	needGPU(t, "it is about graphs")
	needOwnContexts(t)
	if testing.Short() && os.Getenv("TUTTI_SIM_MACHINE") != "" && onlyLayout != cheapest {
		t.Skip("waits for 10 s, so one machine runs it")
	}
	setup{ranks: 2, layout: processes, mortal: []int{1}, slow: true}.run(t, func(r *rank) {
		c := r.connect()
		work := c.floats(coll.AllReduce, 1000)
		graph := c.capture(c.stream, 0, func() { issue(work) })
		for replay := 0; ; replay++ {
			if work.refill(); c.rank == 1 && replay == 5 {
				die()
			}
			check(graph.Launch(c.stream))
			if c.device.Sync(c.stream) != nil {
				equal("the replay that has failed", replay, 5)
				break
			}
			verify(work)
		}
		c.abort()
	})
}

func TestInvariantSumsDoNotDependOnSizeOrOffset(t *testing.T) {
	const count = 5120
	setup{ranks: 4, env: []string{"TUTTI_INVARIANT=1"}}.run(t, func(r *rank) {
		c := r.connect()
		// In rank order, in float32, and rounded once. The values span many powers of two, so the order shows.
		var mine, want []byte
		for i, random := 0, rand.New(rand.NewPCG(*seed, 3)); i < count; i++ {
			sum := float32(0)
			for rank := range c.size {
				bits := math.Float32bits(float32(math.Ldexp(random.NormFloat64(), random.IntN(40)-20))) >> 16
				if sum += math.Float32frombits(bits << 16); rank == c.rank {
					mine = binary.NativeEndian.AppendUint16(mine, uint16(bits))
				}
			}
			bits := math.Float32bits(sum)
			want = binary.NativeEndian.AppendUint16(want, uint16((bits+0x7fff+bits>>16&1)>>16))
		}
		pinned := must(c.device.AllocPinned(2 * count))
		for _, bytes := range []int{2 * count * c.size, 1 << 20, scaled(20<<20, 1<<19)} {
			buffer := c.take(bytes)
			for _, offset := range []int{0, bytes / 4 * 3, (bytes/4 - 2*count) &^ 1, (bytes/4-2*count)/3&^1 + bytes/4} {
				for _, kind := range []coll.Kind{coll.AllReduce, coll.ReduceScatter} {
					copy(pinned, mine)
					check(c.device.Copy(buffer+uintptr(offset), native.Address(&pinned[0]), len(pinned), c.stream))
					move := nccl.Move{Kind: kind, Send: buffer, Recv: buffer, Count: bytes / 2, Type: int32(coll.Bfloat16), Stream: c.stream}
					if kind == coll.ReduceScatter {
						move.Count, move.Recv = move.Count/c.size, buffer+uintptr(c.rank*bytes/c.size)
					}
					check(c.Issue(move))
					check(c.device.Copy(native.Address(&pinned[0]), buffer+uintptr(offset), len(pinned), c.stream))
					c.sync(c.stream)
					if (kind == coll.AllReduce || offset/(bytes/c.size) == c.rank) && !slices.Equal(pinned, want) {
						failf("%v of %d bytes gives other bits at %d", kind, bytes, offset)
					}
				}
			}
		}
	})
}
