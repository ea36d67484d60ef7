package enqueue

import (
	"slices"

	"tutti/core/coll"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/status"
	"tutti/device"
	"tutti/graph/choice"
)

// Call is a call's arguments, unchecked.
type Call struct {
	Kind       coll.Kind
	Send, Recv uintptr
	Count      uint64
	Type, Op   int32
	// Rank is the root, or the peer.
	Rank   int32
	Stream device.Stream
	// Depth is the number of groups that are open around the call.
	Depth int32
	// Options is nil unless a collective has some.
	Options *CallOptions
	// File is the handle of the algorithm file that the program has named, or 0.
	File int32
}

// add checks a call and adds it to a batch. On an error the batch is unchanged.
func (q *Queue) add(w *work, call *Call) error {
	if err := q.usable(); err != nil {
		return err
	}
	if err := q.check(call); err != nil {
		return err
	}
	if q.options.AsTransfers && mayRunAsTransfers(call) {
		return q.addAsTransfers(w, call)
	}
	subsystem := diag.Coll
	if call.Kind >= coll.Collectives {
		subsystem = diag.P2P
	}
	if diag.Enabled(subsystem) {
		q.log.Info(subsystem, "%v: sendbuff %#x recvbuff %#x count %d datatype %d op %d root %d commId %s [nranks=%d] stream %#x",
			call.Kind, call.Send, call.Recv, call.Count, call.Type, call.Op, call.Rank, q.options.Name, q.options.Ranks, call.Stream)
	}
	if q.profiler != nil {
		return q.addProfiled(w, call)
	}
	return q.addChecked(w, call)
}

func (q *Queue) addChecked(w *work, call *Call) (err error) {
	if call.Kind >= coll.Collectives {
		err = q.addTransfer(w, call)
	} else {
		err = q.addCollective(w, call)
	}
	if err == nil && !slices.Contains(w.Streams, call.Stream) {
		w.Streams = append(w.Streams, call.Stream)
	}
	return err
}

func checkType(datatype int32) error {
	if datatype < 0 || datatype >= int32(coll.Types) {
		return fault.InvalidArgument.Errorf("datatype %d is not one of 0 to %d", datatype, coll.Types-1)
	}
	return nil
}

func (q *Queue) check(call *Call) error {
	if err := checkType(call.Type); err != nil {
		return err
	}
	if call.Rank < 0 || int(call.Rank) >= q.options.Ranks {
		argument := "root"
		if call.Kind >= coll.Collectives {
			argument = "peer"
		}
		return fault.InvalidArgument.Errorf("%s %d is not a rank of 0 to %d", argument, call.Rank, q.options.Ranks-1)
	}
	if call.Count > status.MaxCount/uint64(coll.Type(call.Type).Size()) {
		return fault.InvalidArgument.Errorf("count %d is more than any memory holds", call.Count)
	}
	if call.Count == 0 {
		return nil
	}
	input, output := call.Kind.Extent(q.options.Ranks, int(call.Rank) == q.options.Rank)
	if input > 0 {
		if err := q.CheckBuffer("sendbuff", call.Send); err != nil {
			return err
		}
	}
	if output > 0 {
		return q.CheckBuffer("recvbuff", call.Recv)
	}
	return nil
}

// CheckBuffer refuses a null buffer, and with NCCL_CHECK_POINTERS any that the device cannot use.
func (q *Queue) CheckBuffer(argument string, address uintptr) error {
	if address == 0 {
		return fault.InvalidArgument.Errorf("%s is NULL", argument)
	}
	if q.options.CheckPointers {
		if err := q.options.Device.CheckPointer(address); err != nil {
			return fault.InvalidArgument.Errorf("%s %#x %v", argument, address, err)
		}
	}
	return nil
}

func (q *Queue) addCollective(w *work, call *Call) error {
	elements := coll.Type(call.Type)
	c := device.Call{Input: call.Send, Output: call.Recv, Bytes: call.Count * uint64(elements.Size())}
	c.Signature = status.Signature{Kind: call.Kind, Root: int(call.Rank), Count: c.Bytes}
	if call.Kind.Reduces() {
		c.Signature.Type, c.Signature.Count = elements, call.Count
		if err := q.setOperator(&c, call.Op); err != nil {
			return err
		}
	}
	if q.mayRunFile(call) {
		if isAdded, err := q.addFromFile(w, c, call); isAdded || err != nil {
			return err
		}
	}
	if call.Options != nil || q.options.IsFrugal {
		return q.addTuned(w, c, call)
	}
	if q.options.Ranks == 1 || c.Bytes == 0 {
		return q.addLocal(w, c)
	}
	route, err := q.planner.collective(choiceFor(&c))
	if err == nil {
		w.Calls = append(w.Calls, route.applyTo(c))
	}
	return err
}

func choiceFor(c *device.Call) choice.Call {
	return choice.Call{Kind: c.Signature.Kind, Root: c.Signature.Root, Bytes: c.Bytes, Type: c.Signature.Type, Op: c.Signature.Op}
}

// makeLocal turns a call into a copy within this rank, which only PreMulSum scales, and reports whether it does anything.
func makeLocal(c *device.Call) bool {
	if c.IsLocal = true; c.Signature.Op != coll.PreMulSum {
		c.Scaling = device.Unscaled
	}
	return c.Bytes > 0 && (c.Input != c.Output || c.Scaling != device.Unscaled)
}

func (q *Queue) addLocal(w *work, c device.Call) error {
	if !makeLocal(&c) {
		return nil
	}
	route, err := q.planner.local(c.Bytes)
	if err == nil {
		w.Calls = append(w.Calls, route.applyTo(c))
	}
	return err
}

func (q *Queue) addTransfer(w *work, call *Call) error {
	t := device.Transfer{
		Buffer: call.Send | call.Recv, Bytes: call.Count * uint64(coll.Type(call.Type).Size()),
		IsSend: call.Kind == coll.Send,
	}
	switch peer := int(call.Rank); {
	case peer == q.options.Rank && t.IsSend:
		w.selfSends = append(w.selfSends, t)
	case peer == q.options.Rank:
		w.selfReceives = append(w.selfReceives, t)
	case len(w.Transfers) == device.MaxTransfers:
		return fault.InvalidUsage.Errorf("a group holds at most %d sends and receives for one communicator", device.MaxTransfers)
	default:
		if err := q.planner.transfer(&t, peer); err != nil {
			return err
		}
		w.Transfers = append(w.Transfers, t)
	}
	return nil
}
