package tests

// Nothing may grow with the communicators that a process has had, or with its calls. The figures show with -v.

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
)

var soakTime = flag.Duration("soak", 2*time.Second, "how long the tests of growth go on")

// holdings is what a process has of each resource.
type holdings struct{ descriptors, threads, mappings, residentKiB, deviceKiB int }

func processStatus(field string) int {
	status := string(must(os.ReadFile("/proc/self/status")))
	return must(strconv.Atoi(regexp.MustCompile(field + `:\s+(\d+)`).FindStringSubmatch(status)[1]))
}

func (r *rank) holdings() (h holdings) {
	if r.Barrier(); r.gpu != nil {
		h.deviceKiB = -r.freeMemory() >> 10
	}
	h.descriptors, h.threads, h.residentKiB = len(must(os.ReadDir("/proc/self/fd"))), processStatus("Threads"), processStatus("VmRSS")
	h.mappings = strings.Count(string(must(os.ReadFile("/proc/self/maps"))), " rw-s ")
	return h
}

// soak repeats a round, and compares the least that the process holds in the second quarter of the time and in
// the last. Go's threads and heap settle at a level, so those have some room.
func (r *rank) soak(round func()) {
	var quarters [4][]holdings
	for i := range quarters {
		for start := time.Now(); len(quarters[i]) < 2 || slices.Min(r.Gather(int64(time.Since(start)))) < int64(*soakTime/4); {
			round()
			quarters[i] = append(quarters[i], r.holdings())
		}
	}
	least := func(all []holdings) holdings {
		l := all[0]
		for _, h := range all {
			l = holdings{min(l.descriptors, h.descriptors), min(l.threads, h.threads), min(l.mappings, h.mappings), min(l.residentKiB, h.residentKiB), min(l.deviceKiB, h.deviceKiB)}
		}
		return l
	}
	early, late := least(quarters[1]), least(quarters[3])
	report := fmt.Sprintf("%d rounds: from %+v to %+v", len(slices.Concat(quarters[:]...)), early, late)
	if late.descriptors > early.descriptors || late.mappings > early.mappings || late.deviceKiB > early.deviceKiB ||
		late.threads > early.threads+8 || late.residentKiB > early.residentKiB+16<<10 {
		failf("%s", report)
	}
	fmt.Println(report)
}

// everyLife makes communicators by every route, uses them, and ends them in every way.
func (r *rank) everyLife() {
	use := func(c *comm) *comm {
		perform(c.floats(coll.AllReduce, 70_000))
		c.exercise()
		c.recycle()
		return c
	}
	parent := use(r.connect())
	use(r.split(parent, 0, -r.Index, 2, 1, 0)).destroy()
	check(parent.Call("ncclCommSuspend", 1))
	check(parent.Call("ncclCommResume"))
	buffer := must(r.lib.MemAlloc(1 << 20))
	parent.register(buffer, 1<<20)
	parent.registerBuffer(buffer, 1<<20)

	smaller, id := &comm{Comm: r.lib.Adopt(0)}, nccl.UniqueID{}
	if r.Index < 2 {
		smaller = use(r.shrink(parent, false, 2))
		id = must(native.Out[nccl.UniqueID](func(out uintptr) error { return smaller.Call("ncclCommGetUniqueId", out) }))
	}
	id = r.Exchange(id)[0]
	grown := use(r.adopt(must(smaller.Grow(3, &id, []int{-1, -1, 2}[r.Index], 0)), r.Index, 3))
	smaller.destroy()
	check(grown.Finalize())
	grown.destroy()

	refused(parent.floats(coll.AllReduce, 100+r.Index).failure(), nccl.InvalidUsage)
	r.Barrier()
	parent.abandon()
	check(r.lib.MemFree(buffer))

	deserted := use(r.connectNonBlocking())
	if r.Barrier(); r.Index == 0 {
		deserted.abort()
	} else {
		work := deserted.floats(coll.AllReduce, 100)
		err := deserted.settle(work.try(r.stream))
		eventually(func() bool { return err != nil || deserted.AsyncError() != nil })
		check(deserted.settle(deserted.Call("ncclCommRevoke", 0)))
		deserted.destroy()
	}
	r.startInit(r.sharedID(), nonBlocking()).abort()
	r.adopt(must(r.lib.InitRank(1, nccl.UniqueID{}, 0, 0)), 0, 1).destroy()
	r.sync(r.stream)
	r.recycle()
	r.comms = nil
}

func soakOnOneAndTwoNodes(t *testing.T, body func(*rank)) {
	if !onGPU() {
		t.Parallel()
	}
	for name, sizes := range map[string]nodeSizes{"one node": nil, "two nodes": {2, 1}} {
		t.Run(name, func(t *testing.T) {
			output := setup{ranks: 3, layout: processes, nodes: sizes, crowded: true, alone: onGPU()}.run(t, body)
			t.Log(regexp.MustCompile(`.* rounds: .*\n`).FindAllString(output, -1))
		})
	}
}

func TestCommunicatorsLeaveNothingBehind(t *testing.T) {
	soakOnOneAndTwoNodes(t, func(r *rank) { r.soak(r.everyLife) })
}

func TestSteadyCallsTakeNothing(t *testing.T) {
	soakOnOneAndTwoNodes(t, func(r *rank) {
		g := newGenerator(r.connect(), 500)
		g.maxBytes = 128 << 10
		// Links to other nodes are made on first use.
		for root := range g.size {
			for kind := range coll.Collectives {
				for _, count := range []int{1, 1 << 10, g.maxBytes / 4} {
					spec := g.plain(kind, coll.Float32, count)
					spec.Root = root
					g.play(false, []*task{g.prepare(spec)})
				}
			}
		}
		g.play(false, g.transfers(100, g.maxBytes/6)...)
		r.soak(func() {
			g.rounds(10)
			time.Sleep(min(*soakTime/100, 200*time.Millisecond))
		})
	})
}
