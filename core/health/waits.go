package health

import (
	"time"

	"tutti/core/bootstrap"
	"tutti/core/fault"
	"tutti/core/status"
)

// Links is the links to other nodes. Its methods wait for no driver and no network.
type Links interface {
	// Link returns the one in a seat, or for status.ProxySeat one that has a message to send.
	Link(seat int) (Link, bool)
	// LastCall returns the note of the last collective that has come from a rank, or zeros.
	LastCall(rank int) status.Words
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
	// Mine and Theirs are the two ends' notes of the link's traffic, if that is known.
	Mine, Theirs *status.Notes
}

// ends lists the ranks of which either may be at fault for a broken link.
func (l Link) ends(me int) []int {
	if l.Peer < 0 {
		return []int{me}
	}
	return []int{me, l.Peer}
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
	var s stall
	for wait := range m.Record.TakeWaits {
		link, isKnown := m.linkAt(wait.Seat)
		if !isKnown {
			continue
		}
		if link.Mine != nil {
			if d, differs := status.FirstDisagreement(link.Mine, link.Theirs); differs {
				return m.settle(d, link.Peer)
			}
		}
		if departure := m.departureAt(link); departure != nil && m.isInVain(wait, link) {
			return departure
		}
		s.add(wait, link.Peer)
	}
	return m.checkStall(s)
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
		return &bootstrap.Departure{Cause: fault.Blaming(link.Ending, link.ends(m.Mesh.Rank())...)}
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
