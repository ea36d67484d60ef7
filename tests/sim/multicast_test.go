package sim

import (
	"fmt"
	"math"
	"os"
	"testing"

	"tutti/tests/sim/cu"
)

type multicastProperties struct{ gpus, bytes, handleKinds, flags uint64 }

func newMulticast(g gpus, members uint64) uintptr {
	return g.Get("cuMulticastCreate", &multicastProperties{members, cu.Granularity, cu.PosixDescriptor, 0})
}

// bind binds new memory of a GPU, filled with one word, and returns its unicast address.
func bind(g gpus, object uintptr, ordinal int, word uint32) uintptr {
	g.Use(ordinal)
	handle := g.Create(ordinal)
	address := g.Map(handle, ordinal)
	g.Do("cuMemsetD32", address, word, blockBytes/4)
	g.Do("cuCtxSynchronize")
	g.Do("cuMulticastBindMem", object, 0, handle, 0, cu.Granularity, 0)
	g.Do("cuMemRelease", handle)
	return address
}

// team returns a multicast address for GPU 0, which it makes current, and each member's own address.
func team(g gpus, words ...uint32) (uintptr, []uintptr) {
	object := newMulticast(g, uint64(len(words)))
	for ordinal := range words {
		g.Do("cuMulticastAddDevice", object, ordinal)
	}
	own := make([]uintptr, len(words))
	for ordinal := len(words) - 1; ordinal >= 0; ordinal-- {
		own[ordinal] = bind(g, object, ordinal, words[ordinal])
	}
	return g.Map(object, 0), own
}

func TestMulticastSumsInGPUOrderAndRoundsOnce(t *testing.T) {
	passes(t, Options{Topology: nvswitchFile, GPUs: 3}, func(g gpus) {
		for mode, words := range [][4]uint32{
			{math.Float32bits(1), math.Float32bits(1), math.Float32bits(1 << 24), math.Float32bits(1<<24 + 2)},
			{0x3c00_6800, 0x3c00_3c00, 0x3c00_3c00, 0x4200_6801}, // 1+1+1, and 2048+1+1
			{0x3f80_4380, 0x3f80_3f80, 0x3f80_3f80, 0x4040_4381}, // 1+1+1, and 256+1+1
		} {
			address, own := team(g, words[:3]...)
			g.run("sumMulticast", arguments{data: address, mode: uint32(mode)})
			for ordinal, member := range own {
				cu.Equal(t, fmt.Sprint("sum ", mode, " on GPU ", ordinal), g.Read(member+blockBytes-4, 1)[0], words[3])
			}
		}
	})
}

func TestBrokenMulticastIsSilent(t *testing.T) {
	options := twoOnNVLink
	options.BrokenMulticast = true
	passes(t, options, func(g gpus) {
		one, two := math.Float32bits(1), math.Float32bits(2)
		address, own := team(g, one, two)
		g.run("sumMulticast", arguments{data: address})
		cu.Equal(t, "the members' words", [2]uint32{g.Read(own[0], 1)[0], g.Read(own[1], 1)[0]}, [2]uint32{one, two})
	})
}

func TestMulticastFaults(t *testing.T) {
	checkFaults(t, []fault{
		{"ordinary access", "ordinary access to multicast memory", twoOnNVLink, func(g gpus, isPlanted bool) {
			address, own := team(g, 0, 0)
			g.run("store", arguments{data: choose(isPlanted, address, own[0])})
		}},
		{"ordinary memory", "multicast access to ordinary memory", twoOnNVLink, func(g gpus, isPlanted bool) {
			address, own := team(g, 0, 0)
			g.run("sumMulticast", arguments{data: choose(isPlanted, own[0], address)})
		}},
	})
}

// The first process sums once the second has bound its memory, and the second waits for the result.
func TestMulticastAcrossProcesses(t *testing.T) {
	const objectFile, flagFile = 3, 4
	one, two := math.Float32bits(1), math.Float32bits(2)
	play(t, "second", func(g gpus) {
		object := g.Get("cuMemImportFromShareableHandle", objectFile, cu.PosixDescriptor)
		flag := g.Map(g.Get("cuMemImportFromShareableHandle", flagFile, cu.PosixDescriptor), 0)
		g.Do("cuMulticastAddDevice", object, 0)
		own := bind(g, object, 0, one)
		g.run("store", arguments{data: flag, mode: 1})
		g.Eventually("the sum arrived", func() bool { return g.Read(own, 1)[0] == two })
	})
	play(t, "first", func(g gpus) {
		object, flagHandle := newMulticast(g, 2), g.Create(0)
		flag := g.Map(flagHandle, 0)
		g.Do("cuMemsetD32", flag, 0, 1)
		g.Do("cuCtxSynchronize")
		second := process(t, &Machine{dir: os.Getenv("TUTTI_SIM_MACHINE")}, "second", "CUDA_VISIBLE_DEVICES=1")
		for _, handle := range []uintptr{object, flagHandle} {
			second.ExtraFiles = append(second.ExtraFiles, os.NewFile(g.Get("cuMemExportToShareableHandle", handle, cu.PosixDescriptor, 0), ""))
		}
		done := make(chan struct{})
		go func() {
			defer close(done)
			succeed(t, second)
		}()
		g.Do("cuMulticastAddDevice", object, 0)
		bind(g, object, 0, one)
		g.Do("cuStreamWaitValue32", 0, flag, 1, 0)
		g.run("sumMulticast", arguments{data: g.Map(object, 0)})
		<-done
	})
	m := plantedMachine(t, twoOnNVLink)
	succeed(t, process(t, m, "first"))
	// The asker sends its part of the sum and the result; it receives both the sum and its copy.
	checkTraffic(t, m, map[string]Bytes{
		"nvlink 0>nvswitch": {Stored: blockBytes, Loaded: blockBytes}, "nvlink nvswitch>0": {Stored: 2 * blockBytes, Loaded: blockBytes},
		"nvlink 1>nvswitch": {Stored: blockBytes, Loaded: blockBytes}, "nvlink nvswitch>1": {Stored: blockBytes},
	})
}
