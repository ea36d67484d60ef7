package host

import (
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/status"
)

// pacer slows a loop down while its polls fail.
type pacer struct {
	polls int
	since time.Time
}

// pause follows a failed poll. It spins, then yields, as the peer may need this CPU, and sleeps once
// the wait is long. It reports whether the wait is long enough to count as a stall.
func (e *executor) pause(p *pacer) bool {
	const spins, busyTime, longestSleep = 200, time.Millisecond, 25 * time.Millisecond
	if e.proxy != nil && e.proxy.Poll() {
		return false
	}
	if p.polls++; p.polls < spins && e.proxy == nil {
		return false
	}
	if p.since.IsZero() {
		p.since = time.Now()
	}
	waited := time.Since(p.since)
	switch sleep := min(waited/16, longestSleep); {
	case waited < busyTime:
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	case e.proxy != nil:
		e.proxy.Sleep(sleep)
	default:
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(sleep)}, nil)
	}
	return waited >= busyTime
}

// stall is how long a wait has lasted.
type stall struct {
	since, reported time.Time
	departures      uint64
	isTransfer      bool
}

// persist follows each failed poll of a stalled wait, as its twin in the kernels does. False ends the wait.
func (e *executor) persist(s *stall, l *link) bool {
	now := time.Now()
	if s.since.IsZero() {
		s.since, s.reported = now, now
	}
	if now.Sub(s.reported) >= status.ReportInterval {
		s.reported = now
		e.record.Report(status.Wait{Seat: l.seat, For: now.Sub(s.since), Departures: s.departures, IsTransfer: s.isTransfer})
		for _, n := range e.neighbours {
			e.record.Latest[n.seat].Set(n.inbox.Calls.Newest())
		}
		if !l.isRemote {
			e.showMismatch(l)(status.FirstDisagreement(l.receiveNotes, &l.inbox.Sends))
			e.showMismatch(l)(status.FirstDisagreement(&e.record.Calls, &l.inbox.Calls))
		}
		s.departures = e.record.Departures.Load()
	}
	return e.record.Command() == status.Proceed
}

func (e *executor) showMismatch(l *link) func(status.Disagreement, bool) {
	return func(d status.Disagreement, differs bool) {
		if differs {
			e.record.Mismatches[l.seat].Mine.Store(d.Number, d.Mine)
			e.record.Mismatches[l.seat].Theirs.Store(d.Number, d.Theirs)
		}
	}
}

func (e *executor) await(m message) bool {
	var s stall
	for pace := (pacer{}); !m.isReady(); {
		if e.pause(&pace) && !e.persist(&s, m.link) {
			return false
		}
	}
	return true
}

// awaitProxy waits until the network has taken all messages, so that they arrive even if the process
// ends with the call.
func (e *executor) awaitProxy() bool {
	var s stall
	e.proxy.Flush()
	for pace := (pacer{}); e.record.Sent[0].Load() != e.remoteSends; {
		if e.pause(&pace) && !e.persist(&s, &proxySeat) {
			return false
		}
	}
	return true
}

var proxySeat = link{seat: status.ProxySeat, isRemote: true}
