package status

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"tutti/core/coll"
)

func randomSignature(random *rand.Rand) Signature {
	return Signature{
		Kind: coll.Kind(random.IntN(int(coll.Recv))), Type: coll.Type(random.IntN(int(coll.Types))),
		Op: coll.Op(random.IntN(int(coll.Ops))), Root: random.IntN(coll.MaxRanks), Count: MaxCount >> random.IntN(49) &^ random.Uint64N(256),
	}
}

// neighbours returns signatures that differ from s in one field.
func neighbours(s Signature, random *rand.Rand) [5]Signature {
	all := [...]Signature{s, s, s, s, s}
	all[0].Kind ^= 1 << random.IntN(3)
	all[1].Type ^= 1 << random.IntN(4)
	all[2].Op ^= 1 << random.IntN(3)
	all[3].Root ^= 1 << random.IntN(5)
	all[4].Count ^= 1 << random.IntN(48)
	return all
}

func noteOf(number uint32, s Signature) *Note {
	note := new(Note)
	note.Store(number, s)
	return note
}

func TestEachFieldShowsInHashAndNote(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		number, mine := max(random.Uint32(), 1), randomSignature(random)
		if got, differ := Compare(noteOf(number, mine), noteOf(number, mine)); differ {
			t.Fatalf("equal notes differ: %+v", got)
		}
		for _, theirs := range neighbours(mine, random) {
			if mine.Hash() == theirs.Hash() {
				t.Fatalf("%+v and %+v have one hash", mine, theirs)
			}
			want := Disagreement{number, mine, theirs}
			if got, differ := Compare(noteOf(number, mine), noteOf(number, theirs)); !differ || got != want {
				t.Fatalf("got %+v, %t, want %+v", got, differ, want)
			}
		}
	}
}

func TestOnlyWholeNotesOfOneCallDisagree(t *testing.T) {
	a, b := Signature{Kind: coll.Reduce, Count: 1}, Signature{Kind: coll.Gather, Count: 2}
	torn := func(first, second *Note) *Note {
		note := new(Note)
		note.first.Store(first.first.Load())
		note.second.Store(second.second.Load())
		return note
	}
	for name, other := range map[string]*Note{
		"unwritten":            new(Note),
		"of the next call":     noteOf(8, b),
		"of a far later call":  noteOf(7+1<<16, b),
		"half overwritten":     torn(noteOf(8, b), noteOf(7, a)),
		"half written":         torn(noteOf(6, b), noteOf(7, a)),
		"half of a first note": torn(new(Note), noteOf(7, a)),
	} {
		_, differs := Compare(noteOf(7, a), other)
		if _, differsSwapped := Compare(other, noteOf(7, a)); differs || differsSwapped {
			t.Errorf("a note that is %s disagrees", name)
		}
	}
	if _, differ := Compare(noteOf(0, a), noteOf(0, b)); !differ {
		t.Error("different notes agree where the numbers wrap")
	}
}

func TestReleaseIsFinal(t *testing.T) {
	for _, test := range []struct {
		orders []Command
		want   Command
	}{
		{nil, Proceed}, {[]Command{Trap}, Trap}, {[]Command{Trap, Proceed}, Trap},
		{[]Command{Trap, Release}, Release}, {[]Command{Release, Trap}, Release}, {[]Command{Release, Proceed}, Release},
	} {
		var record Record
		for _, order := range test.orders {
			record.Order(order)
		}
		if got := record.Command(); got != test.want {
			t.Errorf("after %v the command is %v, want %v", test.orders, got, test.want)
		}
	}
}

func TestLatestWaitIsTakenOnce(t *testing.T) {
	const resolution = 1 << 20
	var record Record
	for _, want := range []Wait{{0, ReportInterval, 0, false}, {coll.MaxRanks - 1, time.Minute, 1, true}, {1<<16 - 1, 25 * 24 * time.Hour, 1<<16 - 1, false}} {
		record.Report(Wait{want.Seat, time.Hour, 7, true})
		record.Report(want)
		want.For = want.For.Truncate(resolution)
		if got := slices.Collect(record.TakeWaits); !slices.Equal(got, []Wait{want}) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if got := slices.Collect(record.TakeWaits); len(got) > 0 {
			t.Errorf("the waits %+v are still there", got)
		}
	}
}

func TestHalfANoteOfCallZeroIsTorn(t *testing.T) {
	const count, what = 2048, 9 << 24
	for words, want := range map[Words]bool{{count, what}: true, {count, 0}: false, {0, what}: false} {
		if _, isWhole := words.Signature(); isWhole != want {
			t.Errorf("%x is whole: %v", words, isWhole)
		}
	}
}
