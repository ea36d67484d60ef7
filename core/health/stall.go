package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/fault"
	"tutti/core/standing"
	"tutti/core/status"
)

const (
	// inquireAfter is how long a rank waits before it asks its peers why.
	inquireAfter = 300 * time.Millisecond
	// reportGap is the longest that a stalled executor goes without a report, even on a busy machine.
	reportGap = time.Second
	// traceTime is how long a warning or a timeout is held back while no chain of waits has been traced to its end.
	traceTime = 2 * time.Second
	// maxHops ends a chain that has turned into a cycle.
	maxHops = 1000
	maxLate = 8
)

// stall is what the executor's reports add up to.
type stall struct {
	longest    time.Duration
	peers      []int
	isTransfer bool
}

func (s *stall) add(wait status.Wait, peer int) {
	s.longest, s.isTransfer = max(s.longest, wait.For), wait.IsTransfer
	if peer >= 0 && !slices.Contains(s.peers, peer) {
		s.peers = append(s.peers, peer)
	}
}

// checkStall publishes what the rank waits for, warns of a long wait, and fails one that has passed the timeout.
func (m *Monitor) checkStall(s stall) *bootstrap.Departure {
	if s.longest < inquireAfter {
		// A wait stays on show until the next is old enough. In between, a peer would take this rank for idle.
		if time.Since(m.reportedAt) > reportGap {
			m.wait.Store(nil)
		}
		return nil
	}
	m.reportedAt = time.Now()
	patience, wait := m.Mesh.Patience(), m.trace(s)
	m.wait.Store(wait)
	isTraced := slices.ContainsFunc(wait.Late, func(l standing.Late) bool { return l.Hops > 0 })
	hasPassed := func(limit time.Duration) bool { return s.longest >= limit && isTraced || s.longest >= limit+traceTime }
	if patience.Timeout > 0 && hasPassed(patience.Timeout) {
		wait = m.followOutsideCalls(wait, traceTime)
		cause := fault.Remote.Errorf("rank %d waited %v (TUTTI_TIMEOUT) %s", patience.Rank, patience.Timeout, m.explain(wait))
		if m.Mesh.Impediment() != "" {
			cause = fault.Blaming(cause, m.Mesh.Rank())
		}
		return &bootstrap.Departure{Cause: fault.Blaming(cause, ranksOf(wait.Late)...), FailsAll: true}
	}
	if hasPassed(bootstrap.WarnAfter) && time.Since(m.warnedAt) > s.longest {
		m.warnedAt = time.Now()
		patience.Log.Alert("rank %d has waited %v, and goes on waiting, %s", patience.Rank, bootstrap.WarnAfter, m.explain(wait))
	}
	return nil
}

// followOutsideCalls asks the first late rank, if that is in no call, whether it waits in an init or for a link.
func (m *Monitor) followOutsideCalls(wait *standing.Wait, limit time.Duration) *standing.Wait {
	if len(wait.Late) == 0 || wait.Late[0].Remark != "" {
		return wait
	}
	followed := *wait
	if holder := m.Mesh.HolderOf(m.ctx, wait.Late[0].Rank, limit); holder != "" && holder != m.Mesh.Describe(wait.Late[0].Rank) {
		followed.Late = slices.Clone(wait.Late)
		followed.Late[0].Remark = "its process is held up by " + holder
	}
	return &followed
}

func ranksOf(late []standing.Late) (ranks []int) {
	for _, l := range late {
		ranks = append(ranks, l.Rank)
	}
	return ranks
}

func (m *Monitor) explain(wait *standing.Wait) string {
	me := m.identity(m.Mesh.Rank())
	text := fmt.Sprintf("in %s, of %s, for %s", wait.In, me.Label(), wait.Culprits())
	if own := m.Mesh.Impediment(); own != "" {
		text += "; the fault may lie with " + own
	}
	return text
}

// holdup is a bootstrap.Holdup.
func (m *Monitor) holdup(limit time.Duration) string {
	if wait := m.wait.Load(); wait != nil {
		return m.followOutsideCalls(wait, limit).Culprits()
	}
	return ""
}

