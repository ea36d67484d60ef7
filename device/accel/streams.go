package accel

import (
	"sync"
	"sync/atomic"

	"tutti/device"
	"tutti/device/host"
)

// NewStream returns a stream that waits for no other, and the function that destroys it.
func (d *Device) NewStream() (s device.Stream, destroy func(), err error) {
	err = d.Within(func() (err error) {
		s, err = d.vendor.CreateStream(streamNonBlocking)
		return err
	})
	return s, func() { d.vendor.Release(d.Undoing(func() { d.api.StreamDestroy(s) })) }, err
}

// CountIn adds one to an int64 in host memory, and takes it off again when a graph, its instances and
// their launches are all gone. It is called from Within.
func (d *Device) CountIn(g Graph, counter uintptr) error {
	var object uintptr
	if err := d.api.Check(d.api.UserObjectCreate(&object, counter, countDown(), 1, noDestructorSync), "UserObjectCreate"); err != nil {
		return err
	}
	host.At[atomic.Int64](counter).Add(1)
	return d.api.Check(d.api.GraphRetainUserObject(g, object, 1, moveToGraph), "GraphRetainUserObject")
}

// RecordEvent records an event of the application's in a stream.
func (d *Device) RecordEvent(e uintptr, s device.Stream) error {
	return d.Within(func() error { return d.api.recordEvent(Event(e), s) })
}

// IsCapturing reports whether a stream's work goes into a graph.
func (d *Device) IsCapturing(s device.Stream) (isCapturing bool) {
	_ = d.Within(func() error {
		info, err := d.api.CaptureOf(s, false)
		isCapturing = info.ID != 0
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
	event   Event
	capture uint64
}

// KeepLaunchOrder holds a stream until the work ahead of all the launches that it was called for
// earlier has ended. Those launches then start first, and may still run alongside the stream's.
func (d *Device) KeepLaunchOrder(s device.Stream) error {
	order := &d.launchOrder
	order.mutex.Lock()
	defer order.mutex.Unlock()
	return d.Within(func() error {
		info, err := d.api.CaptureOf(s, false)
		mark := &order.eager
		if info.ID != 0 {
			mark = &order.captured
		}
		switch {
		case err != nil:
		case mark.event == 0:
			err = d.api.Check(d.api.EventCreate(&mark.event, disableTiming), "EventCreate")
		case mark.capture == info.ID:
			err = d.api.WaitEvent(s, mark.event, 0)
		}
		if err != nil {
			return err
		}
		mark.capture = info.ID
		return d.api.recordEvent(mark.event, s)
	})
}
