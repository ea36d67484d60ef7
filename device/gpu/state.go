package gpu

import "tutti/device"

// StateBytes is the size of a State with a number of lanes.
func StateBytes(lanes int) int { return int(lanesAt) + lanes*sizeOf[Lane]() }

// InitState writes the addresses of the status record and the links to a zeroed State.
func InitState(on device.Device, state, record uintptr, w device.Wiring) error {
	lanes := make([]Lane, w.Geometry.Lanes)
	for i := range lanes {
		offset := uintptr(i * w.Geometry.LaneBytes())
		for rank, link := range w.Links {
			peer := &lanes[i].Peers[rank]
			peer.Inbox, peer.Outbox = link.Inbox+offset, link.Outbox+offset
			if link.Pulls {
				peer.Pulls = 1
			}
		}
	}
	if err := on.Write(state+statusAt, bytesOf(record)); err != nil {
		return err
	}
	return on.Write(state+lanesAt, bytesOf(lanes...))
}
