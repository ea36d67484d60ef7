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

CALL(RedOpCreatePreMulSum, (ncclRedOp_t* op, void* scalar, ncclDataType_t type, ncclScalarResidence_t residence, ncclComm_t comm), (W(op), W(scalar), type, residence, W(comm)))
CALL(RedOpDestroy, (ncclRedOp_t op, ncclComm_t comm), (op, W(comm)))

#define UNSUPPORTED(name) REFUSED(name, ncclResult_t, ncclInvalidUsage)
#include "calls_comm.h"
#include "calls_memory.h"

UNSUPPORTED(AllReduceConfig) UNSUPPORTED(ReduceConfig) UNSUPPORTED(ReduceScatterConfig) UNSUPPORTED(BroadcastConfig)
UNSUPPORTED(AllGatherConfig) UNSUPPORTED(GatherConfig) UNSUPPORTED(ScatterConfig) UNSUPPORTED(AlltoAllConfig)

UNSUPPORTED(ParamBind) UNSUPPORTED(ParamGet) UNSUPPORTED(ParamGetStr) UNSUPPORTED(ParamGetParameter)
UNSUPPORTED(ParamGetI8) UNSUPPORTED(ParamGetI16) UNSUPPORTED(ParamGetI32) UNSUPPORTED(ParamGetI64)
UNSUPPORTED(ParamGetU8) UNSUPPORTED(ParamGetU16) UNSUPPORTED(ParamGetU32) UNSUPPORTED(ParamGetU64)
UNSUPPORTED(ParamGetAllParameterKeys) REFUSED(ParamDumpAll, void, )
#undef UNSUPPORTED
    // clang-format on
