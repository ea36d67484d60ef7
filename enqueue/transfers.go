package enqueue

import "tutti/core/coll"

// addAsTransfers adds a Gather, a Scatter or an AlltoAll as sends and receives.
func (q *Queue) addAsTransfers(w *work, call *Call) error {
	if options := call.Options; options != nil && options.LaunchEvent != 0 {
		if err := w.checkLaunchEvent(options.LaunchEvent); err != nil {
			return err
		}
		w.launchEvent, w.launchEventStream = options.LaunchEvent, call.Stream
	}
	me, root := q.options.Rank, int(call.Rank)
	for peer := range q.options.Ranks {
		sent := part{call.Count, uint64(peer) * call.Count, true}
		received := sent
		switch call.Kind {
		case coll.Gather:
			sent.offset, sent.exists, received.exists = 0, peer == root, me == root
		case coll.Scatter:
			received.offset, received.exists, sent.exists = 0, peer == root, me == root
		}
		if err := q.addPair(w, call, peer, sent, received); err != nil {
			return err
		}
	}
	return nil
}

// mayRunAsTransfers reports whether addAsTransfers can take a checked call. An empty collective must stay unseen by the peers.
func mayRunAsTransfers(call *Call) bool {
	return call.Count > 0 &&
		(call.Kind == coll.Gather || call.Kind == coll.Scatter || call.Kind == coll.AlltoAll)
}
