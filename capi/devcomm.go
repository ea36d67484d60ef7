package main

// #include <stdint.h>
import "C"

import (
	"cmp"
	"encoding/binary"
	"math"
	"strconv"

	"tutti/core/fault"
	"tutti/core/window"
	"tutti/enqueue"
)

// stamp starts the structs that name their release.
type stamp struct {
	Size           uint64
	Magic, Version uint32
}

// requirements is ncclDevCommRequirements_t after its stamp. That of 2.28 has no stamp, and ends with GINCounters.
type requirements struct {
	Resources, Teams                    uint64
	Multimem                            bool
	_                                   [3]byte
	Barriers, LSABarriers, RailBarriers int32
	_                                   [2]int32
	ForcesGIN                           bool
	_                                   [7]byte
	GINSignals, GINCounters             int32

	GINConnection      int32
	_                  [3]int32
	WorldBarriers      int32
	_                  [3]int32
	UsesRuntimeVersion bool
	_                  [3]byte
	CFT, CFTBarriers   int32
}

// fieldsEnd returns where a release's last field ends, since the padding after it holds anything.
func fieldsEnd(version uint32) int {
	switch {
	case version < 22905:
		return 56
	case version < 23000:
		return 68
	case version < 23100:
		return 76
	}
	return binary.Size(requirements{})
}

// resourceRequirement is an ncclDevResourceRequirements_t.
type resourceRequirement struct {
	next word
	window.Resource
	handle                  word
	ginSignals, ginCounters int32
	_                       [2]word
}

// teamRequirement is an ncclTeamRequirements_t.
type teamRequirement struct {
	next     word
	team     window.Team
	multimem bool
	handle   word
}

// maxRequirements ends a list that runs in a circle.
const maxRequirements = 1 << 16

var (
	errGIN     = fault.InvalidUsage.Errorf("reqs asks for GIN, which Tutti does not support")
	errTooLong = fault.InvalidArgument.Errorf("a list in reqs has more than %d entries", maxRequirements)
)

// devCommRequest is a request, and where its answers go.
type devCommRequest struct {
	window.Request
	resourceHandles, multimemHandles []word
}

// readRequirements tells the layouts apart by the magic number, which is odd, where 2.28 has a pointer.
func readRequirements(pointer word) (r requirements, version uint32, err error) {
	head, err := required[stamp]("reqs", pointer)
	if err != nil {
		return r, 0, err
	}
	if version = window.Unversioned; head.Magic == window.Magic {
		version, pointer = head.Version, pointer+word(binary.Size(head))
		if head.Size < uint64(binary.Size(head)+fieldsEnd(version)) {
			return r, 0, fault.InvalidArgument.Errorf("reqs has size %d, which is too small for its version %d", head.Size, version)
		}
	}
	data := make([]byte, binary.Size(r))
	copy(data, sliceAt[byte](pointer, fieldsEnd(version)))
	_, err = binary.Decode(data, binary.NativeEndian, &r)
	return r, version, err
}

func readRequest(pointer word, teams window.Teams) (*devCommRequest, error) {
	r, version, err := readRequirements(pointer)
	if err != nil {
		return nil, err
	}
	layout, err := window.LayoutOf(version)
	switch {
	case err != nil:
		return nil, err
	case r.ForcesGIN || r.GINSignals|r.GINCounters|r.GINConnection|r.WorldBarriers != 0:
		return nil, errGIN
	// PyTorch asks for rail barriers even where the rail has one rank.
	case r.Barriers|r.RailBarriers != 0 && (layout.BarriersNeedGIN || teams.Rail.Ranks > 1):
		return nil, fault.InvalidUsage.Errorf("barrierCount and railGinBarrierCount need GIN, which Tutti does not support: use lsaBarrierCount")
	case r.CFT|r.CFTBarriers != 0:
		return nil, fault.InvalidUsage.Errorf("reqs asks for CFT, which Tutti does not support")
	case r.UsesRuntimeVersion:
		return nil, fault.InvalidUsage.Errorf("useRuntimeVersion is not supported: Tutti cannot tell which headers the kernels are compiled with")
	case min(r.Barriers, r.LSABarriers) < 0:
		return nil, fault.InvalidArgument.Errorf("barrierCount %d or lsaBarrierCount %d is negative", r.Barriers, r.LSABarriers)
	}
	request := &devCommRequest{Request: window.Request{Version: version, Barriers: max(r.Barriers, r.LSABarriers), Multicast: r.Multimem}}
	if err := request.readResources(word(r.Resources)); err != nil {
		return nil, err
	}
	return request, request.readTeams(word(r.Teams), teams.LSA)
}

