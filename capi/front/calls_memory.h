// The part of calls.h for memory, windows and the device API.
//
// VALUE(name, type, parameters, failure, arguments...): ncclNAME returns what the core's tuttiNAME stores
// at its first argument, and otherwise the failure.

// clang-format off
#ifdef EXPORT
#include "nccl_device/host.h"
#define VALUE(name, type, parameters, failure, ...)              \
  EXPORT(type, name, parameters) {                               \
    int result;                                                  \
    type value = failure;                                        \
    const struct core* core = enter_core("nccl" #name, &result); \
    if (core) core->name(W(&value), __VA_ARGS__);                \
    return value;                                                \
  }
#else
#define VALUE(name, ...) CALL(name)
#endif

CALL(MemAlloc, (void** pointer, size_t size), (W(pointer), size))
CALL(MemFree, (void* pointer), (W(pointer)))
CALL(CommRegister, (const ncclComm_t comm, void* buffer, size_t size, void** handle), (W(comm), W(buffer), size, W(handle)))
CALL(CommDeregister, (const ncclComm_t comm, void* handle), (W(comm), W(handle)))
CALL(CommWindowRegister, (ncclComm_t comm, void* buffer, size_t size, ncclWindow_t* window, int flags), (THREAD, W(comm), W(buffer), size, W(window), flags))
CALL(CommWindowDeregister, (ncclComm_t comm, ncclWindow_t window), (W(comm), W(window)))

CALL(WinGetUserPtr, (ncclComm_t comm, ncclWindow_t window, void** pointer), (W(comm), W(window), W(pointer)))
CALL(GetLsaDevicePointer, (ncclWindow_t window, size_t offset, int rank, void** pointer), (W(window), offset, rank, W(pointer)))
CALL(GetPeerDevicePointer, (ncclWindow_t window, size_t offset, int peer, void** pointer), (W(window), offset, peer, W(pointer)))
CALL(GetLsaMultimemDevicePointer, (ncclWindow_t window, size_t offset, void** pointer), (W(window), offset, W(pointer)))
CALL(GetMultimemDevicePointer, (ncclWindow_t window, size_t offset, ncclMultimemHandle_t multimem, void** pointer), (W(window), offset, W(multimem.mcBasePtr), W(pointer)))

CALL(PutSignal, (const void* source, size_t count, ncclDataType_t type, int peer, ncclWindow_t window, size_t offset, int index, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream), (THREAD, W(source), count, type, peer, W(window), offset, index, context, flags, W(comm), W(stream)))
CALL(Signal, (int peer, int index, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream), (THREAD, peer, index, context, flags, W(comm), W(stream)))
CALL(WaitSignal, (int count, ncclWaitSignalDesc_t* descriptions, ncclComm_t comm, cudaStream_t stream), (THREAD, count, W(descriptions), W(comm), W(stream)))

CALL(CommQueryProperties, (ncclComm_t comm, ncclCommProperties_t* properties), (W(comm), W(properties)))
CALL(DevCommCreate, (ncclComm_t comm, const ncclDevCommRequirements_t* requirements, ncclDevComm_t* made), (THREAD, W(comm), W(requirements), W(made)))
CALL(DevCommDestroy, (ncclComm_t comm, const ncclDevComm_t* made), (W(comm), W(made)))
CALL(LsaBarrierCreateRequirement, (ncclTeam_t team, int count, ncclLsaBarrierHandle_t* handle, ncclDevResourceRequirements_t* requirement), (team.nRanks, count, W(handle), W(requirement)))
CALL(LLA2ACreateRequirement, (int blocks, int slots, ncclLLA2AHandle_t* handle, ncclDevResourceRequirements_t* requirement), (blocks, slots, W(handle), W(requirement)))
VALUE(LLA2ACalcSlots, int, (int elements, int bytes), -1, elements, bytes)
VALUE(TeamWorld, struct team, (ncclComm_t comm), NO_TEAM, W(comm))
VALUE(TeamLsa, struct team, (ncclComm_t comm), NO_TEAM, W(comm))
VALUE(TeamRail, struct team, (ncclComm_t comm), NO_TEAM, W(comm))
VALUE(TeamRankToWorld, int, (ncclComm_t comm, ncclTeam_t team, int rank), -1, W(comm), W(&team), rank)
VALUE(TeamRankToLsa, int, (ncclComm_t comm, ncclTeam_t team, int rank), -1, W(comm), W(&team), rank)
#undef VALUE

UNSUPPORTED(GinBarrierCreateRequirement) UNSUPPORTED(GinInboxA2ACreateRequirement) UNSUPPORTED(GinOutboxCreateRequirement)
UNSUPPORTED(GetCftDeviceLeInfo) UNSUPPORTED(GetMultimemDeviceLeInfo) UNSUPPORTED(GetPeerDeviceLeInfo)
REFUSED(TeamCft, struct team, NO_TEAM) REFUSED(TeamCftMultimem, struct team, NO_TEAM)
    // clang-format on
