package enqueue

import (
	"slices"

	"tutti/transport/fifo"
)

// Seats says through which of the executor's seats each rank is reached. With the zero value, seat and rank are one.
type Seats struct {
	// Node lists, in order, the ranks in the first seats.
	Node []int
	// Remote gives a new link to another node its seat.
	Remote func(fifo.Use) (int, error)

	remote map[fifo.Use]int
	// Furnish, unless nil, gives the link to a seat of the node, or to AllSeats, the slots that large calls need.
	Furnish func(seat int) error
}

// AllSeats stands for those of the node.
const AllSeats = -1

func (s *Seats) furnish(seat int) error {
	if s.Furnish == nil {
		return nil
	}
	return s.Furnish(seat)
}

func (s *Seats) isRemote(peer int) bool {
	_, isInNode := slices.BinarySearch(s.Node, peer)
	return s.Node != nil && !isInNode
}

func (s *Seats) of(use fifo.Use) (seat int, err error) {
	if s.Node == nil {
		return use.Peer, nil
	}
	seat, isKnown := slices.BinarySearch(s.Node, use.Peer)
	if !isKnown {
		seat, isKnown = s.remote[use]
	}
	if isKnown {
		return seat, nil
	}
	if seat, err = s.Remote(use); err == nil {
		s.remote[use] = seat
	}
	return seat, err
}
