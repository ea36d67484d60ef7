package sim

import (
	"fmt"
	"testing"

	"tutti/tests/sim/cu"
)

// exchange runs a writer on GPU 0 beside a reader on GPU 1, and returns the reader's two counts.
func exchange(g gpus, writer, reader string, mode uint32) []uint32 {
	a := arguments{data: g.zeroed(1, 0), flag: g.zeroed(1, 0), result: g.zeroed(1), mode: mode}
	g.launch(reader, blocks(1), a)
	g.Use(0)
	g.run(writer, a)
	g.Use(1)
	return g.Read(a.result, 2)
}

var pairs = map[string]Options{"NVLink": twoOnNVLink, "PCIe": twoOnPCIe}

func TestOnlyOrderedStoresArriveBeforeTheirFlag(t *testing.T) {
	for name, options := range pairs {
		t.Run(name, func(t *testing.T) {
			passes(t, options, func(g gpus) {
				for mode, ordering := range []string{"a release", "a fence", "no release", "no barrier"} {
					late := exchange(g, "publish", "consume", uint32(mode))[0]
					cu.Equal(t, "whether data was late with "+ordering, late > 0, mode >= 2)
				}
			})
		})
	}
}

func TestLinesStayWholeOnlyOverNVLink(t *testing.T) {
	for name, options := range pairs {
		t.Run(name, func(t *testing.T) {
			passes(t, options, func(g gpus) {
				torn := exchange(g, "writeLines", "readLines", 0)
				cu.Equal(t, "whether lines tore", torn[0] > 0, name == "PCIe")
				cu.Equal(t, "the number of torn words", torn[1], 0)
			})
		})
	}
}

// Ranks that share a GPU talk through memory that they have imported.
func TestStoresToImportedMemoryAreLateButWhole(t *testing.T) {
	passes(t, twoOnPCIe, func(g gpus) {
		g.Use(0)
		imported := func() uintptr {
			descriptor := g.Get("cuMemExportToShareableHandle", g.Create(0), cu.PosixDescriptor, 0)
			address := g.Map(g.Get("cuMemImportFromShareableHandle", descriptor, cu.PosixDescriptor), 0)
			g.Do("cuMemsetD8", address, 0, cu.Granularity)
			return address
		}
		faults := func(writer, reader string, mode uint32) uint32 {
			const nonBlocking = 1
			a := arguments{data: imported(), flag: imported(), result: g.zeroed(0), mode: mode}
			g.launch(reader, blocks(1).in(g.Get("cuStreamCreate", nonBlocking)), a)
			g.run(writer, a)
			return g.Read(a.result, 1)[0]
		}
		cu.Equal(t, "the packs that were late for a release", faults("publish", "consume", 0), 0)
		cu.Equal(t, "whether data was late with no release", faults("publish", "consume", 2) > 0, true)
		cu.Equal(t, "the torn lines", faults("writeLines", "readLines", 0), 0)
	})
}

func TestDroppedWrites(t *testing.T) {
	options := twoOnPCIe
	options.DropWrites = [][2]int{{0, 1}}
	passes(t, options, func(g gpus) {
		for writer := range 2 {
			cu.Equal(t, "peer access", g.Get("cuDeviceCanAccessPeer", writer, 1-writer), 1)
			theirs, mine := g.zeroed(1-writer, writer), g.zeroed(writer)
			g.run("store", arguments{data: mine, mode: 7})
			g.run("store", arguments{data: theirs, mode: 7})
			g.Do("cuMemcpyAsync", theirs+4, mine, 4, 0)
			g.Do("cuMemsetD32", theirs+8, 7, 1)
			arrived := uint32(7 * writer)
			cu.Equal(t, fmt.Sprint("a store, a copy and a fill by GPU ", writer), [3]uint32(g.Read(theirs, 3)), [3]uint32{arrived, arrived, arrived})
		}
	})
}
