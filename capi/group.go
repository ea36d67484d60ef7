package main

// #include "front/shared.h"
import "C"

import (
	"cmp"
	"errors"
	"sync"

	"tutti/core/coll"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
	"tutti/enqueue"
)

// groups holds a Group for each thread that is in one. Idle ones are reused.
var groups struct {
	table[enqueue.Group]
	idleMutex sync.Mutex
	idle      []C.uint32_t
}

// groupOf returns the thread's open group, or nil.
func groupOf(thread word) *enqueue.Group {
	if t := at[C.struct_tutti_thread](thread); t.depth > 0 {
		return groups.get(uint64(t.group))
	}
	return nil
}

// runInGroup is run for the calls that a group holds. Their errors fail the group too.
func runInGroup(name string, thread word, call func(*enqueue.Group) error) C.int {
	trace(name)
	return runUntraced(name, thread, call)
}

func trace(name string) {
	if diag.TracesCalls() {
		diag.TraceCall("%s()", name)
	}
}

func runUntraced(name string, thread word, call func(*enqueue.Group) error) C.int {
	group := groupOf(thread)
	err := guard(func() error { return call(group) })
	if group != nil && err != nil {
		group.Fail(fault.CodeOf(err).Errorf("%s: %v", name, err))
	}
	return resultOf(name, err)
}

// submit starts a job, or leaves it to the open group.
func submit(group *enqueue.Group, jobs ...enqueue.Job) (err error) {
	if group == nil {
		return enqueue.Start(jobs...)
	}
	for _, job := range jobs {
		err = errors.Join(err, group.AddJob(job))
	}
	return err
}

//export tuttiGroupStart
func tuttiGroupStart(thread word) C.int {
	trace("ncclGroupStart")
	t := at[C.struct_tutti_thread](thread)
	if t.depth++; t.depth == 1 {
		groups.idleMutex.Lock()
		defer groups.idleMutex.Unlock()
		if last := len(groups.idle) - 1; last >= 0 {
			t.group, groups.idle = groups.idle[last], groups.idle[:last]
		} else {
			t.group = C.uint32_t(groups.add(new(enqueue.Group)))
		}
	}
	return 0
}

// endGroup calls end if the group is the outermost.
func endGroup(thread word, end func(*enqueue.Group) error) error {
	group, t := groupOf(thread), at[C.struct_tutti_thread](thread)
	if group == nil {
		return fault.InvalidUsage.Errorf("this thread is not in a group")
	}
	if t.depth--; t.depth > 0 {
		return nil
	}
	defer func() {
		groups.idleMutex.Lock()
		defer groups.idleMutex.Unlock()
		groups.idle = append(groups.idle, t.group)
	}()
	return end(group)
}

//export tuttiGroupEnd
func tuttiGroupEnd(thread word) C.int {
	trace("ncclGroupEnd")
	return run("ncclGroupEnd", func() error { return endGroup(thread, (*enqueue.Group).End) })
}

// simInfo is an ncclSimInfo_t.
type simInfo struct {
	configHeader
	microseconds float32
}

//export tuttiGroupSimulateEnd
func tuttiGroupSimulateEnd(thread, pointer word) C.int {
	trace("ncclGroupSimulateEnd")
	return run("ncclGroupSimulateEnd", func() error {
		const magic, fieldsEnd = 0x74685283, 20
		info, err := required[simInfo]("simInfo", pointer)
		if err == nil && (info.magic != magic || info.size < fieldsEnd) {
			err = fault.InvalidArgument.Errorf("simInfo has the wrong magic or size: start from NCCL_SIM_INFO_INITIALIZER")
		}
		return cmp.Or(endGroup(thread, func(group *enqueue.Group) error {
			group.Fail(err)
			microseconds, err := group.Simulate()
			if err == nil {
				info.microseconds = float32(microseconds)
			}
			return err
		}), err)
	})
}

//export tuttiMoveData
func tuttiMoveData(thread, name word, kind C.int, send, recv word, count C.uint64_t, datatype, op, rank C.int, handle, stream, options word) C.int {
	if diag.TracesCalls() {
		diag.TraceCall("%s(%x,%x,%d,%d,%d,%d,%#x,%#x)", borrowString(name), send, recv, count, datatype, op, rank, handle, stream)
	}
	return runUntraced(borrowString(name), thread, func(group *enqueue.Group) error {
		q, err := queueOf(handle)
		if err != nil {
			return err
		}
		call := enqueue.Call{
			Kind: coll.Kind(kind), Send: uintptr(send), Recv: uintptr(recv), Count: uint64(count),
			Type: int32(datatype), Op: int32(op), Rank: int32(rank), Stream: device.Stream(stream),
			Depth: int32(at[C.struct_tutti_thread](thread).depth),
		}
		if options != 0 {
			var read enqueue.CallOptions
			if err := readCallOptions(options, &read); err != nil {
				return err
			}
			call.Options = &read
		}
		if group != nil {
			return group.Add(q, &call)
		}
		return q.Run(&call)
	})
}

//export tuttiRedOpCreatePreMulSum
func tuttiRedOpCreatePreMulSum(op, scalar word, datatype, residence C.int, handle word) C.int {
	return run("ncclRedOpCreatePreMulSum", func() error {
		created, err := required[int32]("op", op)
		if err != nil {
			return err
		}
		q, err := queueOf(handle)
		if err != nil {
			return err
		}
		// PyTorch ignores the result, so a failure must not leave a valid operator behind.
		if *created, err = q.CreatePreMulSum(uintptr(scalar), int32(datatype), int32(residence)); err != nil {
			*created = -1
		}
		return err
	})
}

//export tuttiRedOpDestroy
func tuttiRedOpDestroy(op C.int, handle word) C.int {
	return run("ncclRedOpDestroy", func() error {
		q, err := queueOf(handle)
		if err != nil {
			return err
		}
		return q.DestroyOperator(int32(op))
	})
}
