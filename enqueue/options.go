package enqueue

import (
	"strings"

	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
	"tutti/graph/choice"
)

// CallOptions is what an ncclCollConfig_t asks of one collective.
type CallOptions struct {
	Tuning
	// LaunchEvent is a cudaEvent_t to record for the launch, or 0.
	LaunchEvent uintptr
}

// Tuning is the options that all ranks give alike. A number of 0 is unset.
type Tuning struct {
	MinBlocks, MaxBlocks, MaxMulticastBlocks int
	// ClusterSize has no effect.
	ClusterSize int
	// Selection is for config.ReadWays. With IsForced, a call that cannot follow it is refused.
	Selection string
	IsForced  bool
	// Frugal, if set, overrides Options.IsFrugal.
	Frugal config.Switch
}

type tunedCall struct {
	choice.Call
	Tuning
	isLocal bool
}

type tunedRoute struct {
	route
	microseconds float64
}

// tunedTime is the prediction for the call at a place in its batch.
type tunedTime struct {
	place        int
	microseconds float64
}

// addTuned is the end of addCollective for a call that the planner's own choice may not suit.
func (q *Queue) addTuned(w *work, c device.Call, call *Call) error {
	var options CallOptions
	if call.Options != nil {
		options = *call.Options
	}
	if err := w.checkLaunchEvent(options.LaunchEvent); err != nil {
		return err
	}
	key := tunedCall{choiceFor(&c), options.Tuning, q.options.Ranks == 1 || c.Bytes == 0}
	r, err := q.tunedRoute(&key)
	if err != nil {
		return err
	}
	if options.LaunchEvent != 0 {
		w.launchEvent, w.launchEventStream = options.LaunchEvent, call.Stream
	}
	if !key.isLocal || makeLocal(&c) {
		w.tunedTimes = append(w.tunedTimes, tunedTime{len(w.Calls), r.microseconds})
		w.Calls = append(w.Calls, r.applyTo(c))
	}
	return nil
}

// tunedRoute is the planner's look-up for a call with options. The key's text need not outlast the call.
func (q *Queue) tunedRoute(key *tunedCall) (tunedRoute, error) {
	if r, isKnown := q.tunedRoutes[*key]; isKnown {
		return r, nil
	}
	kept := *key
	kept.Selection = strings.Clone(key.Selection)
	best, err := q.chooseTuned(kept)
	if err != nil {
		return tunedRoute{}, err
	}
	q.log.Info(diag.Tuning, "%v of %d bytes with options: %v %v on %d lanes, predicted %.1f us",
		kept.Kind, kept.Bytes, best.Family, best.Protocol, best.Lanes, best.Microseconds)
	var r route
	if kept.isLocal {
		r, err = q.planner.route(best, 0)
	} else {
		r, err = q.planner.routeOf(kept.Call, best)
	}
	if err != nil {
		return tunedRoute{}, err
	}
	if len(q.tunedRoutes) == maxRoutes {
		clear(q.tunedRoutes)
	}
	q.tunedRoutes[kept] = tunedRoute{r, best.Microseconds}
	return q.tunedRoutes[kept], nil
}

func (q *Queue) chooseTuned(call tunedCall) (choice.Option, error) {
	wish := choice.Wish{
		MinLanes: call.MinBlocks, MaxLanes: call.MaxBlocks, MaxMulticastLanes: call.MaxMulticastBlocks,
		IsFrugal: call.Frugal.Or(q.options.IsFrugal),
	}
	if lanes := config.TighterLimit(q.narrower.Lanes(), call.MaxBlocks); call.MinBlocks > lanes {
		q.log.Info(diag.Tuning, "config.minCTAs %d is lowered to %d, the most that the call may have", call.MinBlocks, lanes)
	}
	if call.ClusterSize != 0 {
		q.log.Info(diag.Tuning, "config.cgaClusterSize has no effect")
	}
	ways, err := config.ReadWays(call.Selection)
	if err == nil && ways != 0 && !call.isLocal {
		if wish.Ways = q.narrower.Allowed(call.Call, ways); wish.Ways == 0 && q.narrower.IsForced(call.Call) {
			q.log.Info(diag.Tuning, "NCCL_ALGO or NCCL_PROTO overrides config.algSelection %q", call.Selection)
		} else if best, isMet := q.narrower.Best(call.Call, wish); isMet && wish.Ways != 0 {
			return best, nil
		} else {
			err = fault.InvalidArgument.Errorf("none of these can run this %v here", call.Kind)
		}
	}
	if err != nil && call.IsForced {
		return choice.Option{}, fault.InvalidArgument.Errorf("config.algSelection %q: %v; with forceAlgSelection 0 another is used", call.Selection, err)
	} else if err != nil {
		q.log.Info(diag.Tuning, "config.algSelection %q is passed over: %v", call.Selection, err)
	}
	if wish.Ways = 0; call.isLocal {
		return q.narrower.Copy(call.Bytes, wish), nil
	}
	best, _ := q.narrower.Best(call.Call, wish)
	return best, nil
}

// checkLaunchEvent returns why a batch cannot take a call's event, or nil.
func (w *work) checkLaunchEvent(event uintptr) error {
	switch {
	case event == 0:
		return nil
	case w.queue.gpu == nil:
		return fault.InvalidArgument.Errorf("config.launchCompletionEvent needs a GPU, and the communicator is on host memory")
	case w.launchEvent != 0:
		return fault.InvalidUsage.Errorf("a group holds at most one config.launchCompletionEvent for a communicator")
	}
	return nil
}
