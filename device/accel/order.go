package accel

import (
	"cmp"
	"slices"

	"tutti/device"
	"tutti/device/gpu"
)

// order keeps a communicator's calls and replays in the order issued, whatever their streams.
//
// While no graph exists, calls in one stream cost nothing. A call in another stream waits for the
// count of finished blocks, which does not need the earlier stream to exist still.
//
// Replays happen without the library. So while a graph exists, every call and every replay waits for
// one event and then records it; the driver resolves those in the order in which they are issued.
type order struct {
	ordersReplays bool
	latest        Event
	// launchedBlocks is what the count of finished blocks will reach, and lastStream their stream's id.
	hasLaunched    bool
	launchedBlocks uint32
	lastStream     uint64
	// captures holds the latest ones. No driver says when a capture has ended.
	captures []capture
}

// capture is what a communicator has put into one graph.
type capture struct {
	id uint64
	// The last kernel, its stream, and the node that records the event after it.
	kernel, recorder Node
	stream           stream
}

const rememberedCaptures = 64

func (e *executor) launchInOrder(batch *device.Batch) error {
	id, err := e.vendor.StreamID(e.stream)
	if err != nil {
		return err
	}
	isAmongReplays := e.ordersReplays && e.IsCaptured()
	if isAmongReplays {
		err = e.api.WaitEvent(e.stream, e.latest, 0)
	} else if id != e.lastStream && e.hasLaunched {
		err = e.awaitLaunched(e.stream)
	}
	if err != nil {
		return err
	}
	e.lastStream, e.hasLaunched = id, true
	if err := e.encoder.Encode(batch, true, e); err != nil || !isAmongReplays {
		return err
	}
	return e.api.recordEvent(e.latest, e.stream)
}

func (e *executor) awaitLaunched(s stream) error {
	return e.vendor.WaitCounter(s, e.state.Address+gpu.FinishedBlocksAt, e.launchedBlocks)
}

func (e *executor) launchInGraph(batch *device.Batch, info Capture) error {
	return e.Within(func() error {
		c, err := e.joinCapture(info)
		if err != nil {
			return err
		}
		if c.kernel != 0 && c.stream != e.stream {
			if err := e.api.Check(e.api.StreamUpdateCaptureDependencies(e.stream, &c.kernel, 1, 0), "StreamUpdateCaptureDependencies"); err != nil {
				return err
			}
		}
		if err := e.encoder.Encode(batch, false, e); err != nil {
			return err
		}
		if info, err = e.api.CaptureOf(e.stream, true); err != nil {
			return err
		}
		previous := c.kernel
		c.kernel, c.stream = info.tip, e.stream
		switch {
		case !e.ordersReplays:
			return nil
		case previous == 0:
			return e.api.Check(e.api.GraphAddEventRecordNode(&c.recorder, info.Graph, &c.kernel, 1, e.latest), "GraphAddEventRecordNode")
		}
		// One recorder moves along behind the last kernel, so that a graph of calls stays a chain.
		return cmp.Or(e.api.Check(e.api.GraphAddDependencies(info.Graph, &c.kernel, &c.recorder, 1), "GraphAddDependencies"),
			e.api.Check(e.api.GraphRemoveDependencies(info.Graph, &previous, &c.recorder, 1), "GraphRemoveDependencies"))
	})
}

// joinCapture prepares a graph for the communicator's first call in it.
func (e *executor) joinCapture(info Capture) (*capture, error) {
	if i := slices.IndexFunc(e.captures, func(c capture) bool { return c.id == info.ID }); i >= 0 {
		return &e.captures[i], nil
	}
	if e.ordersReplays && !e.IsCaptured() && e.hasLaunched {
		if err := e.recordLaunched(); err != nil {
			return nil, err
		}
	}
	if err := e.CountIn(info.Graph, e.record.onHost+graphsAt); err != nil {
		return nil, err
	}
	if e.ordersReplays {
		if err := e.vendor.WaitInGraph(e.stream, info.Graph, e.latest); err != nil {
			return nil, err
		}
	}
	e.captures = append(e.captures[max(0, len(e.captures)-rememberedCaptures):], capture{id: info.ID})
	return &e.captures[len(e.captures)-1], nil
}

// recordLaunched makes the event stand for the calls that were launched without it.
func (e *executor) recordLaunched() error {
	s, destroy, err := e.NewStream()
	if err != nil {
		return err
	}
	defer destroy()
	return cmp.Or(e.awaitLaunched(s), e.api.recordEvent(e.latest, s))
}
