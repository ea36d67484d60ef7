package gpu

import (
	"tutti/core/coll"
	"tutti/device"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// rowsOf returns the rows of the ring that a call takes, or 0 if it is no tiny burst.
func rowsOf(c *device.Call) int {
	if c.Burst == 0 || c.IsStream() || c.Burst.Has(plan.Reduces|plan.Gathers) || c.ChunkBytes > fifo.TinyBytes || c.Lanes > 1 ||
		c.Signature.Op == coll.PreMulSum {
		return 0
	}
	return int(c.ChunkBytes+fifo.TinyRowBytes-1) / fifo.TinyRowBytes
}

// startsWave reports whether so many of the first calls are tiny.
func startsWave(calls []device.Call, count int) bool {
	for i := range count {
		if i == len(calls) || rowsOf(&calls[i]) == 0 {
			return false
		}
	}
	return true
}

// launchWave launches the first tiny calls at once, and returns their number. Their messages are the same as
// if each were launched alone, so ranks need not group them alike.
func (e *Encoder) launchWave(calls []device.Call, to Launcher) (int, error) {
	const rowThreads, fewestRows = fifo.TinyRowBytes / 8, 4
	w, count, rows := e.wave, 0, 0
	for limit := min(WaveRows, e.lanes*e.mostThreads/rowThreads); count < min(len(calls), WaveCalls); count++ {
		c := &calls[count]
		first := rows
		if rowsOf(c) == 0 || first+rowsOf(c) > limit {
			break
		}
		w.FirstRow[count], w.Calls[count] = uint8(first), TinyCall{
			c.Input, c.Output, c.Signature.What(), c.Signature.Hash(), uint16(c.Bytes), uint16(c.Signature.Count),
			c.Burst, c.Signature.Type, c.Fold, c.Scaling,
		}
		for ; rows < first+rowsOf(c); rows++ {
			w.CallOf[rows] = uint8(count)
		}
		if c.Scaling == device.ByFactor {
			w.Factors[c.Signature.Type.Size()/8] = c.Scalar
		}
	}
	rowsInBlock := max((rows+e.lanes-1)/e.lanes, fewestRows)
	w.Count, w.Rows, w.Blocks, w.IsCounted = uint32(count), uint32(rows), uint32((rows+rowsInBlock-1)/rowsInBlock), e.launch.IsCounted
	return count, to.Launch(KernelWave, int(w.Blocks), rowsInBlock*rowThreads, bytesOf(w))
}