func (q *devCommRequest) readResources(next word) error {
	for next != 0 {
		r := at[resourceRequirement](next)
		if r.ginSignals|r.ginCounters != 0 {
			return errGIN
		}
		if len(q.Resources) == maxRequirements {
			return errTooLong
		}
		q.Resources, q.resourceHandles, next = append(q.Resources, r.Resource), append(q.resourceHandles, r.handle), r.next
	}
	return nil
}

func (q *devCommRequest) readTeams(next word, lsa window.Team) error {
	for count := 0; next != 0; count++ {
		r := at[teamRequirement](next)
		if next = r.next; count == maxRequirements {
			return errTooLong
		}
		if r.multimem && r.team != lsa {
			return fault.InvalidUsage.Errorf("multimem is supported for the LSA team only, not for one of %d ranks with stride %d", r.team.Ranks, r.team.Stride)
		}
		if r.multimem {
			q.Multicast, q.multimemHandles = true, append(q.multimemHandles, r.handle)
		}
	}
	return nil
}

func storeOptional[T any](pointer word, value T) {
	if pointer != 0 {
		*at[T](pointer) = value
	}
}

//export tuttiDevCommCreate
func tuttiDevCommCreate(thread, handle, reqs, out word) C.int {
	return runInGroup("ncclDevCommCreate", thread, func(group *enqueue.Group) error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		set, err := c.Windows()
		if err == nil {
			_, err = required[byte]("outDevComm", out)
		}
		if err != nil {
			return err
		}
		request, err := readRequest(reqs, set.Teams)
		if err != nil {
			return err
		}
		job, err := c.CreateDevComm(request.Request, func(plan *window.Plan, made window.DevComm) error {
			return guard(func() error { request.deliver(plan, made, out); return nil })
		})
		if err != nil {
			return err
		}
		return submit(group, job)
	})
}

func (q *devCommRequest) deliver(plan *window.Plan, made window.DevComm, out word) {
	copy(sliceAt[byte](out, len(made.Image)), made.Image)
	for i, place := range q.resourceHandles {
		storeOptional(place, plan.Handles[i])
	}
	for _, place := range q.multimemHandles {
		storeOptional(place, made.Multimem)
	}
}

// tuttiDevCommDestroy has nothing to do for a communicator that has ended, which took its device
// communicators with it. PyTorch calls it at exit.
//
//export tuttiDevCommDestroy
func tuttiDevCommDestroy(handle, devComm word) C.int {
	return run("ncclDevCommDestroy", func() error {
		if _, err := required[byte]("devComm", devComm); err != nil {
			return err
		}
		set, err := windowsOf(handle)
		if err == nil {
			return set.DestroyDevComm(sliceAt[byte](devComm, window.DevCommHead))
		}
		if handle != 0 && comms.get(keyOf(handle)) == nil {
			return nil
		}
		return err
	})
}

// properties is ncclCommProperties_t after its stamp. Zero stands for no GIN and no CFT.
type properties struct {
	Rank, Ranks, Ordinal, MachineOrdinal int32
	DeviceAPI, Multimem                  bool
	_                                    [6]byte
	LSATeams                             int32
	OneSided                             bool
	_                                    [11]byte
	Hash                                 uint64
	_                                    [88]byte
}

