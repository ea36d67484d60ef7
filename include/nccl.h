/* Tutti's header for the NCCL API. It compiles as C99 and as C++, with or without CUDA's headers.
 *
 * Counts are in elements. On a GPU a call is queued in its stream; on host memory the stream is
 * ignored, and a call is complete when it, or its outermost group, returns.
 * Each function has a twin whose name starts with "pnccl", for profilers that wrap the first. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stddef.h>

#if defined(__has_include) && !defined(TUTTI_WITHOUT_CUDA)
#if __has_include(<cuda_runtime.h>)
#define TUTTI_WITH_CUDA 1
#endif
#endif

#ifdef TUTTI_WITH_CUDA
#include <cuda_runtime.h>
#ifdef __cplusplus
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#if CUDART_VERSION >= 11080
#include <cuda_fp8.h>
#endif
#endif
#else
typedef struct CUstream_st* cudaStream_t;
#endif

/* Programs that see 2.28 here expect nccl_device.h too. The library itself reports 2.28.9. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_PATCH 7
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 22707
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + (minor) * 100 + (patch))

#ifdef __cplusplus
extern "C" {
#endif

#define TUTTI_DECLARE(type, name, parameters) \
  type nccl##name parameters;                 \
  type pnccl##name parameters

/* Results */

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
  ncclNumResults = 8
} ncclResult_t;

typedef struct ncclComm* ncclComm_t;
#define NCCL_COMM_NULL NULL

TUTTI_DECLARE(ncclResult_t, GetVersion, (int* version));
TUTTI_DECLARE(const char*, GetErrorString, (ncclResult_t result));
/* The process's last warning, which explains the last failed call. comm may be NULL. */
TUTTI_DECLARE(const char*, GetLastError, (ncclComm_t comm));
/* Reads the NCCL_DEBUG settings again. */
TUTTI_DECLARE(void, ResetDebugInit, (void));

/* Communicators */

#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1
#define NCCL_CTA_POLICY_ZERO 2

/* Start from NCCL_CONFIG_INITIALIZER. Tutti acts on blocking, minCTAs, maxCTAs and commName. */
typedef struct ncclConfig_v22800 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking;
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs;
  const char* netName;
  int splitShare;
  int trafficClass;
  const char* commName;
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
  int nChannelsPerNetPeer;
  int nvlinkCentricSched;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER \
  {sizeof(ncclConfig_t),        \
   0xcafebeef,                  \
   NCCL_VERSION_CODE,           \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN}

/* One process makes an id, and gives it to all ranks by its own means. Keep it secret. */
TUTTI_DECLARE(ncclResult_t, GetUniqueId, (ncclUniqueId * uniqueId));

/* Each rank calls one of these with its GPU current. They wait for all ranks, so a thread that makes
 * several ranks does so in a group. A non-blocking communicator is ready when ncclCommGetAsyncError
 * stops giving ncclInProgress. */
TUTTI_DECLARE(ncclResult_t, CommInitRank, (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank));
TUTTI_DECLARE(ncclResult_t, CommInitRankConfig,
              (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config));

/* Makes ndev ranks in this process: rank i on device devlist[i], or on device i if devlist is NULL. */
TUTTI_DECLARE(ncclResult_t, CommInitAll, (ncclComm_t * comm, int ndev, const int* devlist));

/* All ranks call this. Those of one color form a communicator, ordered by key and then by rank.
 * NCCL_SPLIT_NOCOLOR gives NULL. A NULL config means the parent's. */
#define NCCL_SPLIT_NOCOLOR -1
TUTTI_DECLARE(ncclResult_t, CommSplit,
              (ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config));

/* Finalize completes this rank's queued calls. Destroy does so too, and frees the communicator.
 * Abort frees it without completing them, from any thread. None of them is a barrier. */
TUTTI_DECLARE(ncclResult_t, CommFinalize, (ncclComm_t comm));
TUTTI_DECLARE(ncclResult_t, CommDestroy, (ncclComm_t comm));
TUTTI_DECLARE(ncclResult_t, CommAbort, (ncclComm_t comm));

/* Never blocks. After an error, the failed call holds its stream until the communicator is ended. */
TUTTI_DECLARE(ncclResult_t, CommGetAsyncError, (ncclComm_t comm, ncclResult_t* asyncError));
TUTTI_DECLARE(ncclResult_t, CommCount, (const ncclComm_t comm, int* count));
TUTTI_DECLARE(ncclResult_t, CommCuDevice, (const ncclComm_t comm, int* device));
TUTTI_DECLARE(ncclResult_t, CommUserRank, (const ncclComm_t comm, int* rank));

/* Memory */

typedef struct ncclWindow_vidmem* ncclWindow_t;
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096

