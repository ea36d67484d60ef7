package gpu

import (
	"cmp"
	"slices"
	"sync/atomic"

	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/program"
	"tutti/transport/fifo"
)

// Memory is what a communicator needs of its GPU's.
type Memory interface {
	// Zeroed returns memory that only this GPU uses.
	Zeroed(bytes int) (device.Mapping, error)
	Write(address uintptr, data []byte) error
}

// Store owns a communicator's State, and the memory that it points to. It only ever writes what no
// launch so far reads, so kernels may run meanwhile.
type Store struct {
	// Address is the State's.
	Address uintptr

	memory       Memory
	meter        *atomic.Int64
	record       uintptr
	lanes, seats int
	mappings     []device.Mapping
	// free and end bound what is left of the latest mapping. page is the latest of the State's Pages.
	free, end, page uintptr
	// scratch is the latest. Its cells are as long as the longest slots.
	scratch program.Scratch
}

// NewStore makes a State that holds the addresses of a status.Record and of the links.
func NewStore(memory Memory, record uintptr, w device.Wiring) (_ *Store, err error) {
	s := &Store{memory: memory, record: record, lanes: w.Geometry.Lanes, seats: len(w.Links)}
	s.meter, s.free, s.end = cmp.Or(w.Meter, new(atomic.Int64)), w.Spare.Address, w.Spare.Address+uintptr(w.Spare.Bytes)
	s.scratch.CellBytes = uint32(max(slices.Max(w.Geometry.SlotBytes[:]), program.MinCellBytes))
	if s.Address, err = s.take(int(s.headerAt(s.lanes))); err != nil {
		return nil, err
	}
	var lanes []byte
	for i := range s.lanes {
		lane := Lane{Calls: -w.OwnCalls}
		offset, inBulk := uintptr(i*w.Geometry.LaneBytes()), uintptr(i*w.Geometry.BulkLaneBytes())
		for rank, link := range w.Links {
			lane.Peers[rank] = Peer{Inbox: link.Inbox + offset, Outbox: link.Outbox + offset, Incoming: link.Incoming + inBulk, Outgoing: link.Outgoing + inBulk}
			if link.Pulls {
				lane.Peers[rank].Pulls = 1
			}
		}
		own := s.Address + s.headerAt(i)
		lane.Peers[w.Rank] = Peer{Inbox: own, Outbox: own}
		lanes = append(lanes, bytesOf(&lane)...)
	}
	head := struct {
		finishedBlocks, laneCount uint32
		waveBlocks                uint64
		rank, ranks               uint32
		status                    uintptr
	}{laneCount: uint32(s.lanes), rank: uint32(w.Rank), ranks: uint32(len(w.Links)), status: record}
	if err := cmp.Or(memory.Write(s.Address, bytesOf(&head)), memory.Write(s.Address+lanesAt, lanes)); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) headerAt(lane int) uintptr {
	return lanesAt + uintptr(s.lanes*sizeOf[Lane]()+lane*fifo.HeaderBytes)
}

func (s *Store) take(bytes int) (uintptr, error) {
	const lineBytes = 128
	if bytes = (bytes + lineBytes - 1) &^ (lineBytes - 1); s.free+uintptr(bytes) > s.end {
		whole := (bytes + device.Granule - 1) &^ (device.Granule - 1)
		mapping, err := s.memory.Zeroed(whole)
		if err != nil {
			return 0, err
		}
		s.meter.Add(int64(whole))
		s.mappings = append(s.mappings, mapping)
		s.free, s.end = mapping.Address, mapping.Address+uintptr(whole)
	}
	s.free += uintptr(bytes)
	return s.free - uintptr(bytes), nil
}

// seat gives a link the next seat.
func (s *Store) seat(remote fifo.Remote) (seat int, err error) {
	if s.seats == program.MaxSeats {
		return 0, fault.InvalidUsage.Errorf("a rank can have at most %d links in one communicator", program.MaxSeats)
	}
	first, stride := s.Address+lanesAt+peersAt, sizeOf[Lane]()
	if s.seats >= coll.MaxRanks {
		if s.seats == coll.MaxRanks || s.seats%PageSeats == 0 {
			if err := s.addPage(s.seats / PageSeats); err != nil {
				return 0, err
			}
		}
		first, stride = s.page, PageSeats*sizeOf[Peer]()
	}
	for lane := range remote.Lanes {
		var peer Peer
		peer.Inbox, peer.Outbox = remote.Boxes(lane)
		peer.Incoming, peer.Outgoing = remote.SlotsOf(lane)
		if err := s.memory.Write(first+uintptr(lane*stride+s.seats%PageSeats*sizeOf[Peer]()), bytesOf(&peer)); err != nil {
			return 0, err
		}
	}
	s.seats++
	return s.seats - 1, nil
}

func (s *Store) addPage(index int) error {
	page, err := s.take(s.lanes * PageSeats * sizeOf[Peer]())
	if err != nil {
		return err
	}
	s.page = page
	return s.memory.Write(s.Address+pagesAt+uintptr(index*sizeOf[uintptr]()), bytesOf(&page))
}

// giveScratch shares the latest scratch with a Set, or a new one if that is too small. Earlier Sets keep
// theirs, so no launch or graph need end first.
func (s *Store) giveScratch(set *program.Set) error {
	if needed := uint32(set.Cells) * s.scratch.CellBytes; needed > s.scratch.LaneBytes {
		address, err := s.take(s.lanes * int(needed))
		if err != nil {
			return err
		}
		s.scratch.At, s.scratch.LaneBytes = uint64(address), needed
	}
	set.SetScratch(s.scratch)
	return nil
}

// keep gives code its scratch, and puts it on the GPU if it is too long for a batch. It does each once.
func (s *Store) keep(set *program.Set) error {
	if set.Cells > 0 && set.Scratch.At == 0 {
		if err := s.giveScratch(set); err != nil {
			return err
		}
	}
	if len(set.Code) <= maxCodeBytes || set.ResidentAt != 0 {
		return nil
	}
	address, err := s.take(len(set.Code))
	if err == nil {
		err = s.memory.Write(address, set.Code)
	}
	if err == nil {
		set.ResidentAt = address
	}
	return err
}

// Close frees the memory.
func (s *Store) Close() {
	for _, mapping := range s.mappings {
		mapping.Unmap()
	}
}
