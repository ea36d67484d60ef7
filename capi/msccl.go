package main

// #include "front/shared.h"
import "C"

import (
	"tutti/core/comm"
	"tutti/core/fault"
	"tutti/device"
	"tutti/enqueue"
)

// The third argument of mscclLoadAlgo is a rank in some releases and a communicator in others. A handle
// serves all ranks, so it is not read.
//
//export tuttiLoadAlgo
func tuttiLoadAlgo(path, handle word) C.int {
	trace("mscclLoadAlgo")
	return run("mscclLoadAlgo", func() error {
		loaded, err := required[int32]("mscclAlgoHandle", handle)
		if err != nil {
			return err
		}
		if *loaded = 0; path == 0 {
			return fault.InvalidArgument.Errorf("mscclAlgoFilePath is NULL")
		}
		*loaded, err = comm.LoadAlgorithm(stringAt(path))
		return err
	})
}

//export tuttiRunAlgo
func tuttiRunAlgo(thread, send, recv word, count C.uint64_t, datatype, root, op, algorithm C.int, handle, stream word) C.int {
	return runInGroup("mscclRunAlgo", thread, func(group *enqueue.Group) error {
		q, err := queueOf(handle)
		if err != nil {
			return err
		}
		call := enqueue.Call{
			Send: uintptr(send), Recv: uintptr(recv), Count: uint64(count), Type: int32(datatype), Op: int32(op), Rank: int32(root),
			Stream: device.Stream(stream), Depth: int32(at[C.struct_tutti_thread](thread).depth),
		}
		if err := q.Name(&call, int32(algorithm)); err != nil {
			return err
		}
		if group != nil {
			return group.Add(q, &call)
		}
		return q.Run(&call)
	})
}

//export tuttiUnloadAlgo
func tuttiUnloadAlgo(algorithm C.int) C.int {
	trace("mscclUnloadAlgo")
	return run("mscclUnloadAlgo", func() error { return comm.UnloadAlgorithm(int32(algorithm)) })
}