// trace follows the waits from this rank on, as far as its peers have followed theirs.
func (m *Monitor) trace(s stall) *standing.Wait {
	wait, own := &standing.Wait{Seconds: s.longest.Seconds(), In: "a send or receive"}, m.Record.Calls.Newest()
	if !s.isTransfer {
		wait.In = callOf(own).String()
		for seat, rank := range m.Node {
			if rank != m.Mesh.Rank() && own.IsAfter(m.Record.Latest[seat].Words()) {
				s.add(status.Wait{}, rank)
			}
		}
	}
	wait.For = slices.Sorted(slices.Values(s.peers))
	period := min(max(s.longest/16, checkInterval), 2*time.Second)
	for _, rank := range wait.For {
		c := m.contacts.of(rank)
		if time.Since(c.answeredAt) >= period {
			m.ask(rank, question{})
		}
		if time.Since(c.answeredAt) > min(s.longest, period+2*silenceLimit) {
			c.answer = answer{}
		}
		wait.Late = append(wait.Late, m.behind(rank, c)...)
	}
	shareLastCalls(wait.Late)
	if slices.ContainsFunc(wait.Late, func(l standing.Late) bool { return l.Hops > 0 }) {
		wait.Late = slices.DeleteFunc(wait.Late, func(l standing.Late) bool { return l.Hops == 0 })
	}
	// A rank that is in this call may seem idle between two reports. One that has yet to enter it is the cause.
	hasEntered := func(l standing.Late) bool { return int32(l.Entered.Number-own.Number()) >= 0 }
	if !s.isTransfer && slices.ContainsFunc(wait.Late, func(l standing.Late) bool { return !hasEntered(l) }) {
		wait.Late = slices.DeleteFunc(wait.Late, func(l standing.Late) bool { return hasEntered(l) && l.Remark == "" })
	}
	slices.SortFunc(wait.Late, func(a, b standing.Late) int { return cmp.Or(a.Rank-b.Rank, a.Hops-b.Hops) })
	wait.Late = slices.CompactFunc(wait.Late, func(a, b standing.Late) bool { return a.Rank == b.Rank })
	wait.Late = wait.Late[:min(len(wait.Late), maxLate)]
	return wait
}

// shareLastCalls gives each mention of a rank the last call that any has for it. Only some ranks get a stopped one's notes.
func shareLastCalls(late []standing.Late) {
	last := map[int]standing.Call{}
	for _, l := range late {
		last[l.Rank] = later(last[l.Rank], l.Entered)
	}
	for i, l := range late {
		late[i].Entered = last[l.Rank]
	}
}

// later takes a call without a text to be unknown.
func later(a, b standing.Call) standing.Call {
	if a.Text == "" || b.Text != "" && int32(b.Number-a.Number) > 0 {
		return b
	}
	return a
}

// behind returns the ranks at the ends of the chains of waits that start with a peer, or else that peer.
func (m *Monitor) behind(rank int, c contact) (ends []standing.Late) {
	late := standing.Late{Whereabouts: m.Mesh.Locate(rank), Entered: callOf(m.lastSeen(rank))}
	late.Entered = later(late.Entered, c.answer.Entered)
	switch theirs := c.answer.Wait; {
	case c.isSilent():
		late.Hops, late.Remark = 1, "it does not answer, so it may be stopped or cut off"
	case c.answer.Ranks == 0:
	case c.answer.Failure != nil:
		late.Remark = "it has failed"
	case theirs == nil:
		late.Hops, late.Remark = 1, strings.Join(c.answer.Elsewhere, "; ")
	default:
		late.Remark = fmt.Sprintf("it waits itself, in %s, for %s", theirs.In, listRanks(theirs.For))
		for _, end := range theirs.Late {
			if end.Hops > 0 && end.Hops < maxHops && end.Rank != m.Mesh.Rank() {
				end.Hops++
				ends = append(ends, end)
			}
		}
	}
	if ends == nil {
		return []standing.Late{late}
	}
	return ends
}

// lastSeen returns the note of the last collective that a rank has been seen to enter, which it need not be awake for.
func (m *Monitor) lastSeen(rank int) status.Words {
	if seat := slices.Index(m.Node, rank); seat >= 0 {
		return m.Record.Latest[seat].Words()
	}
	return m.Links.LastCall(rank)
}
