package gpu

import (
	"tutti/device"
	"tutti/transport/fifo"
)

// StateBytes is the size of a State with a number of lanes.
func StateBytes(lanes int) int { return int(headerAt(lanes, lanes)) }

func headerAt(lane, lanes int) uintptr {
	return lanesAt + uintptr(lanes*sizeOf[Lane]()+lane*fifo.HeaderBytes)
}

// InitState writes the addresses of the status record and the links to a zeroed State.
func InitState(on device.Device, state, record uintptr, w device.Wiring) error {
	var lanes []byte
	for i := range w.Geometry.Lanes {
		var lane Lane
		offset := uintptr(i * w.Geometry.LaneBytes())
		for rank, link := range w.Links {
			lane.Peers[rank] = Peer{Inbox: link.Inbox + offset, Outbox: link.Outbox + offset}
			if link.Pulls {
				lane.Peers[rank].Pulls = 1
			}
		}
		own := state + headerAt(i, w.Geometry.Lanes)
		lane.Peers[w.Rank] = Peer{Inbox: own, Outbox: own}
		lanes = append(lanes, bytesOf(&lane)...)
	}
	if err := on.Write(state+statusAt, bytesOf(&record)); err != nil {
		return err
	}
	return on.Write(state+lanesAt, lanes)
}
