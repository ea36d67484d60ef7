package main

// #include <stdint.h>
import "C"

import (
	"cmp"
	"sync"

	"tutti/core/coll"
	"tutti/core/comm"
	"tutti/core/fault"
	"tutti/core/status"
	"tutti/core/window"
	"tutti/device"
	"tutti/enqueue"
)

// heldCalls is a group's one-sided calls. Each communicator's are one of its jobs.
type heldCalls struct {
	byComm map[*comm.Comm]*commCalls
	// signalling counts the jobs that have yet to queue their signals. No wait is queued before they
	// all have, since the ranks of one thread may share a stream.
	signalling sync.WaitGroup
}

type commCalls struct{ signals, waits []window.Call }

// held holds the *heldCalls of each *enqueue.Group that has any.
var held sync.Map

func hold(group *enqueue.Group, c *comm.Comm, set *window.Set, calls []window.Call) (err error) {
	const perThreadStream = 2
	if calls[0].Stream == perThreadStream {
		return fault.InvalidUsage.Errorf("in a group, a one-sided call cannot use cudaStreamPerThread")
	}
	known, isKnown := held.LoadOrStore(group, &heldCalls{byComm: map[*comm.Comm]*commCalls{}})
	if !isKnown {
		group.Defer(func() error { held.Delete(group); return nil })
	}
	h := known.(*heldCalls)
	mine := h.byComm[c]
	if mine == nil {
		mine = new(commCalls)
		h.byComm[c] = mine
		err = group.AddJob(h.job(c, set, mine))
	}
	if calls[0].IsWait() {
		mine.waits = append(mine.waits, calls...)
	} else {
		mine.signals = append(mine.signals, calls...)
	}
	return err
}

func (h *heldCalls) job(c *comm.Comm, set *window.Set, mine *commCalls) enqueue.Job {
	h.signalling.Add(1)
	haveSignalled := sync.OnceFunc(h.signalling.Done)
	return c.OneSidedJob(set, func() error {
		err := set.Run(mine.signals)
		if haveSignalled(); err != nil || len(mine.waits) == 0 {
			return err
		}
		h.signalling.Wait()
		return set.Run(mine.waits)
	}, func(error) { haveSignalled() })
}

// oneSided makes the calls that describe appends.
func oneSided(name string, thread, handle word, describe func(*window.Set, []window.Call) ([]window.Call, error)) C.int {
	return runInGroup(name, thread, func(group *enqueue.Group) error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		set, err := c.OpenWindows()
		if err != nil {
			return err
		}
		scratch := callLists.Get().(*[]window.Call)
		defer callLists.Put(scratch)
		if *scratch, err = describe(set, (*scratch)[:0]); err != nil {
			return err
		}
		if group != nil {
			return hold(group, c, set, *scratch)
		}
		if !set.IsPrepared() {
			job := c.OneSidedJob(set, func() error { return nil }, func(error) {})
			job.IsBlocking = true
			if err := enqueue.Start(job); err != nil {
				return err
			}
		}
		return set.Run(*scratch)
	})
}

var callLists = sync.Pool{New: func() any { return new([]window.Call) }}

func checkSignalFlags(flags C.uint) error {
	if flags != 0 {
		return fault.InvalidArgument.Errorf("flags is %#x, and must be 0", uint32(flags))
	}
	return nil
}

func putBytes(source word, count uint64, datatype C.int) (uint64, error) {
	switch {
	case datatype < 0 || datatype >= C.int(coll.Types):
		return 0, fault.InvalidArgument.Errorf("datatype %d is not one of 0 to %d", int(datatype), coll.Types-1)
	case count > status.MaxCount:
		return 0, fault.InvalidArgument.Errorf("count %d is more than any memory holds", count)
	case source == 0 && count > 0:
		return 0, fault.InvalidArgument.Errorf("localbuff is NULL")
	}
	return count * uint64(coll.Type(datatype).Size()), nil
}

//export tuttiPutSignal
func tuttiPutSignal(thread, source word, count C.uint64_t, datatype, peer C.int, win word, offset C.uint64_t, index, context C.int, flags C.uint, handle, stream word) C.int {
	return oneSided("ncclPutSignal", thread, handle, func(set *window.Set, calls []window.Call) ([]window.Call, error) {
		bytes, err := putBytes(source, uint64(count), datatype)
		if err = cmp.Or(err, checkSignalFlags(flags)); err != nil {
			return calls, err
		}
		to := window.Channel{Peer: int32(peer), Index: int32(index), Context: int32(context)}
		call, err := set.Put(to, device.Stream(stream), uintptr(source), bytes, uintptr(win), uint64(offset))
		return append(calls, call), err
	})
}

//export tuttiSignal
func tuttiSignal(thread word, peer, index, context C.int, flags C.uint, handle, stream word) C.int {
	return oneSided("ncclSignal", thread, handle, func(set *window.Set, calls []window.Call) ([]window.Call, error) {
		call, err := set.Signal(window.Channel{Peer: int32(peer), Index: int32(index), Context: int32(context)}, device.Stream(stream))
		return append(calls, call), cmp.Or(err, checkSignalFlags(flags))
	})
}

// waitDescription is an ncclWaitSignalDesc_t.
type waitDescription struct {
	count int32
	window.Channel
}

//export tuttiWaitSignal
func tuttiWaitSignal(thread word, count C.int, descriptions, handle, stream word) C.int {
	return oneSided("ncclWaitSignal", thread, handle, func(set *window.Set, calls []window.Call) ([]window.Call, error) {
		if count < 1 {
			return calls, fault.InvalidArgument.Errorf("nDesc %d is not at least 1", int(count))
		}
		if _, err := required[waitDescription]("signalDescs", descriptions); err != nil {
			return calls, err
		}
		for i, d := range sliceAt[waitDescription](descriptions, int(count)) {
			call, err := set.Wait(d.Channel, device.Stream(stream), d.count)
			if err != nil {
				return calls, fault.CodeOf(err).Errorf("signalDescs[%d]: %v", i, err)
			}
			calls = append(calls, call)
		}
		return calls, nil
	})
}
