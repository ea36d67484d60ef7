package choice

import "tutti/transport/fifo"

// Profile holds the cost model's constants for one kind of machine. Times are in microseconds, and
// bandwidths in bytes a microsecond.
type Profile struct {
	Name string
	// Lanes is the number of lanes, where that many fit.
	Lanes int
	// TickBytes is the data that one slot to each rank, on all lanes, should hold together.
	TickBytes, MinSlotBytes int
	// Launch is the cost of a call that does nothing.
	Launch float64
	// MemoryBandwidth bounds the bytes read and written by all ranks on one device.
	MemoryBandwidth float64
	Protocols       [fifo.Protocols]ProtocolCosts
	// Burst takes the place of LL's costs for a burst.
	Burst ProtocolCosts
}

// ProtocolCosts is a Profile's part for one protocol. A zero value means that it is not available.
type ProtocolCosts struct {
	// Hop is the time from the end of a step to the start of the step that waits for it.
	Hop float64
	// Step and Op are the fixed costs of a step, and of each of its operations.
	Step, Op float64
	// LaneBandwidth bounds the bytes that one lane reads and writes.
	LaneBandwidth float64
	// MinSliceBytes is the least data for which another lane pays.
	MinSliceBytes int
}

// SharedGPU is for ranks that all run on one GPU. It is fitted to measurements on an H100.
var SharedGPU = &Profile{
	Name: "shared GPU", Lanes: 64, TickBytes: 8 << 20, MinSlotBytes: 8 << 10, Launch: 1.5, MemoryBandwidth: 4e6,
	Protocols: [fifo.Protocols]ProtocolCosts{
		fifo.LL:     {Hop: 0.4, Step: 0.7, Op: 0.03, LaneBandwidth: 45e3, MinSliceBytes: 512},
		fifo.Simple: {Hop: 0.5, Step: 1.9, Op: 0.03, LaneBandwidth: 60e3, MinSliceBytes: 2048},
	},
	Burst: ProtocolCosts{Hop: 0.4, Step: 0.2, LaneBandwidth: 45e3, MinSliceBytes: 1024},
}

// NVLink is for GPUs that are all joined by NVLink.
var NVLink = &Profile{
	Name: "NVLink", Lanes: 24, TickBytes: 8 << 20, MinSlotBytes: 16 << 10, Launch: 1.5, MemoryBandwidth: 4e6,
	Protocols: [fifo.Protocols]ProtocolCosts{
		fifo.LL:     {Hop: 0.9, Step: 0.7, Op: 0.03, LaneBandwidth: 45e3, MinSliceBytes: 1024},
		fifo.Simple: {Hop: 0.9, Step: 3, Op: 0.03, LaneBandwidth: 60e3, MinSliceBytes: 4096},
	},
	Burst: ProtocolCosts{Hop: 0.9, Step: 0.2, LaneBandwidth: 45e3, MinSliceBytes: 1024},
}

// Host is for ranks whose buffers lie in host memory.
var Host = &Profile{
	Name: "host", Lanes: 1, TickBytes: 128 << 10, MinSlotBytes: 32 << 10, Launch: 0.2, MemoryBandwidth: 200e3,
	Protocols: [fifo.Protocols]ProtocolCosts{
		fifo.Simple: {Hop: 0.3, Step: 0.05, Op: 0.05, LaneBandwidth: 30e3, MinSliceBytes: 1},
	},
}
