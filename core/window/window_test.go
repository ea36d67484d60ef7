package window

import "testing"

func TestLSATeamsAreEqualRunsWithinNodes(t *testing.T) {
	for _, c := range []struct {
		homes []int
		size  int32
	}{
		{[]int{0, 0, 0, 0}, 4}, {[]int{0, 0, 0, 1, 1, 1}, 3}, {[]int{0, 0, 0, 0, 1, 1}, 2}, {[]int{0, 1, 0, 1}, 1},
		{[]int{0, 0, 1, 1, 0, 0}, 2}, {[]int{0, 0, 0, 1, 1}, 1},
	} {
		ranks := int32(len(c.homes))
		want := Teams{Team{ranks, 3, 1}, Team{c.size, 3 % c.size, 1}, Team{ranks / c.size, 3 / c.size, c.size}}
		if got := teamsOf(c.homes, 3); got != want {
			t.Errorf("rank 3 on the nodes %v is in %v, want %v", c.homes, got, want)
		}
	}
}

func TestPeersOnOtherNodesAreOutOfReach(t *testing.T) {
	s := &Set{Teams: teamsOf([]int{0, 0, 1, 1, 2, 2}, 3)}
	for peer := range int32(6) {
		call, err := s.Signal(Channel{Peer: peer}, 0)
		if isNear := peer/2 == 1; isNear != (err == nil) || isNear && call.link != int(peer%2)*channels {
			t.Errorf("a signal to rank %d gives link %d and %v", peer, call.link, err)
		}
	}
	if address, err := (&Window{set: s}).PeerAddress(4, 0); address != 0 || err != nil {
		t.Errorf("the address on another node is %#x, with %v", address, err)
	}
}

func TestHoldingFindsAWindowWithTheWholeRange(t *testing.T) {
	s := &Set{windows: map[uintptr]*Window{}}
	for i, w := range []*Window{{Address: 1000, Bytes: 1000}, {Address: 1100, Bytes: 100}, {Address: 2000, Bytes: 100}, {Address: 3000, Bytes: 100}} {
		w.Handle, w.region = uintptr(i+1), &region{}
		s.regions = append(s.regions, w.region)
		s.add(w)
	}
	s.add(&Window{Handle: 5, Address: 4000, Bytes: 100})
	s.markFreed(func(r *region) bool { return r == s.windows[4].region })
	for _, c := range []struct {
		address, handle uintptr
		bytes, offset   uint64
	}{
		{1000, 1, 1000, 0}, {1150, 2, 50, 50}, {1150, 1, 51, 150}, {2099, 3, 1, 99}, {1999, 0, 2, 0}, {999, 0, 2, 0}, {3000, 0, 1, 0}, {4000, 0, 1, 0},
	} {
		handle := uintptr(0)
		w, offset := s.Holding(c.address, c.bytes)
		if w != nil {
			handle = w.Handle
		}
		if handle != c.handle || offset != c.offset {
			t.Errorf("%d bytes at %d are in window %d at %d, want %d at %d", c.bytes, c.address, handle, offset, c.handle, c.offset)
		}
	}
	if allocations := testing.AllocsPerRun(10, func() { s.Holding(1150, 51) }); allocations != 0 {
		t.Errorf("a look-up allocates %v times", allocations)
	}
}
