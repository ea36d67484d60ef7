package choice

import "tutti/transport/fifo"

// Cut is how a call's chunks are cut into slices and dealt to lanes.
type Cut struct {
	ChunkBytes uint64
	SliceBytes int
	// Lanes all get at least one slice, and none gets more than Ticks.
	Lanes int
	Ticks uint64
}

func ceilDiv(a, b uint64) uint64 { return (a + b - 1) / b }

func roundUp(a, multiple uint64) uint64 { return ceilDiv(a, multiple) * multiple }

func chunkBytesOf(algorithm *Algorithm, bytes uint64) uint64 {
	const cacheLine = 128
	if split := algorithm.Plans[0].Split; split > 1 {
		return roundUp(ceilDiv(bytes, uint64(split)), cacheLine)
	}
	return bytes
}

// cutUp spreads a chunk evenly, in whole rows, over the lanes that it pays to use. An empty one gets
// an empty slice.
func cutUp(chunkBytes uint64, protocol fifo.Protocol, maxLanes, minSlice, slotBytes int) Cut {
	return cutRows(chunkBytes, protocol.Payload(fifo.RowBytes), maxLanes, minSlice, slotBytes)
}

// cutRows is cutUp for rows that each hold so much data.
func cutRows(chunkBytes uint64, rowBytes, maxLanes, minSlice, slotBytes int) Cut {
	bytes := max(chunkBytes, 1)
	lanes := min(ceilDiv(bytes, uint64(minSlice)), uint64(maxLanes))
	ticks := ceilDiv(bytes, lanes*uint64(slotBytes/fifo.RowBytes*rowBytes))
	slice := roundUp(ceilDiv(bytes, lanes*ticks), uint64(rowBytes))
	count := ceilDiv(bytes, slice)
	lanes = min(lanes, count)
	return Cut{chunkBytes, int(slice), int(lanes), ceilDiv(count, lanes)}
}

// share is the most bytes of a chunk that go to one of the plans.
func (o Option) share(plan int) float64 {
	dealt := func(count uint64) uint64 { return (count + uint64(len(o.Plans)-1-plan)) / uint64(len(o.Plans)) }
	slices := dealt(uint64(o.Lanes)) * o.Ticks
	if o.Rotates() {
		slices = dealt(ceilDiv(o.ChunkBytes, uint64(o.SliceBytes)))
	}
	return float64(min(slices*uint64(o.SliceBytes), o.ChunkBytes))
}

// cachedSlotBytes is the longest slot with which an algorithm's FIFOs, on all lanes, stay in the cache.
func (c *Chooser) cachedSlotBytes(l *load, protocol fifo.Protocol) int {
	fits := c.machine.Profile.CacheBytes / (l.fifos * c.geometry.Lanes * protocol.Depth())
	return max(fits&^(unitBytes/2-1), unitBytes)
}
