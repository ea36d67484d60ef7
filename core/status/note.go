package status

import (
	"fmt"
	"sync/atomic"

	"tutti/core/coll"
)

// MaxCount is the largest count that a signature holds.
const MaxCount = 1<<48 - 1

// Signature is what ranks must agree on in a call. A call that only copies counts bytes, and has
// no type or operator; both ends of a transfer call it a Send.
type Signature struct {
	Kind  coll.Kind
	Type  coll.Type
	Op    coll.Op
	Root  int
	Count uint64
}

// What packs all fields but the count.
func (s Signature) What() uint32 {
	return uint32(s.Kind)<<28 | uint32(s.Type)<<24 | uint32(s.Op)<<20 | uint32(s.Root)
}

// String spells a collective, or a transfer whose Root is the peer, as the application has called it.
func (s Signature) String() string {
	text := fmt.Sprintf("nccl%v(%d bytes", s.Kind, s.Count)
	if s.Kind.Reduces() {
		text = fmt.Sprintf("nccl%v(count %d, %v, %v", s.Kind, s.Count, s.Type, s.Op)
	}
	if s.RunsFile() {
		text += fmt.Sprintf(", by the file marked %x", s.Root)
	} else if s.Kind.Rooted() {
		text += fmt.Sprint(", root ", s.Root)
	} else if s.Kind >= coll.Collectives {
		text += fmt.Sprint(", peer ", s.Root)
	}
	return text + ")"
}

// Hash is the part of the signature that travels in each message's flag.
func (s Signature) Hash() uint32 {
	mixed := (s.Count + uint64(s.What())*0xd6e8feb86659fd93) * 0x9e3779b97f4a7c15
	return uint32((mixed ^ mixed>>29) * 0xbf58476d1ce4e5b9 >> 32)
}

// Note is a numbered signature in shared memory. Each word holds the number, so that a reader can
// tell a torn note. An unwritten note has the number 0.
type Note struct{ first, second atomic.Uint64 }

// Store writes the note.
func (n *Note) Store(number uint32, s Signature) {
	n.Set(Words{uint64(number)<<48 | s.Count, uint64(number)<<32 | uint64(s.What())})
}

// Disagreement is one call as two ranks made it.
type Disagreement struct {
	Number       uint32
	Mine, Theirs Signature
}

// Compare reports whether two notes describe the same call differently.
func Compare(mine, theirs *Note) (Disagreement, bool) {
	x, y := mine.Words(), theirs.Words()
	a, isWhole := x.Signature()
	b, theirsIsWhole := y.Signature()
	return Disagreement{x.Number(), a, b}, isWhole && theirsIsWhole && x.Number() == y.Number() && a != b
}

// NoteDepth exceeds the number of calls by which a rank can lead a peer that waits for it.
const NoteDepth = 128

// Notes holds the latest notes of a series, by number.
type Notes [NoteDepth]Note

// At returns the place of a number's note.
func (n *Notes) At(number uint32) *Note { return &n[number%NoteDepth] }

// FirstDisagreement returns the oldest call that two series describe differently.
func FirstDisagreement(mine, theirs *Notes) (first Disagreement, isFound bool) {
	for i := range mine {
		if d, differs := Compare(&mine[i], &theirs[i]); differs && (!isFound || d.Number < first.Number) {
			first, isFound = d, true
		}
	}
	return first, isFound
}

// Words is a copy of a note.
type Words [2]uint64

// Number is the note's.
func (w Words) Number() uint32 { return uint32(w[1] >> 32) }

// Words reads the note.
func (n *Note) Words() Words { return Words{n.first.Load(), n.second.Load()} }

// Signature reports false for a note that is unwritten or torn.
func (w Words) Signature() (Signature, bool) {
	what := uint32(w[1])
	s := Signature{coll.Kind(what >> 28), coll.Type(what >> 24 & 15), coll.Op(what >> 20 & 15), int(what & (1<<20 - 1)), w[0] & MaxCount}
	// An unwritten half would pass for one of call 0.
	return s, w[1] != 0 && (w[0] != 0 || w.Number() != 0) && w[0]>>48 == w[1]>>32&0xffff
}

// IsAfter reports whether this is a whole note with a later number than another. Numbers wrap.
func (w Words) IsAfter(other Words) bool {
	_, isWhole := w.Signature()
	return isWhole && (other == Words{} || int32(w.Number()-other.Number()) > 0)
}

// Newest returns the latest note, or zeros.
func (n *Notes) Newest() (newest Words) {
	for i := range n {
		if w := n[i].Words(); w.IsAfter(newest) {
			newest = w
		}
	}
	return newest
}

// Set writes the note.
func (n *Note) Set(w Words) {
	Publish(&n.first, w[0])
	Publish(&n.second, w[1])
}

// Put writes a note that has come from another node.
func (n *Notes) Put(w Words) { n.At(w.Number()).Set(w) }

// Ledger is what an application has asked of one rank. One goroutine at a time adds to it, and any may read.
type Ledger struct {
	Latest       Notes
	Calls, Bytes atomic.Uint64
}

// Add notes a call.
func (l *Ledger) Add(s Signature, bytes uint64) {
	number := uint32(l.Calls.Add(1))
	l.Latest.At(number).Store(number, s)
	l.Bytes.Add(bytes)
}
