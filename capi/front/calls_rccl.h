// The calls that only RCCL has, as rows of calls.h.

// clang-format off
#define UNEVEN(name) \
  VIA(name, (const void* send, const size_t sendCounts[], const size_t sendOffsets[], void* recv, const size_t recvCounts[], const size_t recvOffsets[], ncclDataType_t type, ncclComm_t comm, cudaStream_t stream), \
      MoveUneven, (THREAD, W("nccl" #name), W(send), W(sendCounts), W(sendOffsets), W(recv), W(recvCounts), W(recvOffsets), type, W(comm), W(stream)))
UNEVEN(AlltoAllv)
UNEVEN(AllToAllv)
#undef UNEVEN
CALL(AllReduceWithBias, (const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream, const void* bias), (THREAD, W(send), W(recv), count, type, op, W(comm), W(stream), W(bias)))

PREFIXED(rccl, GetAlgoInfo, GetAlgoInfo, (ncclComm_t comm, int coll, uint64_t count, ncclDataType_t type, int collNet __attribute__((unused)), int nvls __attribute__((unused)), int calls __attribute__((unused)), int* algo, int* protocol, int* lanes), (W(comm), coll, count, type, W(algo), W(protocol), W(lanes)))
PREFIXED(rccl, GetAlgoName, GetAlgoName, (int algo, const char** name), (algo, W(name)))
PREFIXED(rccl, GetProtocolName, GetProtocolName, (int protocol, const char** name), (protocol, W(name)))
// clang-format on
