package profiler

import (
	"slices"
	"strings"

	"tutti/core/coll"
	"tutti/core/plugin"
)

// The types of events, which are also the bits of the activation mask.
const (
	typeGroup = 1 << iota
	typeCollective
	typeP2P
	typeProxyOp
	typeProxyStep
	_
	typeKernelChannel
	typeNetPlugin
	typeGroupAPI
	typeCollectiveAPI
	typeP2PAPI
	typeLaunch

	// A plugin that wants an event also gets those above it.
	belowTask  = typeProxyOp | typeProxyStep | typeKernelChannel | typeNetPlugin
	belowGroup = typeCollective | typeP2P | belowTask
)

// descriptor is an ncclProfilerEventDescr_t. In every version its union is whole little-endian words, in
// which a narrow field that follows another lies above it.
type descriptor struct {
	kind   uint64
	parent Event
	rank   int32
	body   [12]uint64
}

// Event is the plugin's handle. It is 0 for an event that the plugin does not want.
type Event uintptr

// Call is a collective, a send or a receive.
type Call struct {
	Kind       coll.Kind
	Send, Recv uintptr
	Count      uint64
	Type       coll.Type
	// Rank is the root, or the peer.
	Rank       int
	Stream     uintptr
	IsCaptured bool
	// These say how it runs.
	Algorithm, Protocol string
	Lanes               int
}

func (c *Call) names() (function, datatype uint64) {
	elements := c.Type.String()
	return text(c.Kind.String()), text("nccl" + strings.ToUpper(elements[:1]) + elements[1:])
}

func (s *Session) start(kind, below uint32, parent Event, body ...uint64) Event {
	if activationMask().Load()&(kind|below) == 0 || kind >= typeGroupAPI && s.table.Version < 5 {
		return 0
	}
	s.shared.handle, s.shared.descriptor = 0, descriptor{kind: uint64(kind), parent: parent, rank: int32(s.comm.Rank)}
	copy(s.shared.descriptor.body[:], body)
	s.table.Function(startEventAt).Call(s.shared.context, plugin.Address(&s.shared.handle), plugin.Address(&s.shared.descriptor))
	return Event(s.shared.handle)
}

// Stop ends an event. It may still be the parent of later ones.
func (s *Session) Stop(e Event) {
	if e != 0 {
		s.table.Function(stopEventAt).Call(uintptr(e))
	}
}

func (s *Session) record(e Event, state uintptr) {
	if e != 0 {
		s.table.Function(recordStateAt).Call(uintptr(e), state, 0)
	}
}

func bit(isSet bool) uint64 {
	if isSet {
		return 1
	}
	return 0
}

// StartGroupAPI starts the event that lasts from a group's first call until it has been launched.
// A call outside a group has the depth 1.
func (s *Session) StartGroupAPI(depth int, isCaptured bool) Event {
	const below, groupStartReturned = typeCollectiveAPI | typeP2PAPI | typeLaunch | typeGroup | belowGroup, 23
	e := s.start(typeGroupAPI, below, 0, bit(isCaptured)|uint64(depth)<<32)
	s.record(e, groupStartReturned)
	return e
}

// ReachGroupEnd marks the point at which the group has all its calls.
func (s *Session) ReachGroupEnd(groupAPI Event) {
	const groupEndCalled = 24
	s.record(groupAPI, groupEndCalled)
}

// StartCallAPI starts the event of a call being taken.
func (s *Session) StartCallAPI(groupAPI Event, c *Call) Event {
	function, datatype := c.names()
	if c.Kind >= coll.Collectives {
		return s.start(typeP2PAPI, typeP2P|belowTask, groupAPI, function, c.Count, datatype, uint64(c.Stream), bit(c.IsCaptured))
	}
	return s.start(typeCollectiveAPI, typeCollective|belowTask, groupAPI,
		function, c.Count, datatype, uint64(c.Rank), uint64(c.Stream), bit(c.IsCaptured))
}

// StartLaunch starts the event of a group's kernels being launched.
func (s *Session) StartLaunch(groupAPI Event, stream uintptr) Event {
	return s.start(typeLaunch, 0, groupAPI, uint64(stream))
}

// StartGroup starts the event of a group being started.
func (s *Session) StartGroup() Event { return s.start(typeGroup, belowGroup, 0) }

// StartCall starts the event of a call being started, as part of a group.
func (s *Session) StartCall(group, callAPI Event, c *Call) Event {
	function, datatype := c.names()
	lanes := uint64(min(c.Lanes, 0xff))
	kind, body := uint32(typeP2P), []uint64{function, uint64(c.Send | c.Recv), datatype, c.Count, uint64(c.Rank) | lanes<<32}
	if c.Kind < coll.Collectives {
		kind, body = typeCollective, []uint64{
			s.sequence[c.Kind], function, uint64(c.Send), uint64(c.Recv), c.Count, uint64(c.Rank), datatype,
			lanes, text(strings.ToUpper(c.Algorithm)), text(strings.ToUpper(c.Protocol)),
		}
		s.sequence[c.Kind]++
		if s.table.Version == 2 {
			body = slices.Insert(body, 7, s.trafficBytes(c))
		}
	}
	switch {
	case s.table.Version >= 5:
		return s.start(kind, belowTask, callAPI, append(body, uint64(group))...)
	case s.table.Version <= 3:
		body = slices.Insert(body, 0, uint64(s.commName()), s.id)
	}
	return s.start(kind, belowTask, group, body...)
}

// trafficBytes is the size of the larger buffer, which an all-reduce moves twice.
func (s *Session) trafficBytes(c *Call) uint64 {
	input, output := c.Kind.Extent(s.comm.Ranks, true)
	return c.Count * uint64(c.Type.Size()*max(input, output)) * (1 + bit(c.Kind == coll.AllReduce))
}