/* Memory on the current device that the machine's other GPUs can reach. It needs no communicator. */
TUTTI_DECLARE(ncclResult_t, MemAlloc, (void** ptr, size_t size));
TUTTI_DECLARE(ncclResult_t, MemFree, (void* ptr));

/* Registration is never required. A window is a plain registration, which kernels cannot read. */
TUTTI_DECLARE(ncclResult_t, CommRegister, (const ncclComm_t comm, void* buff, size_t size, void** handle));
TUTTI_DECLARE(ncclResult_t, CommDeregister, (const ncclComm_t comm, void* handle));
TUTTI_DECLARE(ncclResult_t, CommWindowRegister,
              (ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win, int winFlags));
TUTTI_DECLARE(ncclResult_t, CommWindowDeregister, (ncclComm_t comm, ncclWindow_t win));

/* Types and operators */

typedef enum {
  ncclInt8 = 0,
  ncclChar = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclInt = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclHalf = 6,
  ncclFloat32 = 7,
  ncclFloat = 7,
  ncclFloat64 = 8,
  ncclDouble = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12
} ncclDataType_t;

/* Created operators take the values from ncclNumOps to ncclMaxRedOp. */
typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5,
  ncclMaxRedOp = 0x7fffffff
} ncclRedOp_t;

/* A scalar on the device is read when a call runs; one on the host, when the operator is created. */
typedef enum { ncclScalarDevice = 0, ncclScalarHostImmediate = 1 } ncclScalarResidence_t;

/* A sum in which this rank's input is first multiplied by *scalar, for one type and communicator.
 * It may be destroyed as soon as the calls that use it have been made. */
TUTTI_DECLARE(ncclResult_t, RedOpCreatePreMulSum,
              (ncclRedOp_t * op, void* scalar, ncclDataType_t datatype, ncclScalarResidence_t residence,
               ncclComm_t comm));
TUTTI_DECLARE(ncclResult_t, RedOpDestroy, (ncclRedOp_t op, ncclComm_t comm));

/* Collectives
 *
 * All ranks make the same calls in the same order. A buffer that a rank does not use may be NULL.
 * Where both buffers have one size, a call is in place if they are equal. Where one holds a part
 * for each rank, it is in place if the other is this rank's part. */

TUTTI_DECLARE(ncclResult_t, AllReduce,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
               ncclComm_t comm, cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, Reduce,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op, int root,
               ncclComm_t comm, cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, Broadcast,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
               cudaStream_t stream));
/* ncclBroadcast in place. */
TUTTI_DECLARE(ncclResult_t, Bcast,
              (void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream));

/* In these, the count is that of one rank's part. */
TUTTI_DECLARE(ncclResult_t, ReduceScatter,
              (const void* sendbuff, void* recvbuff, size_t recvcount, ncclDataType_t datatype, ncclRedOp_t op,
               ncclComm_t comm, cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, AllGather,
              (const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype, ncclComm_t comm,
               cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, Gather,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
               cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, Scatter,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
               cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, AlltoAll,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
               cudaStream_t stream));
/* RCCL's spelling of ncclAlltoAll. */
TUTTI_DECLARE(ncclResult_t, AllToAll,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
               cudaStream_t stream));

/* Sends and receives
 *
 * They pair up in order for each two ranks, and must agree in bytes. A send may wait for its receive,
 * so put those that depend on each other in a group, where they all progress together. */

TUTTI_DECLARE(ncclResult_t, Send,
              (const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
               cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, Recv,
              (void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm, cudaStream_t stream));

/* Groups
 *
 * A thread's calls are held until its outermost group ends, and then start together. After an error
 * in a group, ncclGroupEnd starts nothing and returns that error. */

TUTTI_DECLARE(ncclResult_t, GroupStart, (void));
TUTTI_DECLARE(ncclResult_t, GroupEnd, (void));

/* Declared so that programs for this version of NCCL compile. They return ncclInvalidUsage. */

#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1
#define NCCL_UNDEF_FLOAT -1.0f

typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime;
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER {sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}

TUTTI_DECLARE(ncclResult_t, GroupSimulateEnd, (ncclSimInfo_t * simInfo));
TUTTI_DECLARE(ncclResult_t, CommInitRankScalable,
              (ncclComm_t * newcomm, int nranks, int myrank, int nId, ncclUniqueId* commIds, ncclConfig_t* config));
TUTTI_DECLARE(ncclResult_t, CommShrink,
              (ncclComm_t comm, int* excludeRanksList, int excludeRanksCount, ncclComm_t* newcomm, ncclConfig_t* config,
               int shrinkFlags));

#undef TUTTI_DECLARE

#ifdef __cplusplus
}
#endif

#endif
