package netplugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/core/plugin"
	"tutti/transport"
)

// reducer is a session with a CollNet plugin.
type reducer struct {
	*session
	canReduce          [coll.Types][coll.Min + 1]bool
	iallreduce, iflush plugin.Function
	// users counts the owner, and each Join that is still in the plugin.
	users atomic.Int32
}

func newSwitch(s *session) *reducer {
	r := &reducer{session: s, iallreduce: s.table.Function(collIallreduce), iflush: s.table.Function(collIflush)}
	r.users.Store(1)
	s.setUp.run(func() {
		for elements := range r.canReduce {
			for op := range r.canReduce[elements] {
				s.shared.number = 0
				result := s.call(collReduceSupport, uintptr(elements), uintptr(op), plugin.Address(&s.shared.number))
				r.canReduce[elements][op] = result == 0 && s.shared.number != 0
			}
		}
	})
	return r
}

func (r *reducer) CanReduce(elements coll.Type, op coll.Op) bool {
	return elements < coll.Types && op <= coll.Min && r.canReduce[elements][op]
}

func (r *reducer) Close() {
	if r.users.Add(-1) == 0 {
		r.close()
	}
}

// Join leaves its work behind if it is cancelled, since a plugin's connect blocks and cannot be interrupted.
// That work ends itself if connect ever returns, and touches no slot.
func (r *reducer) Join(ctx context.Context, member transport.Member) (transport.Team, error) {
	if err := r.check(member.Port, member.Slots); err != nil {
		return nil, err
	}
	t := &team{reducer: r, slots: member.Slots, setUp: startThread(r.options.Enter)}
	t.queue = queue{session: r.session, post: t.reduce, test: r.table.Function(collTest)}
	if member.Slots.IsOnGPU {
		t.queue.flush = t.flush
	}
	connected := make(chan error)
	r.users.Add(1)
	go func() {
		err := fault.Guard(func() error { return t.connect(ctx, member) })
		select {
		case connected <- err:
		case <-ctx.Done():
			t.Close()
			r.Close()
		}
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-connected:
		defer r.Close()
		if err == nil {
			err = t.setUp.do(func() error { return t.queue.registerSlots(r.session, member.Port, member.Slots) })
		}
		if err != nil {
			t.Close()
			return nil, fmt.Errorf("joining the switch of %s: %w", r.Name(), err)
		}
		return t, nil
	}
}

type team struct {
	reducer *reducer
	slots   transport.Slots
	queue   queue
	// setUp is not the session's, which a connect that never returns would hold.
	setUp   thread
	failure error
}

// connect takes part in Gather even if it cannot listen, so that all members fail.
func (t *team) connect(ctx context.Context, member transport.Member) error {
	r := t.reducer
	mine := plugin.New[handle]()
	defer plugin.Free(mine)
	var listener uintptr
	var offer []byte
	failure := t.setUp.do(func() (err error) {
		listener, err = r.listen(member.Port, mine)
		return err
	})
	if failure == nil {
		offer = mine[:]
		defer t.setUp.run(func() { r.call(collCloseListen, listener) })
	}
	offers, err := member.Gather(ctx, slices.Clone(offer))
	if err = cmp.Or(failure, err); err != nil {
		return err
	}
	handles, addresses := plugin.NewSlice[handle](len(offers)), plugin.NewSlice[uintptr](len(offers))
	defer plugin.Free(&handles[0])
	defer plugin.Free(&addresses[0])
	for index, offer := range offers {
		if len(offer) != len(mine) {
			return fault.Remote.Errorf("member %d has no handle", index)
		}
		handles[index], addresses[index] = handle(offer), plugin.Address(&handles[index])
	}
	return t.setUp.do(func() (err error) {
		t.queue.comm, err = r.create("connect", fnConnect, plugin.Address(&addresses[0]), uintptr(len(offers)), uintptr(member.Index), listener)
		if err == nil && t.queue.comm == 0 {
			return fault.System.Errorf("the plugin's connect has made no group")
		}
		return err
	})
}

func (t *team) reduce(c *connection, work *transfer) error {
	f := &work.frame
	return t.reducer.iallreduce.Call(c.comm, t.slots.Address+uintptr(t.slots.Outgoing(f)), work.address,
		uintptr(int(f.Bytes)/work.elements.Size()), uintptr(work.elements), uintptr(work.op), c.region, c.region,
		plugin.Address(&t.reducer.shared.request)).Of("iallreduce")
}

func (t *team) flush(c *connection, work *transfer) error {
	return t.reducer.iflush.Call(c.comm, work.address, uintptr(work.frame.Bytes), c.region, plugin.Address(&t.reducer.shared.request)).Of("iflush")
}

func (t *team) Reduce(f *transport.Frame, elements coll.Type, op coll.Op) bool {
	if t.queue.isFull() {
		return false
	}
	if t.failure == nil && (!t.reducer.CanReduce(elements, op) || int(f.Bytes)%elements.Size() != 0) {
		t.failure = fault.Internal.Errorf("the switch of %s has no %v for %d bytes of %v", t.reducer.Name(), op, f.Bytes, elements)
	}
	if t.failure == nil {
		t.queue.push(transfer{frame: *f, address: t.slots.Address + uintptr(t.slots.Incoming(f)), elements: elements, op: op})
		t.failure = t.queue.start()
	}
	return true
}

func (t *team) Progress(sink transport.Sink) (hasMoved bool, err error) {
	if t.failure != nil {
		return false, t.failure
	}
	q := &t.queue
	before := q.posted + q.landed + q.popped
	t.failure = q.advance()
	for work := q.oldest(); work != nil; work = q.oldest() {
		sink.Sent(&work.frame)
		sink.Arrived(&work.frame)
		q.pop()
	}
	return q.posted+q.landed+q.popped != before, t.failure
}

func (t *team) Close() {
	t.setUp.run(func() { t.queue.close(t.reducer.session, collClose) })
	t.setUp.stop()
}
