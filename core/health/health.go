// Package health decides when a communicator has failed, and why. It reads what the executor is
// stuck on, and what the mesh knows of the peers. It makes no driver call, so it cannot get stuck itself.
package health

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/core/status"
)

const (
	checkInterval = 50 * time.Millisecond
	// gateLimit is how long a stream waits at the turnstile before the kernel behind it takes over.
	gateLimit = 250 * time.Millisecond
	// unreadLimit is how long a failed call holds its stream for an application that does not ask.
	unreadLimit = 10 * time.Second
)

type failure struct {
	*fault.Error
	at time.Time
}

// Monitor watches one rank of one communicator. The first failure sticks.
type Monitor struct {
	mesh   *bootstrap.Mesh
	record *status.Record
	// turnstile is nil unless the rank waits in its stream.
	turnstile *status.Turnstile
	// holds is set where calls are queued: a failed one then holds its stream until Stop.
	holds   bool
	failure atomic.Pointer[failure]
	isRead  atomic.Bool

	stopOnce      sync.Once
	stop, stopped chan struct{}

	// The watching goroutine's own. departedAt is each peer's place in the count of departures.
	departedAt [coll.MaxRanks]uint64
	warnedAt   time.Time
	// arrivals is this rank's count at the turnstile, which has not changed since arrivedAt.
	arrivals  uint64
	arrivedAt time.Time
}

// Start starts watching.
func Start(mesh *bootstrap.Mesh, record *status.Record, turnstile *status.Turnstile, holds bool) *Monitor {
	m := &Monitor{mesh: mesh, record: record, turnstile: turnstile, holds: holds, stop: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		defer close(m.stopped)
		if err := fault.Guard(m.watch); err != nil {
			m.Fail(err)
		}
	}()
	return m
}

// Stop ends the watching, and every wait of the executor. Calls that it cuts short fail with the cause.
func (m *Monitor) Stop(cause error) {
	m.stopOnce.Do(func() {
		m.failure.CompareAndSwap(nil, &failure{fault.Flatten(cause), time.Now()})
		m.record.Order(status.Release)
		m.openGate()
		close(m.stop)
		<-m.stopped
	})
}

// HasFailed is Err without the promise that the application hears of it.
func (m *Monitor) HasFailed() bool { return m.failure.Load() != nil }

// Err returns the failure, or nil. The caller must pass it on to the application.
func (m *Monitor) Err() error {
	f := m.failure.Load()
	if f == nil {
		return nil
	}
	m.isRead.Store(true)
	return f.Error
}

// Fail fails the communicator for a reason of this rank's own.
func (m *Monitor) Fail(err error) {
	m.fail(fault.Flatten(err), bootstrap.Departure{Cause: Passed(m.mesh, "failed", err)})
}

// Blame returns the error that other ranks get when this one has done something that ends their calls.
func Blame(mesh *bootstrap.Mesh, deed string) *fault.Error {
	return &fault.Error{Code: fault.Remote, Message: mesh.Describe(mesh.Rank()) + " " + deed}
}

// Passed returns what other ranks are told of this one's error. One that already names a rank as
// the cause is passed on as it stands.
func Passed(mesh *bootstrap.Mesh, deed string, err error) *fault.Error {
	if fault.CodeOf(err) == fault.Remote {
		return fault.Flatten(err)
	}
	return Blame(mesh, deed+": "+err.Error())
}

func (m *Monitor) fail(err *fault.Error, departure bootstrap.Departure) {
	if !m.failure.CompareAndSwap(nil, &failure{err, time.Now()}) {
		return
	}
	m.mesh.Patience().Log.Alert("rank %d has failed: %v", m.mesh.Rank(), err)
	m.mesh.Leave(departure)
	if !m.holds {
		m.record.Order(status.Release)
	}
}

