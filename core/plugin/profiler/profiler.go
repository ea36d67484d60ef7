// Package profiler tells a profiler plugin, of versions 2 to 5, about one rank's calls.
//
// Version 5 has two trees of events, and the earlier ones only the second:
//
//	group API -> collective or P2P API -> collective or P2P        group -> collective or P2P
//	          -> kernel launch
//
// All of them mark what the host does. Kernels and proxies report nothing.
package profiler

import (
	"strconv"
	"sync"
	"sync/atomic"

	"tutti/core/coll"
	"tutti/core/diag"
	"tutti/core/plugin"
)

var kind = plugin.Kind{Name: "profiler", Symbol: "ncclProfiler", Oldest: 2, Newest: 5}

// The places of the plugin's functions.
const (
	initAt = iota
	startEventAt
	stopEventAt
	recordStateAt
	finalizeAt
)

// activationMask is where the plugin says, at any time, which events it wants.
var activationMask = sync.OnceValue(plugin.New[atomic.Uint32])

// Comm describes a rank of a communicator.
type Comm struct {
	// ID is 16 hexadecimal digits, the same on all ranks. Name is the user's, if any.
	ID, Name           string
	Nodes, Ranks, Rank int
}

// Session is the plugin's context for a Comm. It is not safe for concurrent use.
type Session struct {
	table  plugin.Table
	comm   Comm
	id     uint64
	shared *shared
	// sequence counts the collectives of each kind.
	sequence [coll.Collectives]uint64
}

// shared is the memory that the plugin sees.
type shared struct {
	context, handle uintptr
	descriptor      descriptor
	name            [256]byte
}

// Open starts a session with the plugin of a name, or else with one in a net plugin's library. It
// returns nil if there is none, or if the plugin declines.
func Open(name string, netNames []string, comm Comm) *Session {
	table, isFound := kind.FindOrShare(name, netNames)
	if !isFound {
		return nil
	}
	s := &Session{table: table, comm: comm, shared: plugin.New[shared]()}
	s.id, _ = strconv.ParseUint(comm.ID, 16, 64)
	copy(s.shared.name[:len(s.shared.name)-1], comm.Name)
	context, mask := plugin.Address(&s.shared.context), plugin.Address(activationMask())
	arguments := []uintptr{context, mask, s.commName(), uintptr(s.id)}
	if table.Version >= 5 {
		arguments = []uintptr{context, uintptr(s.id), mask, s.commName()}
	}
	// Versions 2 and 3 read only the first two.
	arguments = append(arguments, uintptr(comm.Nodes), uintptr(comm.Ranks), uintptr(comm.Rank), plugin.Logger())
	if err := table.Function(initAt).Call(arguments...).Of("init"); err != nil {
		diag.Log(0).Warn("the profiler %s is left out of communicator %s: %v", table.Name(), comm.ID, err)
		plugin.Free(s.shared)
		return nil
	}
	diag.Log(0).Info(diag.Init|diag.Profile, "the profiler %s watches rank %d of communicator %s", table.Name(), comm.Rank, comm.ID)
	return s
}

func (s *Session) commName() uintptr {
	if s.comm.Name == "" {
		return 0
	}
	return plugin.Address(&s.shared.name)
}

// Close ends the session, and with it the events that have not been stopped.
func (s *Session) Close() {
	s.table.Function(finalizeAt).Call(s.shared.context)
	plugin.Free(s.shared)
}

// texts holds the names that events carry. Plugins keep such pointers, so they are never freed.
var texts sync.Map

func text(name string) uint64 {
	known, isKnown := texts.Load(name)
	if !isKnown {
		made := plugin.New[[32]byte]()
		copy(made[:len(made)-1], name)
		known, _ = texts.LoadOrStore(name, uint64(plugin.Address(made)))
	}
	return known.(uint64)
}
