package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/fault"
)

// Departure says that a rank will send nothing more.
type Departure struct {
	// Cause is the error of any call that still needs the rank.
	Cause *fault.Error
	// FailsAll makes it the error of every rank, whether or not it needs this one.
	FailsAll bool
}

const (
	// lingerLimit is how long a rank that leaves waits for its last words to get out.
	lingerLimit = time.Second
	// rumourLimit is how long a rank that finds a peer gone waits to hear why.
	rumourLimit = 200 * time.Millisecond
	// maxCauseBytes keeps a cause within switchboard.MaxValueBytes, however JSON escapes it.
	maxCauseBytes = 2048
)

func exited(who string) *fault.Error {
	return &fault.Error{Code: fault.Remote, Message: who + " has exited or was killed"}
}

func clipped(cause *fault.Error) *fault.Error {
	cause = fault.Blaming(cause)
	cause.Message = cause.Message[:min(len(cause.Message), maxCauseBytes)]
	return cause
}

// received makes sure that a cause from the wire is a failure.
func received(cause *fault.Error) *fault.Error {
	if cause = clipped(cause); cause.Code <= fault.Success || cause.Code >= fault.InProgress {
		cause.Code = fault.Remote
	}
	return cause
}

// DepartureOf returns why a rank has left, or nil. It knows that only of ranks with which this one
// has exchanged something, or that it watches.
func (m *Mesh) DepartureOf(rank int) *Departure {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if p := m.peers[m.real(rank)]; p != nil {
		return p.departure
	}
	return nil
}

// Departed lists the ranks for which DepartureOf is not nil, in the order in which that came about.
func (m *Mesh) Departed() (ranks []int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, real := range m.departed {
		if rank := m.numberOf(real); rank >= 0 {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// Watch makes DepartureOf show a rank's leaving, also if it has left already. It never blocks.
func (m *Mesh) Watch(rank int) { m.watch(m.real(rank)) }

func (n *node) watch(rank int) { n.locked(func() { n.connect(n.peer(rank)) }) }

// Leave tells the peers that this rank will send nothing more, after what it has sent. It waits for
// that to get out, for a second at most. Only the first call counts.
func (m *Mesh) Leave(departure Departure) {
	m.locked(func() {
		if m.farewell == nil {
			m.farewell = (&rumour{m.rank, Departure{clipped(departure.Cause), departure.FailsAll}}).frame().Body
			for _, p := range m.peers {
				m.bidFarewell(p)
			}
		}
	})
	ctx, cancel := context.WithTimeout(m.ctx, lingerLimit)
	defer cancel()
	m.linger(ctx)
}

// bidFarewell queues this rank's farewell, if it has left. A peer that is not connected gets it when it is.
func (n *node) bidFarewell(p *peer) {
	if n.farewell != nil && p.conn != nil && !p.hasFarewell {
		n.post(p, switchboard.Frame{Kind: kindFarewell, Body: n.farewell})
		p.hasFarewell = true
	}
}

// linger waits until closing the connections would lose nothing.
func (n *node) linger(ctx context.Context) {
	var peers []*peer
	n.locked(func() { peers = slices.Collect(maps.Values(n.peers)) })
	for len(peers) > 0 {
		var changed <-chan struct{}
		n.locked(func() {
			if !peers[0].isSettled() {
				changed = peers[0].nextChange()
			}
		})
		if changed == nil {
			peers = peers[1:]
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (p *peer) isSettled() bool {
	switch {
	case p.isDeaf:
		return true
	case p.conn == nil:
		return !p.isDialing && !p.isWriting
	}
	// TCP drops what it has yet to send if the socket is closed with something unread.
	return p.isFlushed() && (p.conn.IsLocal() || !p.hasFarewell || p.hasHeard || p.departure != nil)
}

// rumour is a rank's departure, as it tells it or as others pass it on. Each rank passes on the first
// that it hears of. That fails nothing, but names the first cause to those who find a peer gone.
type rumour struct {
	Rank int
	Departure
}

func (r *rumour) frame() switchboard.Frame {
	body, _ := json.Marshal(r)
	return switchboard.Frame{Kind: kindRumour, Body: body}
}

func (n *node) hearOfLeaving(from *peer, f switchboard.Frame) error {
	var r rumour
	if len(f.Body) > switchboard.MaxValueBytes || json.Unmarshal(f.Body, &r) != nil || r.Cause == nil {
		return switchboard.ErrMalformed
	}
	if r.Cause = received(r.Cause); f.Kind == kindRumour {
		n.spread(&r)
		return nil
	}
	if from.departure == nil && !from.conn.IsLocal() && !from.isDeaf {
		from.outbox.push(switchboard.Frame{Kind: kindFarewellHeard})
		n.startWriting(from)
	}
	n.depart(from, &r.Departure)
	return nil
}

func (n *node) depart(p *peer, departure *Departure) {
	if p.departure == nil && !n.isClosed {
		departure = &Departure{fault.Blaming(departure.Cause, p.rank), departure.FailsAll}
		p.departure, n.departed = departure, append(n.departed, p.rank)
		p.signal()
		n.spread(&rumour{p.rank, Departure{clipped(departure.Cause), departure.FailsAll}})
	}
}

func (n *node) spread(r *rumour) {
	if n.firstLeaver != nil {
		return
	}
	n.firstLeaver = r
	n.news.Store(&news{r.Cause, time.Now()})
	close(n.hasFirstLeaver)
	f := r.frame()
	for _, p := range n.peers {
		if p.conn != nil {
			n.post(p, f)
		}
	}
}

type news struct {
	cause *fault.Error
	at    time.Time
}

// hasGone reports whether a failure to connect means that the rank has left.
func hasGone(err error) bool {
	return errors.Is(err, switchboard.ErrGone) || errors.Is(err, switchboard.ErrNoService)
}

// absence returns the departure of a rank that could not be connected to. It is called without the mutex.
func (n *node) absence(rank int, err error) *Departure {
	who := n.describe(rank)
	if !hasGone(err) {
		return &Departure{Cause: fault.Flatten(fmt.Errorf("%s could not connect: %w", n.describe(n.rank), explain(err, who)))}
	}
	select {
	case <-n.hasFirstLeaver:
		// It is set once, before the channel is closed.
		if first := n.firstLeaver; first.Rank == rank || first.FailsAll {
			return &first.Departure
		}
		first := n.firstLeaver.Cause
		return &Departure{Cause: fault.Blaming(fault.Remote.Errorf("%s has left; the first to leave: %v", who, first), first.Blamed...)}
	case <-time.After(rumourLimit):
	case <-n.ctx.Done():
	}
	const recently = 10 * time.Second
	if news := n.parentsNews.Load(); news != nil && time.Since(news.at) < recently {
		return &Departure{Cause: fault.Flatten(fault.Remote.Errorf("%s has left; the first to leave the parent communicator: %v", who, news.cause))}
	}
	if errors.Is(err, switchboard.ErrNoService) {
		return &Departure{Cause: &fault.Error{Code: fault.Remote, Message: who + " has ended its communicator"}}
	}
	return &Departure{Cause: exited(who)}
}
