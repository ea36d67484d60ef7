package health

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"tutti/core/fault"
	"tutti/core/standing"
	"tutti/core/status"
)

// Ranks ask each other how they stand over the mesh, so they answer even while their calls are stuck.
const (
	questionTopic = "question"
	answerTopic   = "answer"
	// silenceLimit is how long a rank may take to answer.
	silenceLimit = time.Second
)

type question struct {
	// Call is the number of a collective whose note is wanted, or 0.
	Call        uint32
	WantsIssued bool
}

type answer struct {
	standing.Rank
	Note status.Words
	// Elsewhere says what the rank's process waits for in other communicators.
	Elsewhere []string
}

// contact is what has passed between this rank and one that it has asked.
type contact struct {
	// askedAt is the time of the oldest question without an answer, or zero.
	askedAt, answeredAt time.Time
	answer              answer
}

func (c contact) isSilent() bool { return !c.askedAt.IsZero() && time.Since(c.askedAt) > silenceLimit }

type contacts struct {
	mutex  sync.Mutex
	byRank map[int]contact
}

func (c *contacts) update(rank int, change func(*contact)) contact {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	known := c.byRank[rank]
	change(&known)
	c.byRank[rank] = known
	return known
}

func (c *contacts) of(rank int) contact { return c.update(rank, func(*contact) {}) }

func (m *Monitor) takeQuestions() {
	m.Mesh.Handle(questionTopic, func(from int, message json.RawMessage) {
		var q question
		if json.Unmarshal(message, &q) == nil {
			m.Mesh.Notify(from, answerTopic, answer{m.standing(q.WantsIssued), m.Record.Calls.At(q.Call).Words(), m.elsewhere()})
		}
	})
	m.Mesh.Handle(answerTopic, func(from int, message json.RawMessage) {
		var a answer
		if json.Unmarshal(message, &a) == nil {
			m.contacts.update(from, func(c *contact) { *c = contact{answeredAt: time.Now(), answer: a} })
		}
	})
}

// ask does not pile questions on a rank that has yet to answer.
func (m *Monitor) ask(rank int, q question) {
	m.contacts.update(rank, func(c *contact) {
		if c.askedAt.IsZero() {
			c.askedAt = time.Now()
			m.Mesh.Notify(rank, questionTopic, q)
		}
	})
}

// canvass asks ranks until each has given a fitting answer, or a time has passed. It returns those answers.
func (m *Monitor) canvass(ranks []int, q question, limit time.Duration, fits func(*answer) bool) map[int]answer {
	start, answers := time.Now(), map[int]answer{}
	for pause := time.Millisecond; ; pause = min(2*pause, checkInterval) {
		isComplete := true
		for _, rank := range ranks {
			if c := m.contacts.of(rank); c.answeredAt.After(start) && fits(&c.answer) {
				answers[rank] = c.answer
			} else if m.Mesh.DepartureOf(rank) == nil {
				isComplete = false
				m.ask(rank, q)
			}
		}
		if isComplete || time.Since(start) > limit {
			return answers
		}
		select {
		case <-m.ctx.Done():
			return answers
		case <-time.After(pause):
		}
	}
}

func callOf(note status.Words) standing.Call {
	if signature, isWhole := note.Signature(); isWhole {
		return standing.Call{Number: note.Number(), Text: signature.String()}
	}
	return standing.Call{}
}

func (m *Monitor) identity(rank int) standing.Rank {
	return standing.Rank{Whereabouts: m.Mesh.Locate(rank), Communicator: m.id, Name: m.Name, Ranks: m.Mesh.Ranks()}
}

// standing may be called by any goroutine until Stop has returned.
func (m *Monitor) standing(withIssued bool) standing.Rank {
	const mostIssued = 32
	s := m.identity(m.Mesh.Rank())
	s.Entered, s.Wait = callOf(m.Record.Calls.Newest()), m.wait.Load()
	if f := m.failure.Load(); f != nil {
		s.Wait, s.Failure = nil, f.described
	}
	s.Calls, s.Bytes = m.Issued.Calls.Load(), m.Issued.Bytes.Load()
	last := uint32(s.Calls)
	for number := last - mostIssued + 1; withIssued && number != last+1; number++ {
		if call := callOf(m.Issued.Latest.At(number).Words()); call.Number == number && call.Text != "" {
			s.Issued = append(s.Issued, call.Text)
		}
	}
	return s
}

// monitors has each *Monitor of the process that has not stopped as a key.
var monitors sync.Map

func (m *Monitor) elsewhere() (waits []string) {
	const most = 3
	for key := range monitors.Range {
		other := key.(*Monitor)
		if wait := other.wait.Load(); wait != nil && other.id != m.id && len(waits) < most {
			as := other.identity(other.Mesh.Rank())
			var ends []string
			for _, late := range wait.Late {
				ends = append(ends, other.Mesh.Describe(late.Rank))
			}
			format := "its process waits in %s for %s"
			if other.HasFailed() {
				format = "its process has failed in %s, where it waited for %s"
			}
			waits = append(waits, fmt.Sprintf(format, as.Label(), cmp.Or(strings.Join(ends, ", "), "the network")))
		}
	}
	return waits
}

// serveStatus starts the process's one status service.
var serveStatus = sync.OnceValue(func() error { return standing.Serve(survey) })

func survey() (ranks []standing.Rank) {
	var mutex sync.Mutex
	var asking sync.WaitGroup
	for key := range monitors.Range {
		m := key.(*Monitor)
		asking.Go(func() {
			_ = fault.Guard(func() error {
				found := append(m.surveyOtherMachines(), m.standing(true))
				mutex.Lock()
				defer mutex.Unlock()
				ranks = append(ranks, found...)
				return nil
			})
		})
	}
	asking.Wait()
	return ranks
}

// surveyOtherMachines is left to the first rank of each machine. It stops at a number that one rank can connect to.
func (m *Monitor) surveyOtherMachines() (ranks []standing.Rank) {
	const most = 256
	var far []int
	for rank := range m.Mesh.Ranks() {
		if m.Mesh.Machine(rank) != m.Mesh.Machine(m.Mesh.Rank()) {
			far = append(far, rank)
		} else if rank < m.Mesh.Rank() {
			return nil
		}
	}
	far = far[:min(len(far), most)]
	answers := m.canvass(far, question{WantsIssued: true}, silenceLimit, func(*answer) bool { return true })
	for _, rank := range far {
		a, hasAnswered := answers[rank]
		if !hasAnswered {
			a.Rank = m.identity(rank)
			if departure := m.Mesh.DepartureOf(rank); departure != nil {
				a.Failure = standing.NewFailure(departure.Cause, m.Mesh)
			}
			a.IsSilent = a.Failure == nil
		}
		ranks = append(ranks, a.Rank)
	}
	return ranks
}

// listRanks spells a few ranks, and counts the rest.
func listRanks(ranks []int) string {
	const most = 16
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	text := "ranks " + strings.ReplaceAll(strings.Trim(fmt.Sprint(ranks[:min(len(ranks), most)]), "[]"), " ", ", ")
	if len(ranks) > most {
		text += fmt.Sprintf(" and %d more", len(ranks)-most)
	}
	return text
}
