// The part of calls.h for memory, windows and the device API.

// clang-format off
CALL(MemAlloc, (void** pointer, size_t size), (W(pointer), size))
CALL(MemFree, (void* pointer), (W(pointer)))
CALL(CommRegister, (const ncclComm_t comm, void* buffer, size_t size, void** handle), (W(comm), W(buffer), size, W(handle)))
CALL(CommDeregister, (const ncclComm_t comm, void* handle), (W(comm), W(handle)))
CALL(CommWindowRegister, (ncclComm_t comm, void* buffer, size_t size, ncclWindow_t* window, int flags), (W(comm), W(buffer), size, W(window), flags))
CALL(CommWindowDeregister, (ncclComm_t comm, ncclWindow_t window), (W(comm), W(window)))

UNSUPPORTED(PutSignal) UNSUPPORTED(Signal) UNSUPPORTED(WaitSignal) UNSUPPORTED(WinGetUserPtr)
UNSUPPORTED(GetLsaDevicePointer) UNSUPPORTED(GetPeerDevicePointer) UNSUPPORTED(GetMultimemDevicePointer)
UNSUPPORTED(GetLsaMultimemDevicePointer) UNSUPPORTED(GetCftDeviceLeInfo) UNSUPPORTED(GetMultimemDeviceLeInfo)
UNSUPPORTED(GetPeerDeviceLeInfo)

UNSUPPORTED(CommQueryProperties)
UNSUPPORTED(DevCommCreate) UNSUPPORTED(DevCommDestroy) UNSUPPORTED(LsaBarrierCreateRequirement)
UNSUPPORTED(GinBarrierCreateRequirement) UNSUPPORTED(GinInboxA2ACreateRequirement)
UNSUPPORTED(GinOutboxCreateRequirement) UNSUPPORTED(LLA2ACreateRequirement) REFUSED(LLA2ACalcSlots, int, -1)
REFUSED(TeamWorld, struct team, NO_TEAM) REFUSED(TeamLsa, struct team, NO_TEAM) REFUSED(TeamRail, struct team, NO_TEAM)
REFUSED(TeamCft, struct team, NO_TEAM) REFUSED(TeamCftMultimem, struct team, NO_TEAM)
REFUSED(TeamRankToWorld, int, -1) REFUSED(TeamRankToLsa, int, -1)
// clang-format on
