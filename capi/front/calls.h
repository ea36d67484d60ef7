// The table from which the front's entry points are made. Its includer defines these macros:
//
// CALL(name, parameters, arguments): ncclNAME passes the arguments to the core's tuttiNAME. W turns a
// pointer into an integer, as Go must not take a handle or a GPU address for a pointer of its own.
// THREAD is the calling thread's group state.
// VIA(name, parameters, target, arguments): the same, but to a target that several names share.
// PREFIXED(prefix, name, target, parameters, arguments): CALL for prefixNAME, of rccl.h, and the core's tuttiTARGET.
// REFUSED(name, type, value): ncclNAME says that it is not supported, and returns the value.

// clang-format off
#define DATA(name, kind, parameters, send, receive, op, rank, config) \
  VIA(name, parameters, MoveData, (THREAD, W("nccl" #name), tutti_##kind, W(send), W(receive), count, type, op, rank, W(comm), W(stream), W(config)))
#define WITH_CONFIG(...) (__VA_ARGS__, const ncclCollConfig_t* config)
#define COLLECTIVE(name, parameters, op, rank) \
  DATA(name, name, parameters, send, recv, op, rank, NULL) DATA(name##Config, name, WITH_CONFIG parameters, send, recv, op, rank, config)
#define INTEGER_PARAM(name, type) VIA(name, (ncclParamHandle_t handle, type* out), ParamGetInteger, (W("nccl" #name), W(handle), W(out), sizeof(type), (type)-1 < 1))

COLLECTIVE(AllReduce, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream), op, 0)
COLLECTIVE(Reduce, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream), op, root)
COLLECTIVE(ReduceScatter, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream), op, 0)
COLLECTIVE(Broadcast, (const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), 0, root)
COLLECTIVE(AllGather, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream), 0, 0)
COLLECTIVE(Gather, (const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), 0, root)
COLLECTIVE(Scatter, (const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), 0, root)
COLLECTIVE(AlltoAll, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream), 0, 0)
DATA(Bcast, Broadcast, (void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream), buffer, buffer, 0, root, NULL)
DATA(AllToAll, AlltoAll, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream), send, recv, 0, 0, NULL)
DATA(Send, Send, (const void* send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream), send, 0, 0, peer, NULL)
DATA(Recv, Recv, (void* recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream), 0, recv, 0, peer, NULL)

CALL(GroupStart, (void), (THREAD))
CALL(GroupEnd, (void), (THREAD))
CALL(GroupSimulateEnd, (ncclSimInfo_t* info), (THREAD, W(info)))

CALL(RedOpCreatePreMulSum, (ncclRedOp_t* op, void* scalar, ncclDataType_t type, ncclScalarResidence_t residence, ncclComm_t comm), (W(op), W(scalar), type, residence, W(comm)))
CALL(RedOpDestroy, (ncclRedOp_t op, ncclComm_t comm), (op, W(comm)))

CALL(ParamBind, (ncclParamHandle_t* handle, const char* key), (W(handle), W(key)))
CALL(ParamGet, (ncclParamHandle_t handle, void* out, int room, int* length), (W(handle), W(out), room, W(length)))
CALL(ParamGetStr, (ncclParamHandle_t handle, const char** out), (W(handle), W(out)))
CALL(ParamGetParameter, (const char* key, const char** value, int* length), (W(key), W(value), W(length)))
CALL(ParamGetAllParameterKeys, (const char*** table, int* length), (W(table), W(length)))
INTEGER_PARAM(ParamGetI8, int8_t) INTEGER_PARAM(ParamGetI16, int16_t) INTEGER_PARAM(ParamGetI32, int32_t) INTEGER_PARAM(ParamGetI64, int64_t)
INTEGER_PARAM(ParamGetU8, uint8_t) INTEGER_PARAM(ParamGetU16, uint16_t) INTEGER_PARAM(ParamGetU32, uint32_t) INTEGER_PARAM(ParamGetU64, uint64_t)

#define UNSUPPORTED(name) REFUSED(name, ncclResult_t, ncclInvalidUsage)
#include "calls_comm.h"
#include "calls_memory.h"
#include "calls_msccl.h"
#include "calls_rccl.h"
#undef UNSUPPORTED
    // clang-format on
