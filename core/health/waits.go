package health

import (
	"slices"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/fault"
	"tutti/core/status"
)

// Links is the links to other nodes. Its methods wait for no driver and no network.
type Links interface {
	// Link returns the one in a seat, or for status.ProxySeat one that has a message to send.
	Link(seat int) (Link, bool)
	// Broken returns the first that has failed for a reason other than its peer's closing it.
	Broken() (Link, bool)
}

// Link is the state of one link.
type Link struct {
	// Peer is negative for the link to a switch.
	Peer int
	// Ending is why nothing more will arrive, or nil.
	Ending  error
	EndedAt time.Time
	// Receives holds this rank's notes of transfers, and Sends the peer's.
	Receives, Sends *status.Notes
}

// newsTime is how far apart a peer's departure and its last data may come, as they take different ways.
const newsTime = time.Second

// absence is what is known of a seat's peer that has left.
type absence struct {
	since time.Time
	// count is its place in status.Record's Departures, or 0 while data may still come.
	count uint64
}

func (m *Monitor) checkWaits() *bootstrap.Departure {
	var late []int
	var longest time.Duration
	for wait := range m.Record.TakeWaits {
		link, isKnown := m.linkAt(wait.Seat)
		if !isKnown {
			continue
		}
		if link.Receives != nil {
			if d, differs := status.FirstDisagreement(link.Receives, link.Sends); differs {
				return &bootstrap.Departure{Cause: describe(d, m.Mesh.Rank(), link.Peer), FailsAll: true}
			}
		}
		if departure := m.departureAt(link); departure != nil && m.isInVain(wait, link) {
			return departure
		}
		if longest = max(longest, wait.For); link.Peer >= 0 && !slices.Contains(late, link.Peer) {
			late = append(late, link.Peer)
		}
	}
	slices.Sort(late)
	patience := m.Mesh.Patience()
	if patience.Timeout > 0 && longest >= patience.Timeout {
		return &bootstrap.Departure{Cause: fault.Flatten(patience.Exceeded("a call", late))}
	}
	if longest >= bootstrap.WarnAfter && time.Since(m.warnedAt) > longest {
		m.warnedAt = time.Now()
		patience.Warn("a call", late)
	}
	return nil
}

func (m *Monitor) linkAt(seat int) (Link, bool) {
	if seat < len(m.Node) {
		return Link{Peer: m.Node[seat]}, true
	}
	return m.Links.Link(seat)
}

// departureAt returns why the other end of a link has left, or nil. A switch needs every rank.
func (m *Monitor) departureAt(link Link) *bootstrap.Departure {
	if departed := m.Mesh.Departed(); link.Peer < 0 && len(departed) > 0 {
		link.Peer = departed[0]
	}
	if link.Peer >= 0 && m.Mesh.DepartureOf(link.Peer) != nil {
		return m.Mesh.DepartureOf(link.Peer)
	}
	if link.Ending != nil && time.Since(link.EndedAt) > newsTime {
		return &bootstrap.Departure{Cause: fault.Flatten(link.Ending)}
	}
	return nil
}

// isInVain reports whether a wait went on after all had arrived that its peer, which has left, ever sent.
func (m *Monitor) isInVain(wait status.Wait, link Link) bool {
	if wait.Seat == status.ProxySeat {
		return wait.For > newsTime
	}
	a := m.gone[wait.Seat]
	if a == nil {
		a = &absence{since: time.Now()}
		m.gone[wait.Seat] = a
	}
	isQuiet := wait.Seat < len(m.Node) || link.Ending != nil || min(time.Since(a.since), wait.For) > newsTime
	if a.count == 0 && isQuiet {
		a.count = m.Record.Departures.Add(1)
	}
	return a.count != 0 && wait.Departures >= a.count
}

// checkLinks fails a rank whose link has broken while its peer lives, since only this end may know.
func (m *Monitor) checkLinks() *bootstrap.Departure {
	if m.Links == nil {
		return nil
	}
	if link, isBroken := m.Links.Broken(); isBroken && (link.Peer < 0 || m.Mesh.DepartureOf(link.Peer) == nil) {
		return m.departureAt(link)
	}
	return nil
}
