package sim

import (
	"io"
	"strings"
	"testing"
	"time"

	"tutti/client/native"
	"tutti/tests/sim/cu"
)

// fault is a program that is right unless the fault is planted.
type fault struct {
	name, reason string
	options      Options
	body         func(g gpus, isPlanted bool)
}

func choose[T any](isPlanted bool, faulty, right T) T {
	if isPlanted {
		return faulty
	}
	return right
}

func checkFaults(t *testing.T, faults []fault) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			play(t, "faulty", func(g gpus) { f.body(g, true) })
			m := passes(t, f.options, func(g gpus) { f.body(g, false) })
			violates(t, m, process(t, m, "faulty"), f.reason)
		})
	}
}

// peerMemory returns memory on GPU 1 that GPU 0, which it makes current, lacks if the fault is planted.
func peerMemory(g gpus, isPlanted bool) uintptr {
	defer g.Use(0)
	return g.zeroed(1, choose(isPlanted, 1, 0))
}

func TestMemoryFaults(t *testing.T) {
	checkFaults(t, []fault{
		{"store to a peer", "not mapped for this GPU", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.run("store", arguments{data: peerMemory(g, isPlanted)})
		}},
		{"plain load from a peer", "not mapped for this GPU", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.run("loadPlain", arguments{data: peerMemory(g, isPlanted), result: g.zeroed(0)})
		}},
		{"fill of a peer", "not mapped for GPU 0", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.Do("cuMemsetD8", peerMemory(g, isPlanted), 0, 16)
		}},
		{"overrun", "is not mapped", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.run("store", arguments{data: g.Get("cuMemAlloc", choose(isPlanted, blockBytes-1, blockBytes))})
		}},
		{"misalignment", "is misaligned", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.run("store", arguments{data: g.zeroed(0) + choose[uintptr](isPlanted, 8, 16)})
		}},
		{"pageable memory", "is not mapped", twoOnNVLink, func(g gpus, isPlanted bool) {
			address := native.Address(native.New(uint32(0)))
			if !isPlanted {
				g.Do("cuMemHostRegister", address, 4, 0)
			}
			g.run("loadPlain", arguments{data: address, result: g.zeroed(0)})
		}},
		{"unmapping under a kernel", "is not mapped", twoOnNVLink, func(g gpus, isPlanted bool) {
			flag := g.zeroed(0)
			g.launch("meet", blocks(1), arguments{flag: flag, mode: choose[uint32](isPlanted, 2, 1)})
			if !isPlanted {
				g.Do("cuCtxSynchronize")
			}
			g.Do("cuMemUnmap", flag, cu.Granularity)
			g.Do("cuCtxSynchronize")
		}},
		{"atomic over PCIe", "remote atomic over PCIe", twoOnPCIe, func(g gpus, isPlanted bool) {
			g.run("increment", arguments{result: choose(isPlanted, g.zeroed(1, 0), g.zeroed(0))})
		}},
		{"atomic over NVLink", "has one GPU's scope", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.run("increment", arguments{result: choose(isPlanted, g.zeroed(1, 0), g.zeroed(0))})
		}},
		{"access before the predecessor", "before awaitPredecessor", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.launch(choose(isPlanted, "increment", "awaitThenIncrement"), blocks(1).overlapping(), arguments{result: g.zeroed(0)})
			g.Do("cuCtxSynchronize")
		}},
	})
}

func TestCallFaults(t *testing.T) {
	const global, relaxed = 0, 2
	checkFaults(t, []fault{
		{"function of another context", "wrong context", twoOnNVLink, func(g gpus, isPlanted bool) {
			result, function := g.zeroed(0), g.function("increment")
			g.Use(choose(isPlanted, 1, 0))
			g.launchFunction(function, blocks(1), arguments{result: result})
		}},
		{"stream of another context", "wrong context", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.Use(choose(isPlanted, 1, 0))
			stream := g.Stream()
			g.launch("increment", blocks(1).in(stream), arguments{result: g.zeroed(0)})
		}},
		{"no context", "wrong context", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.Do("cuCtxSetCurrent", choose(isPlanted, 0, g.Use(1)))
			g.Stream()
		}},
		{"destroyed stream", "not a live stream", twoOnNVLink, func(g gpus, isPlanted bool) {
			destroyed := g.Stream()
			other := g.Stream()
			g.Do("cuStreamDestroy", destroyed)
			g.Do("cuStreamQuery", choose(isPlanted, destroyed, other))
		}},
		{"allocation in a capture", "cuMemAlloc_v2: illegal during capture", twoOnNVLink, func(g gpus, isPlanted bool) {
			g.Do("cuStreamBeginCapture", g.Stream(), choose(isPlanted, global, relaxed))
			g.Get("cuMemAlloc", 64)
		}},
		{"wait for a captured stream", "illegal during capture", twoOnNVLink, func(g gpus, isPlanted bool) {
			stream := g.Stream()
			g.Do("cuStreamBeginCapture", stream, relaxed)
			g.Do("cuStreamSynchronize", choose(isPlanted, stream, g.Stream()))
		}},
	})
}

