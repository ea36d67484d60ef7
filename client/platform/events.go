package platform

// Event is a CUevent.
type Event uintptr

// NewEvent returns an event without timing.
func (*GPU) NewEvent() (Event, error) { return cuOut[Event]("cuEventCreate", eventDisableTiming) }

// Await makes a stream wait for the event's latest record.
func (e Event) Await(stream Stream) error { return cu("cuStreamWaitEvent", stream, uintptr(e), 0) }
