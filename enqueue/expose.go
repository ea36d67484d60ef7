package enqueue

import (
	"tutti/core/coll"
	"tutti/device"
)

// Exposer knows which of this rank's buffers the other ranks have mapped. Its methods take no lock.
type Exposer interface {
	// Space is device.Exposure's Base and Stride. The base is 0 until some buffer is exposed.
	Space() (base uintptr, stride uint64)
	// Locate returns the offset of a range, if all of it is exposed.
	Locate(address uintptr, bytes uint64) (offset uint64, isExposed bool)
}

// expose offers the buffers of the calls that have a direct way, where the other ranks can reach them.
func (w *work) expose() {
	options := &w.queue.options
	for i := range w.Calls {
		if c := &w.Calls[i]; c.Direct != nil && options.Exposer != nil {
			c.Exposure = exposureOf(c, options)
		}
	}
}

func exposureOf(c *device.Call, options *Options) (e device.Exposure) {
	const packBytes = 16
	if e.Base, e.Stride = options.Exposer.Space(); e.Base == 0 || c.Signature.Kind == coll.AlltoAll && c.Input == c.Output {
		return device.Exposure{}
	}
	canReach := true
	locate := func(buffer uintptr, counts int) uint64 {
		offset, isExposed := options.Exposer.Locate(buffer, uint64(counts)*c.Bytes)
		canReach = canReach && (counts == 0 || isExposed && buffer%packBytes == 0)
		return offset
	}
	inputs, outputs := c.Signature.Kind.Extent(options.Ranks, c.Signature.Root == options.Rank)
	if e.InputAt, e.OutputAt = locate(c.Input, inputs), locate(c.Output, outputs); !canReach {
		return device.Exposure{}
	}
	return e
}
