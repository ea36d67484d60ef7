package health

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/core/status"
)

// gossip finds ranks on different nodes that disagree. Once its calls pause, each rank tells the next
// of its latest ones. If any two ranks differ, so do two neighbours, whatever plans they have chosen.
type gossip struct {
	// heard is the previous rank's calls. seen is this rank's at the last check, and told as last sent.
	heard      status.Notes
	seen, told [status.NoteDepth]status.Words
}

const gossipTopic = "calls"

func (g *gossip) hear(_ int, message json.RawMessage) {
	var notes []status.Words
	if json.Unmarshal(message, &notes) == nil {
		for _, note := range notes {
			g.heard.Put(note)
		}
	}
}

// news returns the notes that the next rank lacks, if the calls have paused.
func (g *gossip) news(calls *status.Notes) (notes []status.Words) {
	before := g.seen
	for i := range g.seen {
		g.seen[i] = calls[i].Words()
	}
	if g.seen != before {
		return nil
	}
	for i, note := range g.seen {
		if note != g.told[i] {
			notes, g.told[i] = append(notes, note), note
		}
	}
	return notes
}

func (m *Monitor) findDisagreement() *bootstrap.Departure {
	me, ranks := m.Mesh.Rank(), m.Mesh.Ranks()
	for seat, peer := range m.Node {
		notes := &m.Record.Mismatches[seat]
		if d, differs := status.Compare(&notes.Mine, &notes.Theirs); differs {
			return m.settle(d, peer)
		}
	}
	if m.Links == nil {
		return nil
	}
	if notes := m.gossip.news(&m.Record.Calls); notes != nil {
		m.Mesh.Notify((me+1)%ranks, gossipTopic, notes)
	}
	if d, differs := status.FirstDisagreement(&m.Record.Calls, &m.gossip.heard); differs {
		return m.settle(d, (me+ranks-1)%ranks)
	}
	return nil
}

// settle returns the failure of all ranks for a call on which this one and a peer disagree.
func (m *Monitor) settle(d status.Disagreement, peer int) *bootstrap.Departure {
	me := m.Mesh.Rank()
	if d.Mine.Kind == coll.Send {
		cause := fault.InvalidUsage.Errorf("ranks disagree on the size of transfer %d between them: rank %d sends %d bytes, but rank %d receives %d",
			d.Number, peer, d.Theirs.Count, me, d.Mine.Count)
		return &bootstrap.Departure{Cause: fault.Blaming(cause, peer, me), FailsAll: true}
	}
	calls := m.takeCensus(d.Number)
	if departure := m.failureOfAll(); departure != nil {
		return departure
	}
	calls[me], calls[peer] = d.Mine, d.Theirs
	return &bootstrap.Departure{Cause: describe(d, calls), FailsAll: true}
}

// takeCensus finds out how other ranks have made a call, so that the odd ones out can be named.
func (m *Monitor) takeCensus(number uint32) map[int]status.Signature {
	const most, limit = 64, 400 * time.Millisecond
	var asked []int
	for distance := 1; distance < min(m.Mesh.Ranks(), most); distance++ {
		asked = append(asked, (m.Mesh.Rank()+distance)%m.Mesh.Ranks())
	}
	notes := map[int]status.Words{}
	for rank, a := range m.canvass(asked, question{Call: number}, limit, func(a *answer) bool { return a.Note.Number() == number }) {
		notes[rank] = a.Note
	}
	for seat, rank := range m.Node {
		if note := m.Record.Latest[seat].Words(); note.Number() == number {
			notes[rank] = note
		}
	}
	calls := map[int]status.Signature{}
	for rank, note := range notes {
		if signature, isWhole := note.Signature(); isWhole {
			calls[rank] = signature
		}
	}
	return calls
}

// describe lists who has called what, the fewest first. It blames all but a clear majority.
func describe(d status.Disagreement, calls map[int]status.Signature) *fault.Error {
	const mostSpelled = 4
	callers := map[status.Signature][]int{}
	for _, rank := range slices.Sorted(maps.Keys(calls)) {
		callers[calls[rank]] = append(callers[calls[rank]], rank)
	}
	sides := slices.SortedFunc(maps.Values(callers), func(a, b []int) int { return cmp.Or(len(a)-len(b), a[0]-b[0]) })
	blamed := slices.Concat(sides...)
	if most := len(sides[len(sides)-1]); 2*most > len(blamed) {
		blamed = blamed[:len(blamed)-most]
	}
	var spelled []string
	for _, side := range sides {
		spelled = append(spelled, fmt.Sprintf("%s called %v", listRanks(side), calls[side[0]]))
	}
	last := len(spelled) - 1
	return fault.Blaming(fault.InvalidUsage.Errorf("ranks disagree on the %s of collective call %d: %s, but %s",
		differingField(d.Mine, d.Theirs), d.Number, strings.Join(spelled[:min(last, mostSpelled)], ", "), spelled[last]), blamed...)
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
	case a.RunsFile() || b.RunsFile():
		return "MSCCL file (which goes by placement too)"
	}
	return "root"
}
