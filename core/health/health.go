// Package health decides when a communicator has failed, and why. It reads what the executor is
// stuck on, and what the mesh knows of the peers. It makes no driver call, so it cannot get stuck itself.
package health

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"tutti/core/bootstrap"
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

// Options describes what a Monitor watches.
type Options struct {
	Mesh   *bootstrap.Mesh
	Record *status.Record
	// Node lists the ranks in the first seats, this one included.
	Node []int
	// Links is nil if there is only one node, and Turnstile unless the rank waits in its stream.
	Links     Links
	Turnstile *status.Turnstile
	// Holds is set where calls are queued: a failed one then holds its stream until Stop.
	Holds bool
}

// Monitor watches one rank of one communicator. The first failure sticks.
type Monitor struct {
	Options
	failure atomic.Pointer[failure]
	isRead  atomic.Bool
	gossip  gossip

	stopOnce      sync.Once
	stop, stopped chan struct{}

	// The watching goroutine's own. gone holds the seats whose peers are known to have left.
	gone     map[int]*absence
	warnedAt time.Time
	// arrivals is this rank's count at the turnstile, which has not changed since arrivedAt.
	arrivals  uint64
	arrivedAt time.Time
}

// Start starts watching.
func Start(options Options) *Monitor {
	m := &Monitor{Options: options, gone: map[int]*absence{}, stop: make(chan struct{}), stopped: make(chan struct{})}
	for _, rank := range m.Node {
		if rank != m.Mesh.Rank() {
			m.Mesh.Watch(rank)
		}
	}
	if m.Links != nil {
		m.Mesh.Handle(gossipTopic, m.gossip.hear)
	}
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
		m.Record.Order(status.Release)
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
	m.fail(fault.Flatten(err), bootstrap.Departure{Cause: Passed(m.Mesh, "failed", err)})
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
	m.Mesh.Patience().Log.Alert("rank %d has failed: %v", m.Mesh.Rank(), err)
	m.Mesh.Leave(departure)
	if !m.Holds {
		m.Record.Order(status.Release)
	}
}

func (m *Monitor) watch() error {
	if m.Mesh.Ranks() == 1 {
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
			m.Record.Order(status.Trap)
		}
	}
}

// checkGate ends a long wait in the stream, which tells nothing. The kernel behind it waits on, and reports.
func (m *Monitor) checkGate() {
	if m.Turnstile == nil {
		return
	}
	if arrivals := m.Turnstile.Arrivals[m.Mesh.Rank()].Load(); arrivals != m.arrivals {
		m.arrivals, m.arrivedAt = arrivals, time.Now()
	} else if time.Since(m.arrivedAt) > gateLimit {
		m.openGate()
	}
}

func (m *Monitor) openGate() {
	if m.Turnstile != nil {
		m.Turnstile.Gates[m.Mesh.Rank()].Store(1)
	}
}

func (m *Monitor) check() *bootstrap.Departure {
	if cause := m.findDisagreement(); cause != nil {
		return &bootstrap.Departure{Cause: cause, FailsAll: true}
	}
	for _, rank := range m.Mesh.Departed() {
		if departure := m.Mesh.DepartureOf(rank); departure.FailsAll {
			return departure
		}
	}
	return cmp.Or(m.checkWaits(), m.checkLinks())
}
