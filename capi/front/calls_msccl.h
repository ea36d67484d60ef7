// The calls that load and run MSCCL algorithm files, as rows of calls.h.

// clang-format off
#define UNREAD __attribute__((unused))
PREFIXED(msccl, LoadAlgo, LoadAlgo, (const char* path, mscclAlgoHandle_t* algorithm, int rank UNREAD), (W(path), W(algorithm)))
PREFIXED(msccl, RunAlgo, RunAlgo,
         (const void* send, const size_t sendCounts[] UNREAD, const size_t sendOffsets[] UNREAD, void* recv, const size_t recvCounts[] UNREAD, const size_t recvOffsets[] UNREAD,
          size_t count, ncclDataType_t type, int root, int peer UNREAD, ncclRedOp_t op, mscclAlgoHandle_t algorithm, ncclComm_t comm, cudaStream_t stream),
         (THREAD, W(send), W(recv), count, type, root, op, algorithm, W(comm), W(stream)))
PREFIXED(msccl, UnloadAlgo, UnloadAlgo, (mscclAlgoHandle_t algorithm), (algorithm))
#undef UNREAD
// clang-format on