// crowded has one multiprocessor, on which `room` blocks fit.
var crowded = Options{Topology: nvswitchFile, GPUs: 1, Multiprocessors: 1, Patience: 300 * time.Millisecond}

const (
	room       = 4
	notAllFit  = "cannot all be resident"
	reportOnly = "TUTTI_SIM_VIOLATIONS=report"
)

func TestWaitingFaults(t *testing.T) {
	checkFaults(t, []fault{
		{"one large kernel", notAllFit, crowded, func(g gpus, isPlanted bool) {
			g.launch("meet", blocks(room+1), arguments{flag: g.zeroed(0), mode: choose[uint32](isPlanted, room+1, room)})
			g.Do("cuCtxSynchronize")
		}},
		{"two kernels", notAllFit, crowded, func(g gpus, isPlanted bool) {
			flag, each := g.zeroed(0), choose[uint32](isPlanted, room/2+1, room/2)
			for range 2 {
				g.launch("meet", blocks(each).in(g.Stream()), arguments{flag: flag, mode: 2 * each})
			}
			g.Do("cuCtxSynchronize")
		}},
		{"split warp", "different barriers", crowded, func(g gpus, isPlanted bool) {
			g.run(choose(isPlanted, "splitWarp", "increment"), arguments{result: g.zeroed(0)})
		}},
	})
}

func TestProcessesShareMultiprocessorsOnlyUnderMPS(t *testing.T) {
	play(t, "hog", func(g gpus) {
		flag := g.zeroed(0)
		g.launch("meet", blocks(room).in(g.Stream()), arguments{flag: flag, mode: room + 1})
		g.Eventually("every block started", func() bool { return g.Read(flag, 1)[0] == room })
		println()
		g.Do("cuCtxSynchronize")
	})
	play(t, "guest", func(g gpus) { g.run("increment", arguments{result: g.zeroed(0)}) })
	for _, hasMPS := range []bool{false, true} {
		options := crowded
		options.MPS = hasMPS
		m := plantedMachine(t, options)
		hog := process(t, m, "hog")
		output, err := hog.StderrPipe()
		if err != nil || hog.Start() != nil {
			t.Fatal("cannot start a process:", err)
		}
		if _, err := io.ReadFull(output, make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		if hasMPS {
			violates(t, m, process(t, m, "guest"), notAllFit)
		} else {
			succeed(t, process(t, m, "guest"))
		}
		_ = hog.Process.Kill()
		_ = hog.Wait()
		succeed(t, process(t, m, "guest"))
	}
}

func TestHostCannotReadDeviceMemory(t *testing.T) {
	play(t, "reader", func(g gpus) {
		address := g.zeroed(0)
		g.run("loadPlain", arguments{data: address, result: address})
		t.Log(cu.Word(address).Host().Load())
	})
	output, err := process(t, plantedMachine(t, twoOnNVLink), "reader").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "SIGSEGV") {
		t.Errorf("want a segmentation fault; got %v\n%s", err, output)
	}
}

func TestTrapFailsOnlyItsContext(t *testing.T) {
	passes(t, twoOnNVLink, func(g gpus) {
		g.launch("meet", blocks(1).in(g.Stream()), arguments{flag: g.zeroed(0), mode: 2})
		g.launch("trap", blocks(2), arguments{})
		g.Expect(cu.LaunchFailed, "cuCtxSynchronize")
		g.Expect(cu.LaunchFailed, "cuMemAlloc", new(uintptr), 64)
		result := g.zeroed(1)
		g.run("increment", arguments{result: result})
		cu.Equal(t, "the count on the other GPU", g.Read(result, 1)[0], threads)
	})
}

func TestReportedViolationFailsTheContext(t *testing.T) {
	const illegalAddress = 700
	m := passes(t, twoOnNVLink, func(g gpus) {
		g.launch("store", blocks(1), arguments{})
		g.Expect(illegalAddress, "cuCtxSynchronize")
	}, reportOnly)
	cu.Equal(t, "the number of violations", strings.Count(m.Violations(), "\n"), 1)
}
