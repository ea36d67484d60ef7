/* The calls that load and run MSCCL algorithm files. rccl.h includes it; with CUDA, include it after nccl.h. */
#ifndef MSCCL_H_
#define MSCCL_H_

#ifdef __cplusplus
extern "C" {
#endif

typedef int mscclAlgoHandle_t;

/* Reads and verifies a file. The handle serves every rank and communicator of the process, so rank is ignored. */
ncclResult_t mscclLoadAlgo(const char* mscclAlgoFilePath, mscclAlgoHandle_t* mscclAlgoHandle, int rank);

/* Runs the file's collective. count is what that collective's own call takes. The arrays and peer are ignored. */
ncclResult_t mscclRunAlgo(const void* sendBuff, const size_t sendCounts[], const size_t sDisPls[], void* recvBuff,
                          const size_t recvCounts[], const size_t rDisPls[], size_t count, ncclDataType_t dataType,
                          int root, int peer, ncclRedOp_t op, mscclAlgoHandle_t mscclAlgoHandle, ncclComm_t comm,
                          cudaStream_t stream);

/* Calls that have been made, and graphs that hold them, are not affected. */
ncclResult_t mscclUnloadAlgo(mscclAlgoHandle_t mscclAlgoHandle);

#ifdef __cplusplus
}
#endif

#endif
