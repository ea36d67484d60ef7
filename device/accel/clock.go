package accel

import (
	"cmp"
	"time"

	"tutti/device"
)

// Stamp implements timeline.Clock, as an event.
func (d *Device) Stamp(s uintptr) (uintptr, error) {
	var e Event
	err := d.Within(func() error {
		if err := d.api.Check(d.api.EventCreate(&e, 0), "EventCreate"); err != nil {
			return err
		}
		return d.api.recordEvent(e, device.Stream(s))
	})
	return uintptr(e), err
}

// Now implements timeline.Clock.
func (d *Device) Now() (uintptr, error) {
	s, destroy, err := d.NewStream()
	if err != nil {
		return 0, err
	}
	defer destroy()
	stamp, err := d.Stamp(uintptr(s))
	return stamp, cmp.Or(err, d.Within(func() error { return d.api.Check(d.api.StreamSynchronize(s), "StreamSynchronize") }))
}

// Between implements timeline.Clock.
func (d *Device) Between(earlier, later uintptr) (time.Duration, bool) {
	var milliseconds float32
	err := d.Within(func() error {
		return d.api.Check(d.api.EventElapsedTime(&milliseconds, Event(earlier), Event(later)), "EventElapsedTime")
	})
	return time.Duration(float64(milliseconds) * 1e6), err == nil
}

// Drop implements timeline.Clock.
func (d *Device) Drop(stamp uintptr) { d.Undoing(func() { d.api.EventDestroy(Event(stamp)) })() }
