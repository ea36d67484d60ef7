package gpu

import (
	"tutti/device"
	"tutti/transport/fifo"
)

func newStreamLaunch(burst *BurstLaunch, w device.Wiring) *StreamLaunch {
	g := w.Geometry
	s := &StreamLaunch{Burst: *burst, Slots: Shape{uint32(g.StreamOffset()), uint32(g.StreamSlotBytes)}, LaneBytes: uint32(g.BulkLaneBytes())}
	for peer, link := range w.Links[:min(len(w.Links), fifo.MaxBurstRanks)] {
		s.Incoming[peer], s.Outgoing[peer] = link.Incoming, link.Outgoing
	}
	return s
}

// launchStream launches one call alone, however the ranks have grouped it. A rank whose buffers the others can
// reach first offers to run it between those.
func (e *Encoder) launchStream(one []device.Call, to Launcher) error {
	c, launch := &one[0], &e.stream.Burst
	launch.Call, launch.IsCounted = encodeCall(c), e.launch.IsCounted
	if c.Base != 0 {
		launch.Call.DirectAt = Declines + 1
		e.placePrograms(one)
		if err := e.launchCalls(one, 0, to); err != nil {
			return err
		}
	} else if c.Direct != nil {
		launch.Call.DirectAt = Declines
	}
	warpBytes := fifo.StreamRows(int(launch.Ranks)) * fifo.StreamRowBytes
	return to.Launch(e.forRanks(KernelStream2), c.Lanes, min(32*c.SliceBytes/warpBytes, e.mostThreads), bytesOf(e.stream))
}
