package cuda

import (
	"sync"

	"tutti/device"
)

// RecordEvent records an event of the application's in a stream.
func (d *Device) RecordEvent(e uintptr, s device.Stream) error {
	return d.within(func() error { return recordEvent(event(e), s) })
}

// IsCapturing reports whether a stream's work goes into a graph.
func (d *Device) IsCapturing(s device.Stream) (isCapturing bool) {
	_ = d.within(func() error {
		info, err := captureOf(s, false)
		isCapturing = info.id != 0
		return err
	})
	return isCapturing
}

// launchOrder is the place, in its stream, just ahead of a device's latest launch.
type launchOrder struct {
	mutex sync.Mutex
	// An event cannot lead into or out of a capture, so those have a mark of their own.
	eager, captured launchMark
}

type launchMark struct {
	event   event
	capture uint64
}

// launchOrders holds a *launchOrder for each *Device.
var launchOrders sync.Map

// KeepLaunchOrder holds a stream until the work ahead of all the launches that it was called for
// earlier has ended. Those launches then start first, and may still run alongside the stream's.
func (d *Device) KeepLaunchOrder(s device.Stream) error {
	known, _ := launchOrders.LoadOrStore(d, new(launchOrder))
	order := known.(*launchOrder)
	order.mutex.Lock()
	defer order.mutex.Unlock()
	return d.within(func() error {
		info, err := captureOf(s, false)
		mark := &order.eager
		if info.id != 0 {
			mark = &order.captured
		}
		const disableTiming = 2
		switch {
		case err != nil:
		case mark.event == 0:
			err = cu.EventCreate(&mark.event, disableTiming).of("cuEventCreate")
		case mark.capture == info.id:
			err = waitEvent(s, mark.event, 0)
		}
		if err != nil {
			return err
		}
		mark.capture = info.id
		return recordEvent(mark.event, s)
	})
}
