package tests

// The calls that RCCL adds, which both libraries have.

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ebitengine/purego"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/core/coll"
)

// callWide calls a function of more arguments than Library.Call takes.
func callWide(name string, args ...uintptr) nccl.Result {
	result, _, _ := purego.SyscallN(uintptr(must(must(native.Open(libraryPath())).Lookup(name))), args...)
	return nccl.Result(result)
}

// unevenAlltoAll sends counts[from][to] elements. The parts lie in reverse order, with gaps between them.
func (c *comm) unevenAlltoAll(name string, counts [][]int) {
	const elements, gap = coll.Int32, 3
	var arrays [4]*[coll.MaxRanks]int
	for i := range arrays {
		arrays[i] = native.New([coll.MaxRanks]int{})
		defer native.Free(arrays[i])
	}
	var ends [2]int
	for peer := c.size - 1; peer >= 0; peer-- {
		for side, count := range []int{counts[c.rank][peer], counts[peer][c.rank]} {
			arrays[2*side][peer], arrays[2*side+1][peer] = count, ends[side]
			ends[side] += count + gap
		}
	}
	c.calls++
	part := func(from, to int) oracle.Stripe {
		return oracle.Call{Kind: coll.Send, Type: elements, Seed: c.calls<<16 + uint64(to)}.InputPart(from, 0, counts[from][to])
	}
	send, recv := c.take(4*ends[0]), c.take(4*ends[1])
	var want []oracle.Stripe
	for peer := c.size - 1; peer >= 0; peer-- {
		c.write(send+uintptr(4*arrays[1][peer]), part(c.rank, peer))
		c.write(recv+uintptr(4*arrays[3][peer]), oracle.Poison(4*counts[peer][c.rank]), oracle.Poison(4*gap))
		want = append(want, part(peer, c.rank), oracle.Poison(4*gap))
	}
	c.team.Note("%s of %v", name, counts)
	equal(name, callWide(name, send, native.Address(arrays[0]), native.Address(arrays[1]), recv, native.Address(arrays[2]), native.Address(arrays[3]),
		uintptr(elements), c.Handle(), c.stream), nccl.Success)
	c.sync(c.stream)
	c.expect(name, recv, want...)
	c.recycle()
}

func TestUnevenAlltoAll(t *testing.T) {
	setup{ranks: several()}.run(t, func(r *rank) {
		c, random := r.connect(), rand.New(rand.NewPCG(*seed, 7))
		for round := range scaled(12, 4) {
			counts := make([][]int, c.size)
			for from := range counts {
				for range c.size {
					counts[from] = append(counts[from], []int{0, 0, 1, 77, scaled(400_000, 30_000)}[random.IntN(5)]*min(round, 1))
				}
			}
			c.unevenAlltoAll([]string{"ncclAllToAllv", "ncclAlltoAllv"}[round%2], counts)
		}
		equal("the result without counts", callWide("ncclAllToAllv", 0, 0, 0, 0, 0, 0, 0, c.Handle(), c.stream), nccl.InvalidArgument)
		c.exercise()
	})
}

// The bias is the input of one more rank, which each rank adds for itself.
func TestAllReduceWithBias(t *testing.T) {
	setup{ranks: 3}.run(t, func(r *rank) {
		r.eachSize([]int{1, 3}, func(c *comm) {
			for i, count := range []int{1, 5001, scaled(900_000, 70_000)} {
				c.calls++
				whole := oracle.Call{Kind: coll.AllReduce, Type: []coll.Type{coll.Int64, coll.Bfloat16, coll.Float32}[i], Op: []coll.Op{coll.Max, coll.Sum}[min(i, 1)],
					Count: count, Ranks: c.size + 1, Seed: c.calls, AnyOrder: true}
				send, recv, bias := c.take(8*count), c.take(8*count), c.take(8*count)
				c.write(send, whole.Input(c.rank))
				c.write(bias, whole.Input(c.size))
				equal("the result", callWide("ncclAllReduceWithBias", send, recv, uintptr(count), uintptr(whole.Type), uintptr(whole.Op), c.Handle(), c.stream, bias), nccl.Success)
				c.sync(c.stream)
				c.expect(whole, recv, whole.Output(c.rank)...)
				c.recycle()
			}
		})
	})
}

