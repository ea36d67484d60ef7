package main

// #include "front/shared.h"
import "C"

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
	"tutti/enqueue"
)

// IsRCCL implements config.RCCLEnvironment.
func (cEnvironment) IsRCCL() bool { return process.is_rccl != 0 }

// spareGroups serve the calls that are groups of their own.
var spareGroups = sync.Pool{New: func() any { return new(enqueue.Group) }}

// runAsGroup is runInGroup for a call that consists of several.
func runAsGroup(name string, thread word, add func(*enqueue.Group) error) C.int {
	return runInGroup(name, thread, func(group *enqueue.Group) error {
		if group != nil {
			return add(group)
		}
		group = spareGroups.Get().(*enqueue.Group)
		group.Fail(add(group))
		defer spareGroups.Put(group)
		return group.End()
	})
}

//export tuttiMoveUneven
func tuttiMoveUneven(thread, name, send, sendCounts, sendOffsets, recv, recvCounts, recvOffsets word, datatype C.int, handle, stream word) C.int {
	return runAsGroup(borrowString(name), thread, func(group *enqueue.Group) error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		q, err := c.Queue()
		if err != nil {
			return err
		}
		if i := slices.Index([]word{sendCounts, sendOffsets, recvCounts, recvOffsets}, 0); i >= 0 {
			return fault.InvalidArgument.Errorf("%s is NULL", []string{"sendcounts", "sdispls", "recvcounts", "rdispls"}[i])
		}
		byRank := func(array word) []uint64 { return sliceAt[uint64](array, c.Ranks()) }
		return group.AddUneven(q, &enqueue.Call{
			Send: uintptr(send), Recv: uintptr(recv), Type: int32(datatype), Stream: device.Stream(stream),
			Depth: int32(at[C.struct_tutti_thread](thread).depth),
		}, enqueue.Parts{Counts: byRank(sendCounts), Offsets: byRank(sendOffsets)}, enqueue.Parts{Counts: byRank(recvCounts), Offsets: byRank(recvOffsets)})
	})
}

//export tuttiAllReduceWithBias
func tuttiAllReduceWithBias(thread, send, recv word, count C.uint64_t, datatype, op C.int, handle, stream, bias word) C.int {
	return runAsGroup("ncclAllReduceWithBias", thread, func(group *enqueue.Group) error {
		q, err := queueOf(handle)
		if err != nil {
			return err
		}
		return group.AddBiased(q, &enqueue.Call{
			Kind: coll.AllReduce, Send: uintptr(send), Recv: uintptr(recv), Count: uint64(count), Type: int32(datatype), Op: int32(op),
			Stream: device.Stream(stream), Depth: int32(at[C.struct_tutti_thread](thread).depth),
		}, uintptr(bias))
	})
}

// RCCL's numbers, which are NCCL's. Tutti's other algorithms follow those.
var (
	numberedKinds      = []coll.Kind{coll.Broadcast, coll.Reduce, coll.AllGather, coll.ReduceScatter, coll.AllReduce}
	numberedProtocols  = []string{"LL", "LL128", "Simple"}
	numberedAlgorithms = func() []string {
		first := []string{"Tree", "Ring", "CollNetDirect", "CollNetChain", "NVLS", "NVLSTree", "PAT"}
		return append(first, slices.DeleteFunc(slices.Clone(config.AlgorithmNames), func(name string) bool { return slices.Contains(first, name) })...)
	}()
)

//export tuttiGetAlgoInfo
func tuttiGetAlgoInfo(handle word, kind C.int, count C.uint64_t, datatype C.int, algorithmOut, protocolOut, lanesOut word) C.int {
	return run("rcclGetAlgoInfo", func() error {
		q, err := queueOf(handle)
		algorithm, algorithmErr := required[int32]("algo", algorithmOut)
		protocol, protocolErr := required[int32]("protocol", protocolOut)
		lanes, lanesErr := required[int32]("maxChannels", lanesOut)
		if err = cmp.Or(err, algorithmErr, protocolErr, lanesErr, checkNumber("coll", kind, len(numberedKinds))); err != nil {
			return err
		}
		way, err := q.WayOf(numberedKinds[kind], uint64(count), int32(datatype))
		if err == nil {
			*algorithm = int32(slices.Index(numberedAlgorithms, way.Family.String()))
			*protocol, *lanes = int32(slices.Index(numberedProtocols, way.Protocol.String())), int32(way.Lanes)
		}
		return err
	})
}

func checkNumber(argument string, number C.int, count int) error {
	if number < 0 || int(number) >= count {
		return fault.InvalidArgument.Errorf("%s %d is not one of 0 to %d", argument, number, count-1)
	}
	return nil
}

// lastingNames holds a func() word for each name that C has been given.
var lastingNames sync.Map

func giveName(argument string, names []string, number C.int, out word) error {
	result, err := required[word]("name", out)
	if err = cmp.Or(err, checkNumber(argument, number, len(names))); err != nil {
		return err
	}
	name, _ := lastingNames.LoadOrStore(names[number], sync.OnceValue(func() word { return lastingString(strings.ToUpper(names[number])) }))
	*result = name.(func() word)()
	return nil
}

//export tuttiGetAlgoName
func tuttiGetAlgoName(algorithm C.int, out word) C.int {
	return run("rcclGetAlgoName", func() error { return giveName("algo", numberedAlgorithms, algorithm, out) })
}

//export tuttiGetProtocolName
func tuttiGetProtocolName(protocol C.int, out word) C.int {
	return run("rcclGetProtocolName", func() error { return giveName("protocol", numberedProtocols, protocol, out) })
}

// tuttiCommDump writes to the log, as RCCL does, and leaves its caller's map alone.
//
//export tuttiCommDump
func tuttiCommDump(handle word) C.int {
	return run("ncclCommDump", func() error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		state := "has no error"
		if err := c.Err(); err != nil {
			state = "reports: " + err.Error()
		}
		diag.Log(c.Ordinal()).Alert("rank %d of %d in communicator %s %s", c.Rank(), c.Ranks(), c.Name(), state)
		return nil
	})
}
