package tests

// Settings that turn something off, limit it or select it, and that no other test shows at work.

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tutti/client/job"
	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
)

func TestSimulatedSettingsOfBlocksAndSlots(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"one rank a GPU": {machine: fleet("h100", 2), devices: []int{0, 0}, env: []string{"NCCL_MULTI_RANK_GPU_ENABLE=0"}, refusal: []string{"another rank is on its GPU"}},
		"blocks of NVLS": {machine: fleet("h100", 3), env: []string{"NCCL_ALGO=NVLS", "NCCL_NVLS_NCHANNELS=2"}, logged: []string{"131072 bytes: NVLS Simple on 2 lanes"}},
		"fewest blocks":  {machine: fleet("pcie", 2), env: []string{"NCCL_MIN_CTAS=7"}, logged: []string{": 7 lanes by the PCIe profile"}},
		"oldest names":   {machine: fleet("pcie", 2), env: []string{"NCCL_MIN_NRINGS=5", "NCCL_MIN_NCHANNELS=7", "NCCL_MAX_NRINGS=6"}, logged: []string{": 6 lanes by"}},
		"frugal":         {machine: fleet("h100", 2), env: []string{"NCCL_CTA_POLICY=EFFICIENCY"}, logged: []string{"AllReduce of 131072 bytes with options: .* on [1-9] lanes"}},
		"small blocks":   {machine: fleet("h100", 3), env: []string{"NCCL_NTHREADS=130"}, logged: []string{"lanes .*up to 128 threads"}},
		"small slots": {
			machine: fleet("h100", 2), env: []string{"NCCL_BUFFSIZE=16384", "NCCL_PROTO=Simple", "NCCL_MAX_CTAS=1"}, logged: []string{`131072 bytes: .* ticks of 4096 bytes`},
		},
	})
}

// withEach runs body with a setting at 0, and then at 1.
func (r *rank) withEach(name string, body func(isOn bool)) {
	for value := range 2 {
		r.setenv(fmt.Sprint(name, "=", value))
		body(value == 1)
	}
	r.setenv(name + "=")
}

func TestSimulatedSettingsOfMemory(t *testing.T) {
	setup{ranks: 2, layout: processes}.on(simulate(t, fleet("h100", 2))).run(t, func(r *rank) {
		r.connect()
		r.withEach("NCCL_RUNTIME_CONNECT", func(isOn bool) {
			equal("whether a later communicator has its slots", r.connect().memory(suspendableBytes) > 0, !isOn)
		})
		buffer := must(r.lib.MemAlloc(1 << 20))
		r.withEach("NCCL_CUMEM_ENABLE", func(isOn bool) {
			_, err := r.connect().register(buffer, 1<<20).tryPeer(0, 0)
			equal("whether a window is mapped", err == nil, isOn)
		})
	})
}

func TestSimulatedSettingsOfOrder(t *testing.T) {
	setup{ranks: 1}.on(simulate(t, fleet("h100", 1))).run(t, func(r *rank) {
		// followsHeldCall reports whether what comes in another stream waits for a call that cannot start.
		followsHeldCall := func(held *task, follow func()) bool {
			r.hold(r.stream)
			issue(held)
			follow()
			time.Sleep(300 * time.Millisecond)
			defer func() { r.release(); r.sync(r.side); verify(held) }()
			return !must(r.gpu.Idle(r.side))
		}
		r.withEach("NCCL_LAUNCH_ORDER_IMPLICIT", func(isOn bool) {
			held, other := r.connect().floats(coll.AllReduce, 10), r.connect().floats(coll.AllReduce, 10)
			equal("whether communicators keep their order", followsHeldCall(held, func() { check(other.try(r.side)) }), isOn)
		})
		r.withEach("NCCL_GRAPH_MIXING_SUPPORT", func(isOn bool) {
			c := r.connect()
			held, captured := c.floats(coll.AllReduce, 10), c.floats(coll.AllReduce, 10)
			graph := c.capture(c.side, 0, func() { check(captured.try(c.side)) })
			equal("whether replays keep their order", followsHeldCall(held, func() { check(graph.Launch(r.side)) }), isOn)
			c.discard(graph)
		})
	})
}

