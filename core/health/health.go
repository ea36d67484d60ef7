// Package health decides when a communicator has failed, and why. It reads what the executor is
// stuck on, and what the mesh knows of the peers. It makes no driver call, so it cannot get stuck itself.
package health

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/standing"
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
	described *standing.Failure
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
	// Name is the application's for the communicator, and Issued holds its latest calls.
	Name   string
	Issued *status.Ledger
	config.Insight
}

// Monitor watches one rank of one communicator. The first failure sticks.
type Monitor struct {
	Options
	id string
	// failing is held while the failure is announced, which comes before anyone can act on it.
	failing sync.Mutex
	failure atomic.Pointer[failure]
	isRead  atomic.Bool
	gossip  gossip
	// wait is nil unless the rank is stuck.
	wait       atomic.Pointer[standing.Wait]
	contacts   contacts
	hideHoldup func()

	stopOnce sync.Once
	// ctx ends at Stop, and stopped is closed when the watching has.
	ctx     context.Context
	cancel  context.CancelFunc
	stopped chan struct{}

	// The watching goroutine's own. gone holds the seats whose peers are known to have left.
	gone                 map[int]*absence
	warnedAt, reportedAt time.Time
	// arrivals is this rank's count at the turnstile, which has not changed since arrivedAt.
	arrivals  uint64
	arrivedAt time.Time
}

// Start starts watching.
func Start(options Options) *Monitor {
	m := &Monitor{Options: options, gone: map[int]*absence{}, stopped: make(chan struct{})}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	id := m.Mesh.ID()
	m.id, m.contacts.byRank = id.Name(), map[int]contact{}
	m.takeQuestions()
	m.hideHoldup = bootstrap.ShowHoldup(m.holdup)
	if monitors.Store(m, nil); !m.DisableStatus && m.Mesh.Ranks() > 1 {
		if err := serveStatus(); err != nil {
			m.Mesh.Patience().Log.Info(diag.Init, "tutti status will not see this process: %v", err)
		}
	}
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
		monitors.Delete(m)
		m.hideHoldup()
		m.record(fault.Flatten(cause), func(*standing.Failure) {})
		m.Record.Order(status.Release)
		m.openGate()
		m.cancel()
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
	m.fail(fault.Blaming(err, m.Mesh.Rank()), bootstrap.Departure{Cause: Passed(m.Mesh, "failed", err)})
}

// Blame returns the error that other ranks get when this one has done something that ends their calls.
func Blame(mesh *bootstrap.Mesh, deed string) *fault.Error {
	return fault.Blaming(fault.Remote.Errorf("%s %s", mesh.Describe(mesh.Rank()), deed), mesh.Rank())
}

// latestFailure is the process's, of any communicator.
var latestFailure atomic.Pointer[standing.Failure]

// BlameEnding is Blame for ending a communicator. Programs end all when one has failed, so it gives that first cause too.
func BlameEnding(mesh *bootstrap.Mesh, deed string) *fault.Error {
	const recently = 2 * time.Minute
	if f := latestFailure.Load(); f != nil && time.Since(f.Time) < recently {
		deed += ", after another has failed in its process: " + f.Message
	}
	return Blame(mesh, deed)
}

// Remember notes a failure for BlameEnding.
func Remember(f *standing.Failure) { latestFailure.Store(f) }

// Passed returns what other ranks are told of this one's error. One that already names a rank as
// the cause is passed on as it stands.
func Passed(mesh *bootstrap.Mesh, deed string, err error) *fault.Error {
	if fault.CodeOf(err) == fault.Remote {
		return fault.Flatten(err)
	}
	return Blame(mesh, deed+": "+err.Error())
}

// record keeps the first failure, after it has given that to announce.
func (m *Monitor) record(err *fault.Error, announce func(*standing.Failure)) (isFirst bool) {
	m.failing.Lock()
	defer m.failing.Unlock()
	if m.HasFailed() {
		return false
	}
	described := standing.NewFailure(err, m.Mesh)
	announce(described)
	m.failure.Store(&failure{err, described})
	return true
}

func (m *Monitor) fail(err *fault.Error, departure bootstrap.Departure) {
	announce := func(f *standing.Failure) {
		s := m.standing(true)
		s.Failure = f
		Remember(f)
		s.Announce(m.Mesh.Patience().Log, m.FailureDirectory)
	}
	if !m.record(err, announce) {
		return
	}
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
		case <-m.ctx.Done():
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
		} else if time.Since(f.described.Time) > unreadLimit {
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
	for _, find := range [...]func() *bootstrap.Departure{m.failureOfAll, m.findDisagreement, m.checkWaits, m.checkLinks} {
		if departure := find(); departure != nil {
			return departure
		}
	}
	return nil
}

func (m *Monitor) failureOfAll() *bootstrap.Departure {
	for _, rank := range m.Mesh.Departed() {
		if departure := m.Mesh.DepartureOf(rank); departure.FailsAll {
			return departure
		}
	}
	return nil
}
