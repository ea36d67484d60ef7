package enqueue

import (
	"slices"

	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/core/status"
	"tutti/device"
)

// Parts cuts a buffer into a part for each rank. Counts and offsets are in elements.
type Parts struct{ Counts, Offsets []uint64 }

// AddUneven adds an all-to-all whose parts differ. The call gives the buffers, the type and the stream.
func (g *Group) AddUneven(q *Queue, call *Call, sent, received Parts) error {
	if err := g.admit(q.options.IsBlocking); err != nil {
		return err
	}
	if err := checkType(call.Type); err != nil {
		return err
	}
	if me := q.options.Rank; sent.Counts[me] != received.Counts[me] {
		return fault.InvalidArgument.Errorf("rank %d sends itself %d elements, but receives %d", me, sent.Counts[me], received.Counts[me])
	}
	w := g.workFor(q)
	q.mutex.Lock()
	defer q.mutex.Unlock()
	// Empty parts are sent too, so that a rank which expects more is told.
	for peer := range q.options.Ranks {
		if err := q.addPair(w, call, peer, part{sent.Counts[peer], sent.Offsets[peer], true}, part{received.Counts[peer], received.Offsets[peer], true}); err != nil {
			return err
		}
	}
	return nil
}

type part struct {
	count, offset uint64
	exists        bool
}

// within returns the part's address. That in a null buffer stays null, for check to refuse.
func (p part) within(buffer uintptr, elements coll.Type) (uintptr, error) {
	size := uint64(elements.Size())
	if buffer == 0 || p.count == 0 {
		return 0, nil
	}
	if p.offset > status.MaxCount/size {
		return 0, fault.InvalidArgument.Errorf("displacement %d is more than any memory holds", p.offset)
	}
	return buffer + uintptr(p.offset*size), nil
}

// addPair adds what a call sends to one rank, and receives from it. The rank's own part is a copy, so
// that it cannot be paired with a send that the application has for itself.
func (q *Queue) addPair(w *work, call *Call, peer int, sent, received part) (err error) {
	elements := coll.Type(call.Type)
	send := Call{Kind: coll.Send, Count: sent.count, Type: call.Type, Rank: int32(peer), Stream: call.Stream, Depth: call.Depth}
	receive := send
	receive.Kind, receive.Count = coll.Recv, received.count
	if send.Send, err = sent.within(call.Send, elements); err != nil {
		return err
	}
	if receive.Recv, err = received.within(call.Recv, elements); err != nil {
		return err
	}
	if peer == q.options.Rank {
		if !sent.exists {
			return nil
		}
		return q.addOwnPart(w, &send, &receive)
	}
	if sent.exists {
		err = q.add(w, &send)
	}
	if err == nil && received.exists {
		err = q.add(w, &receive)
	}
	return err
}

func (q *Queue) addOwnPart(w *work, send, receive *Call) error {
	for _, err := range []error{q.usable(), q.check(send), q.check(receive)} {
		if err != nil {
			return err
		}
	}
	if !slices.Contains(w.Streams, send.Stream) {
		w.Streams = append(w.Streams, send.Stream)
	}
	return q.addLocal(w, device.Call{Input: send.Send, Output: receive.Recv, Bytes: send.Count * uint64(coll.Type(send.Type).Size())})
}
