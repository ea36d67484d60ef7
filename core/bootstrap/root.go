package bootstrap

import (
	"encoding/json"
	"slices"
	"sync"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/fault"
)

// rootService is the root's number on a board.
const rootService = 0

// arrival is a rank's request to a root.
type arrival struct {
	Rank, Ranks int
	// Root is the index of the root's id among the rank's Roots ids.
	Root, Roots int
	Card        []byte
	Process     string
	// TLS and KeyCheck show whether ranks agree on encryption.
	TLS      bool
	KeyCheck []byte
}

// word is what a root says to a rank, from its reply on. Next or Failure is the last.
type word struct {
	// Host is the error of all ranks if the root vanishes. It is set once a rank is in the root's process.
	Host *fault.Error `json:",omitempty"`
	// Missing answers a question.
	Missing []int        `json:",omitempty"`
	Next    []byte       `json:",omitempty"`
	Failure *fault.Error `json:",omitempty"`
}

// remark is what a waiting rank says to a root: why it gives up, or else that it asks who is missing.
type remark struct{ Failure *fault.Error }

// firstOfBlock returns the first rank that a root serves. Blocks differ by one rank at most.
func firstOfBlock(root, ranks, roots int) int { return root*(ranks/roots) + min(root, ranks%roots) }

// seats returns how many ranks come to the root: its block, and the first of the next block.
func (a *arrival) seats() int {
	return min(firstOfBlock(a.Root+1, a.Ranks, a.Roots)-firstOfBlock(a.Root, a.Ranks, a.Roots)+1, a.Ranks)
}

// seat returns the rank's place among those.
func (a *arrival) seat() int {
	return (a.Rank - firstOfBlock(a.Root, a.Ranks, a.Roots) + a.Ranks) % a.Ranks
}

func parseArrival(request []byte) (a arrival, c card, err error) {
	if json.Unmarshal(request, &a) != nil || a.Ranks > MaxRanks || a.Rank < 0 || a.Rank >= a.Ranks ||
		a.Root < 0 || a.Root >= a.Roots || a.Roots > a.Ranks || a.seat() >= a.seats() {
		return a, c, switchboard.ErrMalformed
	}
	c, err = parseCard(a.Card)
	return a, c, err
}

// disagreement returns why two ranks cannot be in one communicator, or nil.
func (a *arrival) disagreement(b *arrival) error {
	switch {
	case a.Ranks != b.Ranks:
		return fault.InvalidUsage.Errorf("rank %d passed nranks %d, but rank %d passed %d", a.Rank, a.Ranks, b.Rank, b.Ranks)
	case a.Roots != b.Roots || a.Root != b.Root:
		return fault.InvalidUsage.Errorf("rank %d and rank %d passed different lists of commIds", a.Rank, b.Rank)
	case a.TLS && !b.TLS:
		return fault.InvalidUsage.Errorf("rank %d uses TLS, but rank %d does not: see TUTTI_TLS and ncclSetEncryption", a.Rank, b.Rank)
	case b.TLS && !a.TLS:
		return b.disagreement(a)
	case !slices.Equal(a.KeyCheck, b.KeyCheck):
		return fault.InvalidUsage.Errorf("rank %d and rank %d differ in the key of ncclSetEncryption, or in their first commId", a.Rank, b.Rank)
	}
	return nil
}

// root collects the ranks of the ids that lead to it.
type root struct {
	secret func(subject uint64) []byte
	// isSingleUse makes the root take nobody after its first success: they have come for its successor.
	isSingleUse bool

	// mutex guards the rest, and the writes to the guests. Those are too few and small to block.
	mutex    sync.Mutex
	isClosed bool
	meetings map[uint64]*meeting
	// failed lists the subjects whose meetings are kept to tell latecomers of a failure, oldest first.
	failed []uint64
}

// maxFailed bounds root.failed.
const maxFailed = 256

// meeting is the ranks of one id.
type meeting struct {
	first arrival
	// guests holds the ranks that have come, by seat. A guest's connection is nil once it has had its last word.
	guests        map[int]*guest
	host, failure *fault.Error
}

type guest struct {
	conn *switchboard.Conn
	card card
}

func newRoot(secret func(subject uint64) []byte, isSingleUse bool) *root {
	return &root{secret: secret, isSingleUse: isSingleUse, meetings: map[uint64]*meeting{}}
}

// Key implements switchboard.Service.
func (r *root) Key(subject uint64) []byte { return r.secret(subject) }

