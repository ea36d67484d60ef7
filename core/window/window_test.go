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
