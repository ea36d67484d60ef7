package netplugin

import (
	"cmp"
	"fmt"
	"math"

	"tutti/core/plugin"
	"tutti/transport"
)

var collNet = plugin.Kind{Name: "CollNet", Symbol: "ncclCollNetPlugin", Oldest: plugin.Net.Oldest, Newest: plugin.Net.Newest}

// dialect is all that differs between versions. Sizes also grew from int to size_t in version 9, but each
// has a little-endian word to itself.
type dialect struct {
	// hasForceFlush and hasSizeLimits are about the properties.
	hasForceFlush, hasSizeLimits bool
	// hasProfiler adds a callback to the net's init, and handles to isend and irecv.
	hasProfiler bool
	// connectTakesConfig is where the traffic class went before there were contexts.
	connectTakesConfig bool
	// hasContexts means one init for each communicator, whose result listen, connect and finalize take.
	hasContexts bool
}

var dialects = map[int]dialect{
	8:  {},
	9:  {hasForceFlush: true, hasSizeLimits: true},
	10: {hasForceFlush: true, hasSizeLimits: true, hasProfiler: true, connectTakesConfig: true},
	11: {hasForceFlush: true, hasSizeLimits: true, hasProfiler: true, hasContexts: true},
}

// The functions that begin both tables.
const (
	fnInit = iota
	fnDevices
	fnGetProperties
	fnListen
	fnConnect
	_
	fnRegMr
	fnRegMrDmaBuf
	fnDeregMr
)

// The rest of ncclNet_t.
const (
	netAccept        = 5
	netIsend         = 9
	netIrecv         = 10
	netIflush        = 11
	netTest          = 12
	netCloseSend     = 13
	netCloseRecv     = 14
	netCloseListen   = 15
	netIrecvConsumed = 17
	netFinalize      = 19
)

// The rest of ncclCollNet_t.
const (
	collReduceSupport = 5
	collIallreduce    = 9
	collIflush        = 12
	collTest          = 13
	collClose         = 14
	collCloseListen   = 15
	collFinalize      = 17
)

// The kinds of memory.
const (
	hostMemory = 1 << iota
	gpuMemory
	dmaBufMemory
)

// maxRequests is how many requests a connection may have in flight.
const maxRequests = 32

// handle is what listen gives, and connect takes. A plugin may keep the state of a connect in it.
type handle [128]byte

// properties is ncclNetProperties_t.
type properties struct {
	name, pciPath        uintptr
	guid                 uint64
	memoryKinds          int32
	_                    int32 // regIsGlobal
	rest                 [13]int32
	maxBytes, maxReduced uint64
	_                    int32 // maxMultiRequestSize
}

// The places in properties.rest, after forceFlush if there is one. That needs no heed, since every receive
// into a GPU is flushed; nor does maxRecvs, since none is grouped.
const (
	atSpeed = iota
	atPort
	atLatency
	atMaxComms
	_
	atDeviceType
)

// device is what links need to know of a port.
type device struct {
	transport.Port
	isUnpacked           bool
	maxBytes, maxReduced uint64
}

func (p *properties) device(index int, d dialect) device {
	rest := p.rest[:]
	if d.hasForceFlush {
		rest = rest[1:]
	}
	found := device{isUnpacked: rest[atDeviceType] != 0, maxBytes: 1 << 30, maxReduced: 1 << 29}
	if d.hasSizeLimits {
		found.maxBytes, found.maxReduced = cmp.Or(p.maxBytes, found.maxBytes), cmp.Or(p.maxReduced, found.maxReduced)
	}
	found.Port = transport.Port{
		Name: plugin.Text(p.name), Dev: index, Megabits: int(rest[atSpeed]), Port: int(rest[atPort]),
		Latency: float64(math.Float32frombits(uint32(rest[atLatency]))), GUID: fmt.Sprintf("%#x", p.guid),
		MaxConn: int(rest[atMaxComms]), GDR: p.memoryKinds&gpuMemory != 0,
		PCIPath: plugin.Text(p.pciPath), TakesDMABuf: p.memoryKinds&dmaBufMemory != 0,
	}
	return found
}
