package choice

import (
	"tutti/transport/fifo"
)

// Profile holds the cost model's constants for one kind of machine. Times are in microseconds, and
// bandwidths in bytes a microsecond.
type Profile struct {
	Name string
	// MinLanes and MaxLanes bound the number of lanes, where that many fit.
	MinLanes, MaxLanes int
	// TickBytes is the data that one slot to each rank, on all lanes, should hold together.
	TickBytes int
	// MaxSlotBytes bounds such a slot where there are few lanes.
	MaxSlotBytes int
	// Stretch is how many times longer than that the Simple slots of collectives are.
	Stretch int
	// Launch is the cost of a call that does nothing.
	Launch float64
	// MemoryBandwidth bounds the bytes read and written by all ranks on one device. CacheBandwidth does
	// so as far as the slots that a call cycles through, on all ranks, fit in CacheBytes.
	MemoryBandwidth, CacheBandwidth float64
	CacheBytes                      int
	Protocols                       [fifo.Protocols]ProtocolCosts
	// Burst takes the place of LL's costs for a burst, and Stream of LL128's for a stream.
	Burst, Stream ProtocolCosts
}

// ProtocolCosts is a Profile's part for one protocol.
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

// SharedGPU is for ranks that all run at once on one GPU. It is fitted to measurements on an H100.
var SharedGPU = &Profile{
	Name: "shared GPU", MinLanes: 64, MaxLanes: 64, TickBytes: 4 << 20, MaxSlotBytes: 512 << 10, Stretch: 1, Launch: 1.25,
	MemoryBandwidth: 2.7e6, CacheBandwidth: 3.9e6, CacheBytes: 24 << 20,
	Protocols: [fifo.Protocols]ProtocolCosts{
		fifo.LL:     {Hop: 0.5, Step: 1.35, Op: 0.21, LaneBandwidth: 32e3, MinSliceBytes: 512},
		fifo.Simple: {Hop: 1.6, Step: 2.7, Op: 0.25, LaneBandwidth: 66e3, MinSliceBytes: 2048},
		fifo.LL128:  {Hop: 0.63, Step: 1.2, Op: 0.37, LaneBandwidth: 29e3, MinSliceBytes: 1920},
	},
	Burst:  ProtocolCosts{Hop: 0.68, Op: 0.11, LaneBandwidth: 90e3, MinSliceBytes: 2048},
	Stream: ProtocolCosts{Hop: 0.9, Step: 0.1, Op: 0.28, LaneBandwidth: 100e3, MinSliceBytes: 1792},
}

// NVLink is for GPUs that NVLink joins in a ring. PCIe is for all others. Their kernels' costs are
// SharedGPU's. The hops are estimates, from NCCL's figures for LL, and Simple's fence waits for a round trip.
var (
	NVLink = between("NVLink", 2, 24, 8<<20, 0.6)
	PCIe   = between("PCIe", 2, 4, 2<<20, 1.5)
)

// contextSwitch is the time in which a GPU goes from a process that waits in its stream to another.
const contextSwitch = 150

// Turns is for processes that take turns on a GPU. A hop for which a kernel waits costs a time slice.
// So does each turn of a process whose other streams have work or wait, so a tick should hold a whole bucket of gradients.
var Turns = func() *Profile {
	p := between("turn-taking", 32, 32, 8<<20, 0)
	p.Stretch = 4
	for _, costs := range p.allCosts() {
		costs.Hop = 2300
	}
	return p
}()

// Host is for ranks whose buffers lie in host memory.
var Host = &Profile{
	Name: "host", TickBytes: 128 << 10, MaxSlotBytes: 128 << 10, Stretch: 1, Launch: 0.2, MemoryBandwidth: 200e3, CacheBandwidth: 200e3,
	Protocols: [fifo.Protocols]ProtocolCosts{
		fifo.Simple: {Hop: 0.3, Step: 0.05, Op: 0.05, LaneBandwidth: 30e3, MinSliceBytes: 1},
	},
}

// between returns the profile of GPUs between which a store takes a time to arrive.
func between(name string, minLanes, maxLanes, tickBytes int, flight float64) *Profile {
	p := *SharedGPU
	p.Name, p.MinLanes, p.MaxLanes, p.TickBytes, p.MaxSlotBytes, p.CacheBytes = name, minLanes, maxLanes, tickBytes, 256<<10, 0
	for _, costs := range p.allCosts() {
		costs.Hop += flight
	}
	p.Protocols[fifo.Simple].Step += 2 * flight
	return &p
}

func (p *Profile) allCosts() []*ProtocolCosts {
	return []*ProtocolCosts{&p.Protocols[fifo.LL], &p.Protocols[fifo.Simple], &p.Protocols[fifo.LL128], &p.Burst, &p.Stream}
}

// Network holds the cost model's constants for the links between nodes.
type Network struct {
	// Latency is the time of a hop, and MessageCost what a message takes of the proxy at each end.
	Latency, MessageCost float64
	// Bandwidth is that of one rail's owner, each way. Crowding is the share by which each further message
	// of a step slows it down.
	Bandwidth, Crowding float64
}

// TCP and RDMA are estimates, for 80 and 400 Gb/s a rail.
var (
	TCP  = Network{Latency: 15, MessageCost: 7, Bandwidth: 10e3, Crowding: 0.02}
	RDMA = Network{Latency: 5, MessageCost: 0.3, Bandwidth: 48e3}
)

// The lanes and slots across nodes.
const (
	// GPUs take networkLanes, or up to maxNetworkLanes if the inside of a node calls for them. Up to fewRanks
	// take twice as many, since a rank then has few links to keep the network busy.
	networkLanes, maxNetworkLanes, fewRanks = 4, 16, 3
	// A slot has networkSlotBytes, or less if one on each lane would make more than networkTickBytes.
	networkSlotBytes, networkTickBytes = 256 << 10, 2 << 20
	// minRemoteSliceBytes is the least into which it pays to cut a message for the network.
	minRemoteSliceBytes = 32 << 10
	// Where a rank may have a link to every other, a link has two lanes above smallJobRanks, and one above mediumJobRanks.
	smallJobRanks, mediumJobRanks = 32, 256
)
