// The table from which the front's entry points are made. Its includer defines the macros.
//
// CALL(name, parameters, arguments): ncclNAME passes the arguments to the core's tuttiNAME. W turns a
// pointer into an integer, as Go must not take a handle or a GPU address for a pointer of its own.
// THREAD is the calling thread's group state.
// DATA(name, kind, parameters, send, receive, op, rank): the same, for the calls that move data.
// REFUSED(name, type, value): ncclNAME says that it is not supported, and returns the value.

// clang-format off
DATA(AllReduce, AllReduce, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream), send, recv, op, 0)
DATA(Reduce, Reduce, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream), send, recv, op, root)
DATA(ReduceScatter, ReduceScatter, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream), send, recv, op, 0)
DATA(Broadcast, Broadcast, (const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), send, recv, 0, root)
DATA(Bcast, Broadcast, (void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), buffer, buffer, 0, root)
DATA(AllGather, AllGather, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream), send, recv, 0, 0)
DATA(Gather, Gather, (const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), send, recv, 0, root)
DATA(Scatter, Scatter, (const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), send, recv, 0, root)
DATA(AlltoAll, AlltoAll, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream), send, recv, 0, 0)
DATA(AllToAll, AlltoAll, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream), send, recv, 0, 0)
DATA(Send, Send, (const void* send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream), send, 0, 0, peer)
DATA(Recv, Recv, (void* recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream), 0, recv, 0, peer)

CALL(GroupStart, (void), (THREAD))
CALL(GroupEnd, (void), (THREAD))
CALL(GroupSimulateEnd, (ncclSimInfo_t* info), (THREAD, W(info)))

CALL(GetUniqueId, (ncclUniqueId* id), (W(id)))
CALL(CommInitRank, (ncclComm_t* comm, int ranks, ncclUniqueId id, int rank), (THREAD, W(comm), ranks, W(&id), rank))
CALL(CommInitRankConfig, (ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config), (THREAD, W(comm), ranks, W(&id), rank, W(config)))
CALL(CommInitAll, (ncclComm_t* comms, int count, const int* devices), (THREAD, W(comms), count, W(devices)))
CALL(CommSplit, (ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config), (THREAD, W(comm), color, key, W(child), W(config)))
CALL(CommFinalize, (ncclComm_t comm), (THREAD, W(comm)))
CALL(CommDestroy, (ncclComm_t comm), (THREAD, W(comm)))
CALL(CommAbort, (ncclComm_t comm), (W(comm)))
CALL(CommGetAsyncError, (ncclComm_t comm, ncclResult_t* error), (W(comm), W(error)))
CALL(CommCount, (const ncclComm_t comm, int* count), (W(comm), W(count)))
CALL(CommCuDevice, (const ncclComm_t comm, int* device), (W(comm), W(device)))
CALL(CommUserRank, (const ncclComm_t comm, int* rank), (W(comm), W(rank)))

CALL(RedOpCreatePreMulSum, (ncclRedOp_t* op, void* scalar, ncclDataType_t type, ncclScalarResidence_t residence, ncclComm_t comm), (W(op), W(scalar), type, residence, W(comm)))
CALL(RedOpDestroy, (ncclRedOp_t op, ncclComm_t comm), (op, W(comm)))

CALL(MemAlloc, (void** pointer, size_t size), (W(pointer), size))
CALL(MemFree, (void* pointer), (W(pointer)))
CALL(CommRegister, (const ncclComm_t comm, void* buffer, size_t size, void** handle), (W(comm), W(buffer), size, W(handle)))
CALL(CommDeregister, (const ncclComm_t comm, void* handle), (W(comm), W(handle)))
CALL(CommWindowRegister, (ncclComm_t comm, void* buffer, size_t size, ncclWindow_t* window, int flags), (W(comm), W(buffer), size, W(window), flags))
CALL(CommWindowDeregister, (ncclComm_t comm, ncclWindow_t window), (W(comm), W(window)))

#define UNSUPPORTED(name) REFUSED(name, ncclResult_t, ncclInvalidUsage)
UNSUPPORTED(CommInitRankScalable) UNSUPPORTED(CommShrink) UNSUPPORTED(CommGrow) UNSUPPORTED(CommGetUniqueId)
UNSUPPORTED(CommRevoke) UNSUPPORTED(CommSuspend) UNSUPPORTED(CommResume) UNSUPPORTED(CommMemStats)
UNSUPPORTED(CommQueryProperties) UNSUPPORTED(SetEncryption)

UNSUPPORTED(AllReduceConfig) UNSUPPORTED(ReduceConfig) UNSUPPORTED(ReduceScatterConfig) UNSUPPORTED(BroadcastConfig)
UNSUPPORTED(AllGatherConfig) UNSUPPORTED(GatherConfig) UNSUPPORTED(ScatterConfig) UNSUPPORTED(AlltoAllConfig)

UNSUPPORTED(PutSignal) UNSUPPORTED(Signal) UNSUPPORTED(WaitSignal) UNSUPPORTED(WinGetUserPtr)
UNSUPPORTED(GetLsaDevicePointer) UNSUPPORTED(GetPeerDevicePointer) UNSUPPORTED(GetMultimemDevicePointer)
UNSUPPORTED(GetLsaMultimemDevicePointer) UNSUPPORTED(GetCftDeviceLeInfo) UNSUPPORTED(GetMultimemDeviceLeInfo)
UNSUPPORTED(GetPeerDeviceLeInfo)

UNSUPPORTED(DevCommCreate) UNSUPPORTED(DevCommDestroy) UNSUPPORTED(LsaBarrierCreateRequirement)
UNSUPPORTED(GinBarrierCreateRequirement) UNSUPPORTED(GinInboxA2ACreateRequirement)
UNSUPPORTED(GinOutboxCreateRequirement) UNSUPPORTED(LLA2ACreateRequirement) REFUSED(LLA2ACalcSlots, int, -1)
REFUSED(TeamWorld, struct team, NO_TEAM) REFUSED(TeamLsa, struct team, NO_TEAM) REFUSED(TeamRail, struct team, NO_TEAM)
REFUSED(TeamCft, struct team, NO_TEAM) REFUSED(TeamCftMultimem, struct team, NO_TEAM)
REFUSED(TeamRankToWorld, int, -1) REFUSED(TeamRankToLsa, int, -1)

UNSUPPORTED(ParamBind) UNSUPPORTED(ParamGet) UNSUPPORTED(ParamGetStr) UNSUPPORTED(ParamGetParameter)
UNSUPPORTED(ParamGetI8) UNSUPPORTED(ParamGetI16) UNSUPPORTED(ParamGetI32) UNSUPPORTED(ParamGetI64)
UNSUPPORTED(ParamGetU8) UNSUPPORTED(ParamGetU16) UNSUPPORTED(ParamGetU32) UNSUPPORTED(ParamGetU64)
UNSUPPORTED(ParamGetAllParameterKeys) REFUSED(ParamDumpAll, void, )
#undef UNSUPPORTED
    // clang-format on
