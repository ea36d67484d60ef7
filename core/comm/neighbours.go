package comm

import (
	"sync"

	"tutti/device"
)

// neighbours remembers how many ranks share the GPU of each of the process's live communicators.
var neighbours = sharerCounts{byComm: map[*Comm]int{}}

type sharerCounts struct {
	mutex  sync.Mutex
	byComm map[*Comm]int
}

// set records a communicator's count, or with 0 its end, and updates each communicator's crowd.
func (s *sharerCounts) set(c *Comm, sharers int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.byComm[c] = sharers; sharers == 0 {
		delete(s.byComm, c)
	}
	var crowded []*Comm
	communicators := map[[128]byte]bool{}
	for other, count := range s.byComm {
		if other.device == c.device && other.ranks > 1 && count > 1 {
			crowded, communicators[other.id] = append(crowded, other), true
		}
	}
	for _, other := range crowded {
		other.crowd.Store(int32(len(communicators)))
	}
}

// most returns the largest count on a device. The ranks that a smaller communicator leaves out still
// need their room there.
func (s *sharerCounts) most(on device.Device) (sharers int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for c, count := range s.byComm {
		if c.device == on {
			sharers = max(sharers, count)
		}
	}
	return sharers
}