func TestSimulatedSettingsOfNICs(t *testing.T) {
	t.Parallel()
	for setting, memory := range map[string]string{"NCCL_NET_GDR_READ=1": "dmabuf", "NCCL_DMABUF_ENABLE=0": "gpu", "NCCL_NET_GDR_READ=0": "host", "NCCL_NET_GDR_LEVEL=LOC": "host"} {
		t.Run(setting, func(t *testing.T) {
			env := append(collNet("CollNetDirect"), setting, "NCCL_COLLNET_NODE_THRESHOLD=3", "TUTTI_TEST_PLUGIN_MEMORY=7")
			_, ledger := cluster{ranks: 2, nodes: nodeSizes{1, 1}, env: env, nics: []int{0, 1}}.run(t, reduceAll(coll.Float32, coll.Sum))
			kinds := map[string]bool{}
			for _, e := range ledger.Of("registered") {
				kinds[e.Details[0]] = true
			}
			if delete(kinds, "host"); len(kinds) > 1 || kinds[memory] != (memory != "host") || len(ledger.Of("reduced")) > 0 {
				t.Errorf("the plugin has registered %v, and reduced %d times", kinds, len(ledger.Of("reduced")))
			}
		})
	}
}

func TestSimulatedDumpFileRank(t *testing.T) {
	setup{ranks: 2, layout: processes, env: []string{"NCCL_TOPO_DUMP_FILE_RANK=1"}}.on(simulate(t, fleet("h100", 2))).run(t, func(r *rank) {
		path := filepath.Join(os.TempDir(), fmt.Sprint("dump", r.Index))
		r.setenv("NCCL_TOPO_DUMP_FILE=" + path)
		r.connect()
		_, err := os.Stat(path)
		equal("whether the rank has written it", err == nil, r.Index == 1)
	})
}

func TestSettingsOfTheProcess(t *testing.T) {
	setup{ranks: 2, layout: processes, onHost: true, nodes: nodeSizes{1, 1}}.run(t, func(r *rank) {
		r.withEach("NCCL_RAS_ENABLE", func(isOn bool) {
			r.connect().destroy()
			isStatus := func(a net.Addr) bool { return strings.Contains(a.String(), "tutti-status") }
			equal("whether tutti status can ask", slices.ContainsFunc(ownListeners(), isStatus), isOn)
		})
		r.withEach("NCCL_COMM_BLOCKING", func(isOn bool) {
			id, config := r.sharedID(), map[bool]uintptr{true: nonBlocking()}[isOn]
			time.Sleep(time.Duration(r.Index) * 200 * time.Millisecond)
			c := r.startInit(id, config)
			equal("whether init is left running", nccl.ResultOf(c.AsyncError()) == nccl.InProgress || r.Index == 1 && !isOn, !isOn)
			c.finishInit()
			c.destroy()
		})
		var sockets []int
		for _, settings := range [][]string{{"NCCL_SOCKET_NTHREADS=1"}, {"NCCL_SOCKET_NTHREADS=2", "NCCL_NSOCKS_PERTHREAD=3"}} {
			r.setenv(settings...)
			c := r.connect()
			perform(c.floats(coll.AllReduce, 10))
			sockets = append(sockets, len(connections(int64(os.Getpid()))))
			r.Barrier()
			c.destroy()
		}
		equal("how many more sockets a link has", sockets[1]-sockets[0], 5)
	})
}

func TestResetDebugInit(t *testing.T) {
	log := setup{ranks: 1, onHost: true, env: []string{"NCCL_DEBUG="}}.run(t, func(r *rank) {
		for i, name := range []string{"ncclResetDebugInit", "ncclResetDebugInitInternal"} {
			_ = r.lib.Adopt(uintptr(0x100 + i)).Finalize()
			r.setenv("NCCL_DEBUG=" + []string{"WARN", "VERSION"}[i])
			must(must(native.Open(libraryPath())).Lookup(name)).Call()
		}
		_ = r.lib.Adopt(0x102).Finalize()
	})
	wantMatches(t, log, "WARN.*comm 0x101")
	wantNoLines(t, log, "comm 0x100")
	wantNoLines(t, log, "comm 0x102")
}

func TestProfilerPlugin(t *testing.T) {
	t.Parallel()
	for _, version := range []int{4, 5} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			plugin := "the parent's"
			if !job.InRank() {
				plugin = compile(t, "gcc", "profiler.c", "-shared", "-fPIC", fmt.Sprint("-DVERSION=", version))
			}
			log := setup{ranks: 2, layout: processes, env: []string{"NCCL_PROFILER_PLUGIN=" + plugin, "NCCL_ALGO=Ring"}}.run(t, func(r *rank) { r.connect().exercise() })
			wantMatches(t, log, "profiler: rank 1 of 2$", `^rank 0 \| profiler: AllReduce 0 of 300 ncclFloat32 by RING$`,
				`^rank 0 \| profiler: Send of 1000 ncclUint8, peer 1$`, `^rank 1 \| profiler: ends with 0 events open$`)
		})
	}
}