// Answer implements switchboard.Service. It attends to one rank until that has had its last word.
func (r *root) Answer(c *switchboard.Conn, subject uint64, request json.RawMessage) {
	defer c.Close()
	a, theirs, err := parseArrival(request)
	if err != nil {
		return
	}
	g := &guest{c, theirs}
	m := r.admit(subject, &a, g)
	if m == nil {
		return
	}
	// A rank asks once for its warning, and once for its timeout.
	const maxQuestions = 2
	failure := exited(theirs.describe(a.Rank))
	for questions := 0; questions <= maxQuestions; questions++ {
		var said remark
		if c.Receive(&said) != nil {
			break
		}
		if said.Failure != nil {
			failure = received(said.Failure)
			break
		}
		r.locked(func() { g.tell(word{Missing: m.missing()}) })
	}
	r.locked(func() {
		if g.conn != nil {
			r.fail(subject, m, failure)
		}
	})
}

func (r *root) locked(work func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	work()
}

// admit replies to a rank, and returns the meeting in which it was seated, or nil.
func (r *root) admit(subject uint64, a *arrival, g *guest) *meeting {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.isClosed {
		return nil
	}
	m := r.meetings[subject]
	// A rank that comes again after a failure starts a new attempt.
	if m == nil || m.failure != nil && m.guests[a.seat()] != nil && m.first.disagreement(a) == nil {
		m = &meeting{first: *a, guests: map[int]*guest{}}
		r.meetings[subject] = m
	}
	if err := m.first.disagreement(a); err != nil {
		r.fail(subject, m, fault.Flatten(err))
	} else if m.guests[a.seat()] != nil {
		r.fail(subject, m, fault.Flatten(fault.InvalidUsage.Errorf("two callers passed rank %d with this commId", a.Rank)))
	} else {
		m.guests[a.seat()] = g
	}
	if m.failure != nil {
		g.dismiss(word{Failure: m.failure})
		return nil
	}
	if m.host == nil && a.Process == processName() {
		m.host = exited(g.card.describe(a.Rank))
		for _, other := range m.guests {
			other.tell(word{Host: m.host})
		}
	} else {
		g.tell(word{Host: m.host})
	}
	if seats := a.seats(); len(m.guests) == seats {
		for seat := range seats {
			m.guests[seat].dismiss(word{Next: m.guests[(seat+1)%seats].card.wire()})
		}
		delete(r.meetings, subject)
		r.isClosed = r.isSingleUse
	}
	return m
}

// fail gives all ranks of a meeting its first failure.
func (r *root) fail(subject uint64, m *meeting, failure *fault.Error) {
	if m.failure != nil {
		return
	}
	m.failure = failure
	for _, g := range m.guests {
		g.dismiss(word{Failure: failure})
	}
	if r.failed = append(r.failed, subject); len(r.failed) > maxFailed {
		if oldest := r.meetings[r.failed[0]]; oldest != nil && oldest.failure != nil {
			delete(r.meetings, r.failed[0])
		}
		r.failed = r.failed[1:]
	}
}

// withdraw fails the meeting in which a rank of the root's own process still waits, if any. Once it returns, the
// guests have heard of any failure, so the process may exit.
func (r *root) withdraw(subject uint64, a *arrival, failure *fault.Error) {
	r.locked(func() {
		if m := r.meetings[subject]; m != nil && m.guests[a.seat()] != nil {
			r.fail(subject, m, failure)
		}
	})
}

// close sends away the ranks that still wait.
func (r *root) close(failure *fault.Error) {
	r.locked(func() {
		r.isClosed = true
		for subject, m := range r.meetings {
			r.fail(subject, m, failure)
		}
	})
}

// missing lists enough of the ranks that have not come for listRanks.
func (m *meeting) missing() (ranks []int) {
	a := &m.first
	for seat, seats := 0, a.seats(); seat < seats && len(ranks) <= maxListed; seat++ {
		if m.guests[seat] == nil {
			ranks = append(ranks, (firstOfBlock(a.Root, a.Ranks, a.Roots)+seat)%a.Ranks)
		}
	}
	return ranks
}

// tell ignores a failure to write, which the guest's own goroutine finds when it reads.
func (g *guest) tell(w word) {
	if g.conn != nil {
		_ = g.conn.Send(w)
	}
}

func (g *guest) dismiss(last word) {
	if g.tell(last); g.conn != nil {
		g.conn.Close()
	}
	g.conn = nil
}