//export tuttiCommQueryProperties
func tuttiCommQueryProperties(handle, out word) C.int {
	return run("ncclCommQueryProperties", func() error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		head, err := required[stamp]("props", out)
		if err != nil {
			return err
		}
		start := uint64(binary.Size(head))
		if head.Magic != window.Magic || head.Size < start {
			return fault.InvalidUsage.Errorf("props does not come from NCCL_COMM_PROPERTIES_INITIALIZER")
		}
		set, err := c.Windows()
		if err != nil {
			return err
		}
		can := set.Abilities()
		_, unknown := window.LayoutOf(head.Version)
		hash, _ := strconv.ParseUint(c.Name(), 16, 64)
		data, err := binary.Append(nil, binary.NativeEndian, properties{
			Rank: set.World.Rank, Ranks: set.World.Ranks, Ordinal: int32(c.Ordinal()), MachineOrdinal: int32(c.MachineOrdinal()),
			DeviceAPI: can.DeviceAPI && unknown == nil, Multimem: can.Multicast, LSATeams: set.Rail.Ranks, OneSided: can.OneSided, Hash: hash,
		})
		copy(sliceAt[byte](out+word(start), int(min(head.Size-start, uint64(len(data))))), data)
		return err
	})
}

// fromTeams answers a question about a communicator's teams. On an error, the front's answer stays.
func fromTeams[T any](name string, out, handle word, query func(window.Teams) T) C.int {
	return run(name, func() error {
		set, err := windowsOf(handle)
		if err == nil {
			*at[T](out) = query(set.Teams)
		}
		return err
	})
}

//export tuttiTeamWorld
func tuttiTeamWorld(out, handle word) C.int {
	return fromTeams("ncclTeamWorld", out, handle, func(t window.Teams) window.Team { return t.World })
}

//export tuttiTeamLsa
func tuttiTeamLsa(out, handle word) C.int {
	return fromTeams("ncclTeamLsa", out, handle, func(t window.Teams) window.Team { return t.LSA })
}

//export tuttiTeamRail
func tuttiTeamRail(out, handle word) C.int {
	return fromTeams("ncclTeamRail", out, handle, func(t window.Teams) window.Team { return t.Rail })
}

//export tuttiTeamRankToWorld
func tuttiTeamRankToWorld(out, handle, team word, rank C.int) C.int {
	return fromTeams("ncclTeamRankToWorld", out, handle, func(t window.Teams) int32 { return t.World.Locate(*at[window.Team](team), int32(rank)) })
}

//export tuttiTeamRankToLsa
func tuttiTeamRankToLsa(out, handle, team word, rank C.int) C.int {
	return fromTeams("ncclTeamRankToLsa", out, handle, func(t window.Teams) int32 { return t.LSA.Locate(*at[window.Team](team), int32(rank)) })
}

// require fills in a requirement, and the second word of its handle. ncclDevCommCreate fills in the first.
func require(name string, handle, out word, second C.int, resource window.Resource, refusal error) C.int {
	return answer(name, "outReq", out, func() (resourceRequirement, error) {
		words, err := required[[2]int32]("outHandle", handle)
		if err = cmp.Or(refusal, err); err != nil {
			return resourceRequirement{}, err
		}
		words[1] = int32(second)
		return resourceRequirement{Resource: resource, handle: handle}, nil
	})
}

//export tuttiLsaBarrierCreateRequirement
func tuttiLsaBarrierCreateRequirement(ranks, count C.int, handle, out word) C.int {
	resource, err := window.Barriers(int32(ranks), int32(count))
	return require("ncclLsaBarrierCreateRequirement", handle, out, count, resource, err)
}

//export tuttiLLA2ACreateRequirement
func tuttiLLA2ACreateRequirement(blocks, slots C.int, handle, out word) C.int {
	resource, err := window.AllToAll(int32(blocks), int32(slots))
	return require("ncclLLA2ACreateRequirement", handle, out, slots, resource, err)
}

//export tuttiLLA2ACalcSlots
func tuttiLLA2ACalcSlots(out word, elements, elementBytes C.int) C.int {
	return answer("ncclLLA2ACalcSlots", "the result", out, func() (int32, error) {
		slots := int64(elements) * ((int64(elementBytes) + 7) / 8)
		if min(elements, elementBytes) < 0 || slots > math.MaxInt32 {
			return -1, fault.InvalidArgument.Errorf("there cannot be %d elements of %d bytes", int(elements), int(elementBytes))
		}
		return int32(slots), nil
	})
}
