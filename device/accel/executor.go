package accel

import (
	"cmp"
	"encoding/binary"

	"tutti/core/fault"
	"tutti/core/status"
	"tutti/device"
	"tutti/device/gpu"
	"tutti/transport/fifo"
)

// executor launches one communicator's kernels.
type executor struct {
	*Device
	Kernels
	state   *gpu.Store
	proxy   device.Proxy
	record  pinnedRecord
	encoder *gpu.Encoder
	order

	// handover passes a batch between its streams, and aside is the stream for a batch that must
	// keep out of them. Few programs need aside, and each stream takes one of the GPU's few queues.
	handover     Event
	aside        stream
	destroyAside func()

	// The current batch's stream, and whether that is being captured.
	stream     stream
	isCaptured bool
}

// NewExecutor implements device.Device.
func (d *Device) NewExecutor(w device.Wiring) (device.Executor, error) {
	e := &executor{Device: d, proxy: w.Proxy, ordersReplays: w.OrderReplays}
	var err error
	if e.Kernels, err = d.kernels(); err != nil {
		return nil, err
	}
	if e.record, err = d.takeRecord(); err != nil {
		return nil, err
	}
	if e.state, err = gpu.NewStore(storeMemory{d}, e.record.onDevice, w); err != nil {
		d.returnRecord(e.record)
		return nil, err
	}
	e.encoder = gpu.NewEncoder(e.state, w)
	err = d.Within(func() error {
		return cmp.Or(e.api.Check(e.api.EventCreate(&e.handover, disableTiming), "EventCreate"),
			e.api.Check(e.api.EventCreate(&e.latest, disableTiming), "EventCreate"))
	})
	if err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *executor) Seat(remote fifo.Remote) (int, error) { return e.encoder.Seat(remote) }

func (e *executor) Status() *status.Record { return &e.record.get().status }

func (e *executor) IsCaptured() bool { return e.record.get().graphs.Load() > 0 }

// Start launches in the batch's first stream, after its other streams.
func (e *executor) Start(batch *device.Batch, isAside bool) error {
	if e.proxy != nil {
		e.proxy.Wake()
	}
	previous, err := e.Visit()
	if err != nil {
		return err
	}
	defer e.Leave(previous)
	capture, err := e.commonCapture(batch.Streams)
	if err != nil {
		return err
	}
	if err := e.gatherStreams(batch.Streams, isAside); err != nil {
		return err
	}
	if e.isCaptured = capture.ID != 0; e.isCaptured {
		return e.launchInGraph(batch, capture)
	}
	return e.launchInOrder(batch)
}

func (e *executor) commonCapture(streams []stream) (Capture, error) {
	first, err := e.api.CaptureOf(streams[0], false)
	for _, s := range streams[1:] {
		other, otherErr := e.api.CaptureOf(s, false)
		if err = cmp.Or(err, otherErr); err == nil && other.ID != first.ID {
			err = fault.InvalidUsage.Errorf("a group's streams for one communicator must all be in one graph capture, or all in none")
		}
	}
	if err != nil {
		return first, device.Refusal{Cause: err}
	}
	return first, nil
}

func (e *executor) gatherStreams(streams []stream, isAside bool) error {
	e.stream = streams[0]
	if isAside {
		if e.aside == 0 {
			var err error
			if e.aside, e.destroyAside, err = e.NewStream(); err != nil {
				return err
			}
		}
		e.stream = e.aside
	}
	for _, s := range streams {
		if err := e.handOver(s, e.stream); err != nil {
			return err
		}
	}
	return nil
}

// handOver makes one stream wait for what another holds now.
func (e *executor) handOver(from, to stream) error {
	if from == to {
		return nil
	}
	return cmp.Or(e.api.recordEvent(e.handover, from), e.api.WaitEvent(to, e.handover, 0))
}

func (e *executor) Join(batch *device.Batch) error {
	if len(batch.Streams) == 1 && batch.Streams[0] == e.stream {
		return nil
	}
	previous, err := e.Visit()
	if err != nil {
		return err
	}
	defer e.Leave(previous)
	for _, s := range batch.Streams {
		err = cmp.Or(err, e.handOver(e.stream, s))
	}
	return err
}

// Launch implements gpu.Launcher.
func (e *executor) Launch(kernel gpu.Kernel, blocks, threads int, parameter []byte) error {
	runsCalls := kernel.RunsCalls()
	err := e.vendor.Launch(e.Functions[kernel], e.stream, blocks, threads, e.CanOverlap && runsCalls, parameter)
	if err == nil && runsCalls && !e.isCaptured {
		e.launchedBlocks += uint32(blocks)
	}
	return err
}

// AwaitGate implements gpu.Launcher.
func (e *executor) AwaitGate(address uintptr) error {
	return e.vendor.WaitCounter(e.stream, address, 1)
}

// IsIdle is also true once the context has failed or is gone, for then nothing runs in it.
func (e *executor) IsIdle() bool {
	var finished [4]byte
	isReplaying := false
	err := e.Within(func() error {
		isReplaying = e.IsCaptured() && e.api.EventQuery(e.latest) == errorNotReady
		return e.Read(finished[:], e.state.Address+gpu.FinishedBlocksAt)
	})
	return err != nil || !isReplaying && binary.LittleEndian.Uint32(finished[:]) == e.launchedBlocks
}

func (e *executor) Close() {
	_ = e.Within(func() error {
		for _, ev := range []Event{e.handover, e.latest} {
			if ev != 0 {
				e.api.EventDestroy(ev)
			}
		}
		return nil
	})
	if e.aside != 0 {
		e.destroyAside()
	}
	e.state.Close()
	e.returnRecord(e.record)
}
