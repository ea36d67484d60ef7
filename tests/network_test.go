package tests

// What only calls across nodes promise. The rest of the suite runs across nodes with -nodes.

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tutti/client/nccl"
	"tutti/core/coll"
)

// A launch that blocks, or a kernel that is loaded late, must not hold up the proxy.
func TestLateRankOverTCP(t *testing.T) {
	needGPU(t, "it is about launches")
	t.Parallel()
	for _, setting := range []string{"CUDA_MODULE_LOADING=LAZY", "CUDA_LAUNCH_BLOCKING=1"} {
		t.Run(setting, func(t *testing.T) {
			setup{ranks: 2, nodes: nodeSizes{1, 1}, env: []string{setting}}.run(t, func(r *rank) {
				c := r.connect()
				for _, first := range []func(){
					func() { perform(c.floats(coll.AllReduce, 1<<18)) },
					func() { performGroup(c.ring(1 << 20)) },
					func() { performGroup(slices.Collect(c.many(40, coll.AllGather, 10))...) }, // is uploaded
				} {
					if r.Barrier(); c.rank == 1 {
						time.Sleep(time.Duration(scaled(1000, 100)) * time.Millisecond)
					}
					first()
				}
			})
		})
	}
}

func (c *comm) many(count int, kind coll.Kind, elements int) func(func(*task) bool) {
	return func(yield func(*task) bool) {
		for i := 0; i < count && yield(c.floats(kind, elements)); i++ {
		}
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestWaitingRankGivesItsProcessorBack(t *testing.T) {
	if os.Getenv("TUTTI_SIM_MACHINE") != "" {
		t.Skip("a simulated kernel waits on a processor")
	}
	const pause = time.Second
	setup{ranks: 2, nodes: nodeSizes{1, 1}}.run(t, func(r *rank) {
		c := r.connect()
		c.exercise()
		work, before := c.floats(coll.AllReduce, 1000), processorTime()
		if c.rank == 1 { // is idle, while rank 0 waits for it
			time.Sleep(pause)
		}
		if issue(work); c.rank == 0 && c.gpu != nil {
			time.Sleep(pause)
		}
		if used := processorTime() - before; used > pause/4 {
			failf("the process has run for %v of %v", used, pause)
		}
		verify(work)
	})
}

func TestSizesOfATransferDifferAcrossNodes(t *testing.T) {
	setup{ranks: 2, nodes: nodeSizes{1, 1}}.run(t, func(r *rank) {
		c := r.connect()
		c.exercise()
		if c.rank == 0 {
			perform(c.transfer(coll.Send, 1, 100, 1))
			eventually(func() bool { return c.AsyncError() != nil })
		} else {
			_ = c.transfer(coll.Recv, 0, 200, 1).failure()
		}
		refused(c.AsyncError(), nccl.InvalidUsage, "sends 100 bytes", "receives 200")
		r.Barrier()
		c.abandon()
	})
}

func TestNetworkThatNoRankHasIsRefused(t *testing.T) {
	setup{ranks: 2, nodes: nodeSizes{1, 1}, env: []string{"NCCL_NET=Pigeon"}}.run(t, func(r *rank) {
		_, err := r.lib.InitRank(r.Size, r.sharedID(), r.Index, 0)
		refused(err, nccl.InvalidUsage, "NCCL_NET")
		r.setenv("NCCL_NET= socket ")
		r.connect().exercise()
	})
}

func TestCallsUnderTLS(t *testing.T) {
	setup{nodes: nodeSizes{2, 1}, env: []string{"TUTTI_TLS=1", "NCCL_SOCKET_NTHREADS=3"}}.draw(t, 200, []int{3}, func(g *generator) {
		g.staples()
		g.rounds(scaled(20, 5))
	})
}

func sockets() (count int) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}

// A rank has a connection to 2 log n ranks for bootstrap, and links of 3 sockets to a few times log n.
func TestLargeJobHasFewConnections(t *testing.T) {
	const ranks, logarithm = 128, 7
	if testing.Short() {
		t.Skip("starts many processes")
	}
	setup{ranks: ranks, nodes: slices.Repeat(nodeSizes{1}, ranks), onHost: true, arena: 4 << 20, slow: true}.run(t, func(r *rank) {
		c := r.connect()
		perform(c.floats(coll.AllReduce, 100))
		if count := sockets(); count > 6*logarithm {
			failf("after a small all-reduce the rank has %d sockets", count)
		}
		for kind := range coll.AlltoAll {
			spec := c.plain(kind, coll.Int32, 64)
			spec.Root = 17 * int(kind)
			perform(c.prepare(spec))
		}
		if count := sockets(); count > 14*logarithm {
			failf("after every call but AlltoAll the rank has %d sockets", count)
		}
		r.Barrier()
	})
}

// More peers than a block keeps at hand, programs longer than a batch, and more queues than a launch takes.
func TestSimulatedJobOfManyNodes(t *testing.T) {
	const ranks = 35
	env := []string{"NCCL_SHM_DISABLE=1", "NCCL_P2P_DISABLE=1", "NCCL_ALGO=Ring", "NCCL_MAX_CTAS=1", "CUDA_DEVICE_MAX_CONNECTIONS=32"}
	setup{ranks: ranks, layout: threads, env: env, arena: 4 << 20}.on(simulate(t, fleet("h100", 8))).run(t, func(r *rank) {
		c := r.connect()
		for kind := range coll.Collectives {
			perform(c.floats(kind, 300))
		}
		var exchange []*task
		for peer := range ranks {
			exchange = append(exchange, c.transfer(coll.Send, peer, 100, uint64(c.rank*ranks+peer)), c.transfer(coll.Recv, peer, 100, uint64(peer*ranks+c.rank)))
		}
		performGroup(exchange...)
	})
}
