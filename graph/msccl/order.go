package msccl

import (
	"fmt"
	"slices"

	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Fault is what is wrong with a file that is well formed. It wraps one of package plan's kinds of fault.
type Fault struct {
	error
	// Trail shows how it comes about, a step a line.
	Trail []string
}

func (f *Fault) Unwrap() error { return f.error }

func faultAt(where any, kind error, format string, args ...any) *Fault {
	return &Fault{error: fmt.Errorf("%v: %w: %s", where, kind, fmt.Sprintf(format, args...))}
}

func (f *Fault) with(trail ...string) *Fault {
	f.Trail = trail
	return f
}

// event is a step with the others that it follows.
type event struct {
	*step
	// previous is in its block, dependency on its GPU, and sender on its peer. Each may be nil.
	previous, dependency, sender *event
	// clears is the receive that frees the slot for its message, if that has been used before.
	clears *event
	// serial is its place in one order in which the steps can run, counted from 1.
	serial int
}

// transfer describes what a step does with a message.
func (e *event) transfer(isSent bool) string {
	switch {
	case isSent:
		return fmt.Sprintf("%v sends the channel's next message", e)
	case e.does(readsSource):
		return fmt.Sprintf("%v reduces the channel's next message with %v", e, e.source)
	}
	return fmt.Sprintf("%v stores the channel's next message in %v", e, e.destination)
}

type connection struct{ from, to, channel int }

// depth is the number of messages that a connection holds in the libraries for which files are written.
func (h *Header) depth() int {
	if h.Protocol == fifo.Simple {
		return 2
	}
	return 8
}

// order returns the steps in an order in which they can run. Each waits only for steps that are known
// beforehand, so if one order ends, all do.
func (f *File) order() ([]*event, error) {
	events, of := []*event{}, map[*step]*event{}
	for _, s := range f.steps() {
		e := &event{step: s}
		if s.index > 0 {
			e.previous = events[len(events)-1]
		}
		events, of[s] = append(events, e), e
	}
	for _, e := range events {
		if e.depID == none {
			continue
		}
		awaited := f.gpus[e.rank].blocks[e.depID].steps
		awaited = awaited[min(e.depStep, len(awaited)):]
		i := slices.IndexFunc(awaited, func(s *step) bool { return s.signals })
		if i < 0 {
			return nil, faultAt(e, plan.ErrDeadlock, "it waits for step %d of block %d, but no step from there on has hasdep=1", e.depStep, e.depID)
		}
		e.dependency = of[awaited[i]]
	}
	if err := pair(events, f.depth()); err != nil {
		return nil, err
	}
	return sorted(events)
}

// pair matches each connection's sends with its receives.
func pair(events []*event, depth int) error {
	const sent, received = 0, 1
	ends := [2]map[connection][]*event{{}, {}}
	var connections []connection
	for _, e := range events {
		for side, c := range [2]connection{sent: {e.rank, e.send, e.channel}, received: {e.recv, e.rank, e.channel}} {
			if !e.does([2]action{sends, receives}[side]) {
				continue
			}
			if earlier := ends[side][c]; earlier == nil {
				connections = append(connections, c)
			} else if earlier[0].block != e.block {
				return faultAt(e, plan.ErrRace, "block %d also uses channel %d from GPU %d to GPU %d, so their chunks can be mixed up",
					earlier[0].id, c.channel, c.from, c.to).with(earlier[0].transfer(side == sent), e.transfer(side == sent))
			}
			ends[side][c] = append(ends[side][c], e)
		}
	}
	for _, c := range connections {
		senders, receivers := ends[sent][c], ends[received][c]
		if len(senders) > len(receivers) {
			return faultAt(senders[len(receivers)], plan.ErrDeadlock, "GPU %d never receives its message on channel %d", c.to, c.channel)
		} else if len(receivers) > len(senders) {
			return faultAt(receivers[len(senders)], plan.ErrDeadlock, "GPU %d never sends it a message on channel %d", c.from, c.channel)
		}
		for i, e := range receivers {
			if e.sender = senders[i]; e.count != e.sender.count {
				return faultAt(e, plan.ErrResult, "it takes %d chunks, but %v sends %d", e.count, e.sender, e.sender.count)
			}
			if i >= depth {
				e.sender.clears = receivers[i-depth]
			}
		}
	}
	return nil
}

// sorted puts each event after all that it waits for, or finds a circle of waits.
func sorted(events []*event) ([]*event, error) {
	const beingVisited = -1
	var order, path []*event
	var visit func(e *event) error
	visit = func(e *event) error {
		switch {
		case e == nil || e.serial > 0:
			return nil
		case e.serial == beingVisited:
			return circle(path[slices.Index(path, e):])
		}
		e.serial, path = beingVisited, append(path, e)
		for _, awaited := range [...]*event{e.previous, e.dependency, e.sender, e.clears} {
			if err := visit(awaited); err != nil {
				return err
			}
		}
		order, path = append(order, e), path[:len(path)-1]
		e.serial = len(order)
		return nil
	}
	for _, e := range events {
		if err := visit(e); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// circle describes events of which each waits for the next, and the last for the first.
func circle(events []*event) error {
	var fault *Fault
	for i, e := range events {
		var wait string
		switch next := events[(i+1)%len(events)]; next {
		case e.previous:
			continue
		case e.dependency:
			wait = fmt.Sprint("waits for the signal of ", next)
		case e.sender:
			wait = fmt.Sprint("waits for the message of ", next)
		default:
			wait = fmt.Sprint("waits for a slot that is freed by ", next)
		}
		if fault == nil {
			fault = faultAt(e, plan.ErrDeadlock, "it %s, which cannot run before it", wait)
		}
		fault.Trail = append(fault.Trail, fmt.Sprint(e, " ", wait))
	}
	return fault
}
