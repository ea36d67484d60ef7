package enqueue

import (
	"cmp"

	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/graph/choice"
)

// Simulate is End without starting the calls. It returns the microseconds that the cost model gives the
// slowest communicator.
func (g *Group) Simulate() (microseconds float64, err error) {
	defer g.reset()
	if len(g.jobs) > 0 {
		g.Fail(fault.InvalidUsage.Errorf("a simulated group can hold only collectives, sends and receives"))
	}
	for _, w := range g.works {
		w.queue.mutex.Lock()
		if g.Fail(cmp.Or(w.queue.usable(), w.pairWithSelf())); g.failure == nil {
			microseconds = max(microseconds, w.predict())
		}
		w.queue.mutex.Unlock()
	}
	return microseconds, g.drop()
}

// predict adds up a batch's calls, which share one launch, and its transfers, which take another.
func (w *work) predict() (microseconds float64) {
	chooser, ranks := w.queue.options.Chooser, uint64(w.queue.options.Ranks)
	launch := chooser.Copy(0).Microseconds
	tuned := w.tunedTimes
	for i := range w.Calls {
		var time float64
		switch c := &w.Calls[i]; {
		case len(tuned) > 0 && tuned[0].place == i:
			time, tuned = tuned[0].microseconds, tuned[1:]
		case c.IsLocal:
			time = chooser.Copy(c.Bytes).Microseconds
		default:
			time = chooser.Options(choiceFor(c))[0].Microseconds
		}
		if microseconds += time; i > 0 {
			microseconds -= launch
		}
	}
	if len(w.Transfers) == 0 {
		return microseconds
	}
	// The transfers run at once, as those of an all-to-all with as many bytes do.
	bytes := map[bool]uint64{}
	for _, t := range w.Transfers {
		bytes[t.IsSend] += t.Bytes
	}
	part := max(bytes[true], bytes[false])/(ranks-1) + 1
	return microseconds + chooser.Options(choice.Call{Kind: coll.AlltoAll, Bytes: part})[0].Microseconds
}
