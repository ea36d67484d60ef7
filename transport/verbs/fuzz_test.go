package verbs

import (
	"testing"

	"tutti/transport"
	"tutti/transport/fifo"
	"tutti/transport/verbs/ibv"
)

// A frame comes once for each part. It arrives once if it fits, and otherwise not at all.
func FuzzFrameInParts(f *testing.F) {
	const lanes, queues = 2, 4
	f.Add(uint16(1), uint16(1), uint32(7), uint32(slotBytes), transport.FrameBytes, queues, false)
	f.Add(uint16(0), uint16(1), uint32(0), uint32(1), transport.FrameBytes, 1, true)
	f.Add(uint16(lanes), uint16(0), uint32(0), uint32(0), 0, queues+1, false)
	f.Fuzz(func(t *testing.T, lane, hasMessage uint16, number, length uint32, received, parts int, isFlushed bool) {
		l := &link{slots: transport.Slots{Lanes: lanes, SlotBytes: slotBytes}, data: make([]*queue, queues), parts: make([]uint8, 2*lanes*fifo.SimpleDepth)}
		if isFlushed {
			l.flush = flush{qp: new(ibv.QP), landed: make([]transport.Frame, 0, 1)}
		}
		frame, sink := &transport.Frame{Lane: lane, HasMessage: hasMessage, Number: number, Bytes: length}, new(couple)
		err := l.take(frame, received, parts, sink)
		for part := 1; part < parts && err == nil; part++ {
			err = l.take(frame, received, parts, sink)
		}
		arrivals, fits := sink.arrived+len(l.flush.landed), l.slots.Incoming(frame)+int(length) <= l.slots.Bytes() && length <= slotBytes
		if err == nil && (arrivals != 1 || !fits || parts > queues) || err != nil && arrivals != 0 {
			t.Errorf("%+v in %d parts arrives %d times, with the error %v", frame, parts, arrivals, err)
		}
	})
}