func TestCallsAsSendsAndReceives(t *testing.T) {
	env := []string{"RCCL_ALLTOALL_KERNEL_DISABLE=1", "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=COLL,P2P"}
	log := setup{ranks: 3, env: env}.run(t, func(r *rank) {
		g := newGenerator(r.connect(), 700)
		for round := range 12 {
			kind := []coll.Kind{coll.Gather, coll.Scatter, coll.AlltoAll}[round%3]
			g.play(round > 8, []*task{g.collectiveOf(kind, g.datatype(), coll.Sum, g.maxBytes/4)})
		}
	})
	wantMatches(t, log, "Send: sendbuff")
	for _, kind := range []string{"Gather", "Scatter", "AlltoAll"} {
		wantNoLines(t, log, kind+": sendbuff")
	}
}

func TestAlgorithmInfoAndDump(t *testing.T) {
	const allReduce = 4
	log := setup{ranks: 2, env: []string{"NCCL_ALGO=Ring", "NCCL_PROTO=Simple"}}.run(t, func(r *rank) {
		c, way := r.connect(), native.New([3]int32{})
		ask := func(kind uintptr) nccl.Result {
			return callWide("rcclGetAlgoInfo", c.Handle(), kind, 1000, uintptr(coll.Float32), 0, 0, 1, native.Address(&way[0]), native.Address(&way[1]), native.Address(&way[2]))
		}
		equal("the result for no collective", ask(5), nccl.InvalidArgument)
		equal("the result", ask(allReduce), nccl.Success)
		for i, call := range []string{"rcclGetAlgoName", "rcclGetProtocolName"} {
			equal(call, native.String(must(r.lib.Pointer(call, uintptr(way[i])))), []string{"RING", "SIMPLE"}[i])
			_, err := r.lib.Pointer(call, 99)
			refused(err, nccl.InvalidArgument, "99")
		}
		equal("whether it has blocks", way[2] > 0, true)
		for _, name := range exportsOf(libraryPath()) {
			if strings.HasPrefix(name, "_Z12ncclCommDump") {
				check(c.Call(name, 0))
			}
		}
	})
	equal("the number of dumps", strings.Count(log, "rank 1 of 2 in communicator"), 2)
}

// These are the names beyond NCCL's that PyTorch for ROCm, rccl-tests and MSCCL's scheduler use.
func TestExportsEveryNameOfRCCL(t *testing.T) {
	names, others := exportsOf(build+"/lib/librccl.so.1"), exportsOf(build+"/lib/libnccl.so.2")
	for name := range strings.FieldsSeq("ncclAllToAll ncclAllToAllv ncclAlltoAllv ncclGather ncclScatter ncclAllReduceWithBias pncclAllToAllv " +
		"rcclGetAlgoInfo rcclGetAlgoName rcclGetProtocolName mscclLoadAlgo mscclRunAlgo mscclUnloadAlgo pmscclRunAlgo") {
		if !slices.Contains(names, name) {
			t.Errorf("%s is not exported", name)
		}
	}
	if slices.SortFunc(names, cmp.Compare); !slices.Equal(names, slices.Sorted(slices.Values(others))) {
		t.Error("the two libraries export different names")
	}
}

func TestHeaderOfRCCL(t *testing.T) {
	t.Parallel()
	for _, compiler := range []string{"gcc", "g++"} {
		program := compile(t, compiler, "rccl.c", "-L"+build+"/lib", "-Wl,-rpath,"+build+"/lib", "-lrccl")
		wantMatches(t, runProgram(t, []string{"TUTTI_DEVICE=host"}, program), "^copied 42$")
	}
}
