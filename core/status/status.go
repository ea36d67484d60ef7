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
	// Departures counts the seats whose peers have left or failed. The monitor writes it.
	Departures atomic.Uint64
	// waits holds the latest Wait for each seat modulo their number: 16 bits of departures, 16 of the
	// seat, IsTransfer, and the time in units of 2^20 ns.
	waits [coll.MaxRanks]atomic.Uint64
	// Mismatches holds, by seat within the node, two notes of one call that differ. The executor writes them.
	Mismatches [coll.MaxRanks]struct{ Mine, Theirs Note }
	// Calls holds this rank's latest collectives. On one node, a GPU writes them only when it has stalled for a while.
	Calls Notes
	// Latest holds, by seat within the node, the last collective that each rank had entered at such a stall.
	Latest [coll.MaxRanks]Note
	// Sent counts, by lane, the messages that the network has taken. The proxy writes it, and a batch ends
	// only when it has caught up.
	Sent [MaxLanes]atomic.Uint64
}

const (
	// MaxLanes bounds the lanes of a communicator.
	MaxLanes = 256
	// ProxySeat is the Seat of a wait for Sent.
	ProxySeat = 1<<16 - 1
)

// Wait is a report that a message or a credit has not come.
type Wait struct {
	Seat int
	For  time.Duration
	// Departures was read before the last poll, so those peers had sent all they ever will.
	Departures uint64
	IsTransfer bool
}

const transferBit = 1 << 31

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

// Report records a wait.
func (r *Record) Report(wait Wait) {
	word := wait.Departures<<48 | uint64(wait.Seat)<<32 | uint64(wait.For>>20)%transferBit
	if wait.IsTransfer {
		word |= transferBit
	}
	r.waits[wait.Seat%len(r.waits)].Store(word)
}

// TakeWaits yields the waits that were reported since it was last called.
func (r *Record) TakeWaits(yield func(Wait) bool) {
	for i := range r.waits {
		word := r.waits[i].Swap(0)
		if word != 0 && !yield(Wait{int(uint16(word >> 32)), time.Duration(word%transferBit) << 20, word >> 48, word&transferBit != 0}) {
			return
		}
	}
}
