// Package status is the record through which a rank's executor and its health monitor talk.
// The executor reports what it is stuck on; the monitor alone decides what that means.
package status

import (
	"sync/atomic"
	"time"

	"tutti/core/coll"
)

// Command tells a stalled wait what to do.
type Command uint64

const (
	// Proceed keeps it waiting.
	Proceed Command = iota
	// Release ends it, and its call sends nothing more.
	Release
	// Trap makes the kernel fault, so that the application's next CUDA synchronisation fails.
	Trap
)

// ReportInterval is how often a stalled wait reports and reads the command.
const ReportInterval = 10 * time.Millisecond

// Record lies in host memory that the GPU can reach.
type Record struct {
	command atomic.Uint64
	// Departures counts the peers that have left or failed. The monitor writes it.
	Departures atomic.Uint64
	// waits holds, by peer, the latest Wait: departures in the high half, 2^20 ns in the low.
	waits [coll.MaxRanks]atomic.Uint64
	// Mismatches holds, by peer, two notes of one call that differ. The executor writes them.
	Mismatches [coll.MaxRanks]struct{ Mine, Theirs Note }
}

// Wait is a report that a message or a credit has not come.
type Wait struct {
	For time.Duration
	// Departures was read before the last poll, so those peers had sent all they ever will.
	Departures uint64
}

// Command returns the monitor's last command.
func (r *Record) Command() Command { return Command(r.command.Load()) }

// Order sets the command. Release is final.
func (r *Record) Order(command Command) {
	if command == Release {
		r.command.Store(uint64(Release))
	} else {
		r.command.CompareAndSwap(uint64(Proceed), uint64(command))
	}
}

// Report records a wait for a peer.
func (r *Record) Report(peer int, wait Wait) {
	r.waits[peer].Store(wait.Departures<<32 | uint64(uint32(wait.For>>20)))
}

// TakeWait returns the wait for a peer that was reported since the last TakeWait, if any.
func (r *Record) TakeWait(peer int) (Wait, bool) {
	word := r.waits[peer].Swap(0)
	return Wait{time.Duration(uint32(word)) << 20, word >> 32}, word != 0
}
