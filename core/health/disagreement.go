package health

import (
	"encoding/json"
	"fmt"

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
	var notes [status.NoteDepth]status.Words
	if json.Unmarshal(message, &notes) != nil {
		return
	}
	for _, note := range notes {
		if note.Number() != 0 {
			g.heard.Put(note)
		}
	}
}

func (m *Monitor) findDisagreement() *fault.Error {
	me, ranks := m.Mesh.Rank(), m.Mesh.Ranks()
	for seat, peer := range m.Node {
		notes := &m.Record.Mismatches[seat]
		if d, differs := status.Compare(&notes.Mine, &notes.Theirs); differs {
			return describe(d, me, peer)
		}
	}
	if m.Links == nil {
		return nil
	}
	g, before := &m.gossip, m.gossip.seen
	for i := range g.seen {
		g.seen[i] = m.Record.Calls[i].Words()
	}
	if g.seen == before && g.seen != g.told {
		g.told = g.seen
		m.Mesh.Notify((me+1)%ranks, gossipTopic, g.told)
	}
	if d, differs := status.FirstDisagreement(&m.Record.Calls, &g.heard); differs {
		return describe(d, me, (me+ranks-1)%ranks)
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
