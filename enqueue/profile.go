package enqueue

import (
	"tutti/core/coll"
	"tutti/core/plugin/profiler"
	"tutti/device"
)

// Profile reports the queue's calls to a profiler, unless that is nil, until the queue is closed.
func (q *Queue) Profile(session *profiler.Session) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.profiler = session
}

// profile is what a profiler has been told of a batch. Each communicator of a group has a group API
// event of its own, since another thread may end any of them, and its events with it.
type profile struct {
	groupAPI profiler.Event
	calls    []profiledCall
}

type profiledCall struct {
	profiler.Call
	api, event profiler.Event
}

func (q *Queue) addProfiled(w *work, call *Call) error {
	c := profiledCall{
		Kind: call.Kind, Send: call.Send, Recv: call.Recv, Count: call.Count, Type: coll.Type(call.Type),
		Rank: int(call.Rank), Stream: uintptr(call.Stream), IsCaptured: q.gpu != nil && q.gpu.IsCapturing(call.Stream),
	}
	if w.profile.groupAPI == 0 {
		w.profile.groupAPI = q.profiler.StartGroupAPI(int(call.Depth)+1, c.IsCaptured)
	}
	c.api = q.profiler.StartCallAPI(w.profile.groupAPI, &c.Call)
	defer q.profiler.Stop(c.api)
	calls, transfers := len(w.Calls), len(w.Transfers)
	if err := q.addChecked(w, call); err != nil {
		return err
	}
	switch {
	case len(w.Calls) > calls:
		added := &w.Calls[calls]
		c.Algorithm, c.Protocol, c.Lanes = q.algorithmOf(added), added.Protocol.String(), added.Lanes
	case len(w.Transfers) > transfers:
		c.Lanes = w.Transfers[transfers].Lanes
	case call.Kind < coll.Collectives:
		return nil
	}
	w.profile.calls = append(w.profile.calls, c)
	return nil
}

func (q *Queue) algorithmOf(call *device.Call) string {
	for algorithm, programs := range q.planner.programs {
		if programs == call.Programs {
			return algorithm.Family.String()
		}
	}
	return ""
}

func (w *work) startProfiled() error {
	session, p := w.queue.profiler, &w.profile
	session.ReachGroupEnd(p.groupAPI)
	if len(p.calls) == 0 {
		return w.launch()
	}
	group := session.StartGroup()
	for i := range p.calls {
		p.calls[i].event = session.StartCall(group, p.calls[i].api, &p.calls[i].Call)
	}
	launch := session.StartLaunch(p.groupAPI, uintptr(w.Streams[0]))
	err := w.launch()
	session.Stop(launch)
	for i := range p.calls {
		session.Stop(p.calls[i].event)
	}
	session.Stop(group)
	return err
}

// endProfile follows a batch that was started or dropped. The queue's mutex is held.
func (w *work) endProfile() {
	if session := w.queue.profiler; session != nil {
		session.Stop(w.profile.groupAPI)
	}
	w.profile = profile{calls: w.profile.calls[:0]}
}
