package memlink

import "tutti/device"

// MulticastSlots is the multicast memory that collectives pass through. Its addresses stay while its memory comes and goes.
type MulticastSlots struct {
	*Multicast
	OwnView device.Mapping
	Bytes   int
	// free is nil while there is no memory.
	free func()
}

// NewMulticastSlots takes over a Multicast and gives it memory. The result must be closed after an error too.
func NewMulticastSlots(m *Multicast, on device.Exporter, bytes int) (*MulticastSlots, error) {
	s := &MulticastSlots{Multicast: m, Bytes: roundUp(bytes, device.Granule)}
	view, err := on.Reserve(uint64(s.Bytes))
	if err != nil {
		return s, err
	}
	s.OwnView = view
	return s, s.fill()
}

func (s *MulticastSlots) fill() (err error) {
	if s.free == nil {
		s.free, err = s.BindNew(s.OwnView.Address)
	}
	return err
}

// Release gives the memory back. No rank may be using it.
func (s *MulticastSlots) Release() {
	if s.free != nil {
		s.free()
		s.free = nil
	}
}

// Close also leaves the team.
func (s *MulticastSlots) Close() {
	if s.Release(); s.OwnView.Unmap != nil {
		s.OwnView.Unmap()
	}
	s.Team.Close()
}
