package choice

import (
	"tutti/core/coll"
	"tutti/graph/topo"
	"tutti/transport/fifo"
)

// CanRunDirect reports whether every rank can read and write every other's buffers about as fast as its slots.
func (m *Machine) CanRunDirect() bool {
	return m.System != nil && m.Ranks() > 1 && (m.Profile == SharedGPU || m.Profile == NVLink) &&
		!m.anyPair(func(p topo.Peer) bool { return !p.Direct })
}

// Direct returns the way to run a call straight between registered buffers, where one may take the place
// of the chosen way. It has the same lanes and gives the same bits, and no link carries more.
func (c *Chooser) Direct(call Call, chosen Option) (Option, bool) {
	// Below leastBytes, agreeing costs more than the copies. Such slices keep a step's count of units small.
	const maxSlice, packBytes = 2 << 20, 16
	leastBytes := uint64(256 << 10)
	if chosen.IsStream() {
		leastBytes = 2 << 20
	}
	input, output := call.Kind.Extent(c.machine.Ranks(), true)
	if chosen.Family > TwoShot || chosen.Burst != 0 && !chosen.IsStream() || call.Op == coll.PreMulSum || call.Bytes%packBytes != 0 ||
		call.Bytes*uint64(max(input, output)) < leastBytes || !c.machine.CanRunDirect() {
		return Option{}, false
	}
	// In place, one-shot all-reduce would overwrite what other ranks still read.
	var direct *Algorithm
	for _, algorithm := range c.algorithmsFor(call.Kind, call.Root) {
		if algorithm.Family <= TwoShot {
			direct = algorithm
		}
	}
	chunkBytes := chunkBytesOf(direct, call.Bytes)
	return Option{Algorithm: direct, Protocol: fifo.Simple, Cut: cutUp(chunkBytes, fifo.Simple, chosen.Lanes, 1, maxSlice)}, true
}