func (m *Monitor) watch() error {
	if m.mesh.Ranks() == 1 {
		return nil
	}
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-m.stop:
			return nil
		case <-ticker.C:
		}
		m.checkGate()
		if f := m.failure.Load(); f == nil {
			// Peers get the first cause, not the rank that it happened to reach them through.
			if departure := m.check(); departure != nil {
				m.fail(departure.Cause, *departure)
			}
		} else if m.isRead.Load() {
			return nil
		} else if time.Since(f.at) > unreadLimit {
			m.record.Order(status.Trap)
		}
	}
}

// checkGate ends a long wait in the stream, which tells nothing. The kernel behind it waits on, and reports.
func (m *Monitor) checkGate() {
	if m.turnstile == nil {
		return
	}
	if arrivals := m.turnstile.Arrivals[m.mesh.Rank()].Load(); arrivals != m.arrivals {
		m.arrivals, m.arrivedAt = arrivals, time.Now()
	} else if time.Since(m.arrivedAt) > gateLimit {
		m.openGate()
	}
}

func (m *Monitor) openGate() {
	if m.turnstile != nil {
		m.turnstile.Gates[m.mesh.Rank()].Store(1)
	}
}

func (m *Monitor) check() *bootstrap.Departure {
	for peer := range m.mesh.Ranks() {
		notes := &m.record.Mismatches[peer]
		if d, differs := status.Compare(&notes.Mine, &notes.Theirs); differs {
			return &bootstrap.Departure{Cause: describe(d, m.mesh.Rank(), peer), FailsAll: true}
		}
		if departure := m.mesh.DepartureOf(peer); departure != nil && departure.FailsAll {
			return departure
		} else if departure != nil && m.departedAt[peer] == 0 {
			m.departedAt[peer] = m.record.Departures.Add(1)
		}
	}
	return m.checkWaits()
}

func (m *Monitor) checkWaits() *bootstrap.Departure {
	var late []int
	var longest time.Duration
	for peer := range m.mesh.Ranks() {
		wait, isWaiting := m.record.TakeWait(peer)
		if isWaiting && m.departedAt[peer] != 0 && wait.Departures >= m.departedAt[peer] {
			return m.mesh.DepartureOf(peer)
		}
		if isWaiting {
			late, longest = append(late, peer), max(longest, wait.For)
		}
	}
	patience := m.mesh.Patience()
	if patience.Timeout > 0 && longest >= patience.Timeout {
		return &bootstrap.Departure{Cause: fault.Flatten(patience.Exceeded("a call", late))}
	}
	if longest >= bootstrap.WarnAfter && time.Since(m.warnedAt) > longest {
		m.warnedAt = time.Now()
		patience.Warn("a call", late)
	}
	return nil
}

func describe(d status.Disagreement, me, peer int) *fault.Error {
	message := fmt.Sprintf("ranks disagree on the %s of collective call %d: rank %d called %s, but rank %d called %s",
		differingField(d.Mine, d.Theirs), d.Number, me, spell(d.Mine), peer, spell(d.Theirs))
	if d.Mine.Kind == coll.Send {
		message = fmt.Sprintf("ranks disagree on the size of transfer %d between them: rank %d sends %d bytes, but rank %d receives %d",
			d.Number, peer, d.Theirs.Count, me, d.Mine.Count)
	}
	return &fault.Error{Code: fault.InvalidUsage, Message: message}
}

func differingField(a, b status.Signature) string {
	switch {
	case a.Kind != b.Kind:
		return "kind"
	case a.Type != b.Type:
		return "datatype"
	case a.Count != b.Count:
		return "count"
	case a.Op != b.Op:
		return "op"
	}
	return "root"
}

func spell(s status.Signature) string {
	text := fmt.Sprintf("nccl%v(%d bytes", s.Kind, s.Count)
	if s.Kind.Reduces() {
		text = fmt.Sprintf("nccl%v(count %d, %v, %v", s.Kind, s.Count, s.Type, s.Op)
	}
	if s.Kind.Rooted() {
		text += fmt.Sprint(", root ", s.Root)
	}
	return text + ")"
}
