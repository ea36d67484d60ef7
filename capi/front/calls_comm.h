// The part of calls.h that makes, ends and describes communicators.

// clang-format off
CALL(SetEncryption, (const ncclEncryptionConfig_t* config), (W(config)))
CALL(GetUniqueId, (ncclUniqueId* id), (W(id)))
CALL(CommInitRank, (ncclComm_t* comm, int ranks, ncclUniqueId id, int rank), (THREAD, W(comm), ranks, W(&id), rank))
CALL(CommInitRankConfig, (ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config), (THREAD, W(comm), ranks, W(&id), rank, W(config)))
CALL(CommInitRankScalable, (ncclComm_t* comm, int ranks, int rank, int count, ncclUniqueId* ids, ncclConfig_t* config), (THREAD, W(comm), ranks, rank, count, W(ids), W(config)))
CALL(CommInitAll, (ncclComm_t* comms, int count, const int* devices), (THREAD, W(comms), count, W(devices)))
CALL(CommSplit, (ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config), (THREAD, W(comm), color, key, W(child), W(config)))
CALL(CommFinalize, (ncclComm_t comm), (THREAD, W(comm)))
CALL(CommDestroy, (ncclComm_t comm), (THREAD, W(comm)))
CALL(CommAbort, (ncclComm_t comm), (W(comm)))
CALL(CommGetAsyncError, (ncclComm_t comm, ncclResult_t* error), (W(comm), W(error)))
CALL(CommCount, (const ncclComm_t comm, int* count), (W(comm), W(count)))
CALL(CommCuDevice, (const ncclComm_t comm, int* device), (W(comm), W(device)))
CALL(CommUserRank, (const ncclComm_t comm, int* rank), (W(comm), W(rank)))

CALL(CommShrink, (ncclComm_t comm, int* excluded, int count, ncclComm_t* child, ncclConfig_t* config, int flags), (THREAD, W(comm), W(excluded), count, W(child), W(config), flags))
CALL(CommGetUniqueId, (ncclComm_t comm, ncclUniqueId* id), (W(comm), W(id)))
CALL(CommGrow, (ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* grown, ncclConfig_t* config), (THREAD, W(comm), ranks, W(id), rank, W(grown), W(config)))
CALL(CommRevoke, (ncclComm_t comm, int flags), (THREAD, W(comm), flags))
CALL(CommSuspend, (ncclComm_t comm, int flags), (THREAD, W(comm), flags))
CALL(CommResume, (ncclComm_t comm), (THREAD, W(comm)))
CALL(CommMemStats, (ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value), (W(comm), stat, W(value)))
// clang-format on
