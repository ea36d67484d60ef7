package bootstrap

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
	"testing"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/config"
	"tutti/core/fault"
	"tutti/core/inherit"
)

var (
	someAddress = switchboard.Address{Board: 1, Port: 2, IPs: []netip.Addr{netip.IPv6Loopback()}}
	someCard    = newCard(someAddress, 3)
)

func lines(values ...any) (text []byte) {
	for _, value := range values {
		text = append(append(text, must(json.Marshal(value))...), '\n')
	}
	return text
}

// eachLine takes the first few lines, so that what is written in answer fits in a socket.
func eachLine(text []byte) [][]byte {
	all := slices.Collect(bytes.Lines(text[:min(len(text), 16<<10)]))
	return all[:min(len(all), 8)]
}

func connPair(t *testing.T) (near, far *switchboard.Conn) {
	one, other, err := inherit.Pair()
	if err != nil {
		t.Fatal(err)
	}
	near, far = switchboard.NewConn(one), switchboard.NewConn(other)
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

// expectFailure wants an error that no caller could take for success or for progress.
func expectFailure(t *testing.T, cause *fault.Error) {
	if cause.Code <= fault.Success || cause.Code >= fault.InProgress || len(cause.Message) > maxCauseBytes {
		t.Errorf("a cause has code %d and %d bytes", cause.Code, len(cause.Message))
	}
}

func FuzzIDAndCard(f *testing.F) {
	for _, id := range []ID{blankID(rootInMaker, someAddress), blankID(rootInRank0, someAddress), {}} {
		f.Add(id[:])
	}
	f.Add(someCard.wire())
	f.Add(card{1, append(someAddress.Append(nil), 0, 0, 0, 0)}.wire())
	f.Fuzz(func(t *testing.T, wire []byte) {
		var id ID
		copy(id[:], wire)
		if ids, err := Resolve([]ID{id}, &config.Sockets{}); err == nil {
			must(ids[0].address())
		}
		c, err := parseCard(wire)
		if err != nil {
			return
		}
		// Only a card of process 0, which stands for one that is not known, is described by its rank alone.
		isKnown := !bytes.HasPrefix(c.process[len(c.address().Append(nil)):], make([]byte, 4))
		if !bytes.Equal(c.wire(), wire) || c.address().Machine != switchboard.Machine(c.process) || (c.describe(1) == "rank 1") == isKnown {
			t.Errorf("%x was read as %+v", wire, c)
		}
	})
}

func FuzzGatheredValues(f *testing.F) {
	f.Add(joinValues([][]byte{{}, []byte("one"), make([]byte, 200)}), uint8(3))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), uint8(1))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		values, err := splitValues(body, int(count))
		if err == nil && (len(values) != int(count) || !slices.EqualFunc(must(splitValues(joinValues(values), len(values))), values, bytes.Equal)) {
			t.Errorf("%x was read as %x", body, values)
		}
	})
}

// Each line is one rank's arrival. Whatever they say, each rank that is seated gets a last word.
func FuzzArrivals(f *testing.F) {
	of := func(rank, ranks, root, roots int) arrival {
		return arrival{Rank: rank, Ranks: ranks, Root: root, Roots: roots, Card: someCard.wire()}
	}
	f.Add(lines(of(0, 2, 0, 1), of(1, 2, 0, 1)))
	f.Add(lines(of(0, 5, 1, 2), of(4, 5, 1, 2), of(4, 5, 1, 2), of(3, 6, 1, 2), of(4, 5, 1, 2)))
	f.Add(lines(of(0, MaxRanks, 0, 1), of(-1, 0, 0, 0)))
	f.Fuzz(func(t *testing.T, text []byte) {
		r := newRoot(makersSecret, false)
		var guests []*guest
		for _, line := range eachLine(text) {
			if a, theirs, err := parseArrival(line); err == nil {
				near, _ := connPair(t)
				guests = append(guests, &guest{near, theirs})
				if m := r.admit(0, &a, guests[len(guests)-1]); m != nil && slices.Contains(m.missing(), a.Rank) {
					t.Errorf("rank %d is seated, and missing", a.Rank)
				}
			}
		}
		if r.close(exited("the root")); slices.ContainsFunc(guests, func(g *guest) bool { return g.conn != nil }) {
			t.Error("a rank was left waiting")
		}
	})
}

// Each line is a root's word to a rank, and also a rank's remark to a root.
func FuzzWordsAndRemarks(f *testing.F) {
	f.Add(lines(word{}, word{Missing: []int{1}}, word{Next: someCard.wire()}))
	f.Add(lines(word{Host: exited("rank 0")}))
	f.Add(lines(remark{}, remark{&fault.Error{Code: fault.InProgress}}))
	f.Fuzz(func(t *testing.T, text []byte) {
		hearing := func() *switchboard.Conn {
			near, far := connPair(t)
			for _, line := range eachLine(text) {
				must(0, far.Write(switchboard.Frame{Body: line}))
			}
			far.Close()
			return near
		}
		if next, err := new(visit).listen(hearing(), word{}); next == nil && fault.CodeOf(err) != fault.System {
			expectFailure(t, fault.Flatten(err))
		}
		r := newRoot(makersSecret, false)
		r.Answer(hearing(), 0, lines(arrival{Ranks: 2, Roots: 1, Card: someCard.wire()}))
		expectFailure(t, r.meetings[0].failure)
	})
}

// A peer greets a rank, and sends frames, each a line that starts with its kind.
func FuzzPeer(f *testing.F) {
	label, leaving := "label", lines(rumour{1, farewell("it gave up")})
	hello := lines(greeting{From: 1, Card: someCard.wire()})
	f.Add(hello, slices.Concat([]byte{kindMessage}, lines(7), []byte{kindRumour}, leaving, []byte{kindFarewell}, leaving))
	f.Add(hello, slices.Concat([]byte{kindNotice}, joinValues([][]byte{[]byte("topic"), lines(7)}), []byte{kindFarewellHeard, '\n', 99}))
	f.Add(lines(greeting{From: 2, Card: someCard.wire(), Label: &label}), []byte{})
	f.Fuzz(func(t *testing.T, request, frames []byte) {
		m := newNode(config.Sockets{}, nil, 1).seat(ID{}, 0, make([]card, 3), patient)
		defer m.Close()
		near, far := connPair(t)
		for _, line := range eachLine(frames) {
			must(0, far.Write(switchboard.Frame{Kind: line[0], Body: line[1:]}))
		}
		if !m.admit(near, request) || m.connections() == 0 {
			return
		}
		far.Close()
		m.workers.Wait()
		for _, rank := range m.Departed() {
			expectFailure(t, m.DepartureOf(rank).Cause)
		}
		if len(m.Departed()) != 1 {
			t.Errorf("after one peer has closed, the ranks %v have left", m.Departed())
		}
	})
}
