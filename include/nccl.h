/* Tutti's header for the NCCL API. It compiles as C99 and as C++, with or without CUDA's headers.
 *
 * Counts are in elements. On a GPU a call is queued in its stream; on host memory the stream is
 * ignored, and a call is complete when it, or its outermost group, returns.
 * Each function has a twin whose name starts with "pnccl", for profilers that wrap the first. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__has_include) && !defined(TUTTI_WITHOUT_CUDA) && !defined(TUTTI_HAS_STREAM_TYPES)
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
#elif !defined(TUTTI_HAS_STREAM_TYPES)
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
#endif

#define NCCL_MAJOR 2
#define NCCL_MINOR 28
#define NCCL_PATCH 9
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 22809
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + (minor) * 100 + (patch))

/* The release whose structs this header declares. Initializers carry it in place of NCCL_VERSION_CODE,
 * since a library skips the fields that are newer than a struct's version. */
#define TUTTI_LAYOUT_VERSION 23203
#define NCCL_API_MAGIC 0xcafebeef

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
  ncclTimeout = 8, /* Never returned, as programs for older releases do not know it. */
  ncclNumResults = 9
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

typedef enum {
  ncclHostCftDefault = NCCL_CONFIG_UNDEF_INT,
  ncclHostCftEnable = 1,
  ncclHostCftDisable = 2,
  ncclHostCftFallback = 3
} ncclHostCftMode_t;

/* The two partial values are bits, and may be combined. */
typedef enum {
  ncclNvlsHostModeDefault = NCCL_CONFIG_UNDEF_INT,
  ncclNvlsHostModeEnable = 0,
  ncclNvlsHostModeDisableTransport = 1,
  ncclNvlsHostModeDisableSymmetricMultimem = 2,
  ncclNvlsHostModeDisable = INT_MAX
} ncclNvlsHostMode_t;

/* Start from NCCL_CONFIG_INITIALIZER, which leaves every field unset. */
typedef struct ncclConfig_v23100 {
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
  int graphUsageMode;
  int numRmaCtx;
  int maxP2pPeers;
  int graphStreamOrdering;
  int launchOrderImplicit;
  int numRmaSig;
  int rmaEagerInit;
  int hostCftMode;
  int nvlsHostMode;
} ncclConfig_t;

/* clang-format off */
#define NCCL_CONFIG_INITIALIZER                                               \
  {sizeof(ncclConfig_t), NCCL_API_MAGIC, TUTTI_LAYOUT_VERSION,                \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL, INT_MIN, INT_MIN, NULL,          \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN,    \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN}
/* clang-format on */

typedef enum { NCCL_ENCRYPTION_MODE_NONE = 0, NCCL_ENCRYPTION_MODE_PSK = 1 } ncclEncryptionMode_t;

typedef struct ncclEncryptionConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int mode;
  const char* psk;
} ncclEncryptionConfig_t;

#define NCCL_ENCRYPTION_CONFIG_INITIALIZER \
  {sizeof(ncclEncryptionConfig_t), NCCL_API_MAGIC, TUTTI_LAYOUT_VERSION, NCCL_ENCRYPTION_MODE_NONE, NULL}

/* Says whether the TCP sockets of later communicators are encrypted, with a key that all ranks share. */
TUTTI_DECLARE(ncclResult_t, SetEncryption, (const ncclEncryptionConfig_t* config));

/* One process makes an id, and gives it to all ranks by its own means. Keep it secret. */
TUTTI_DECLARE(ncclResult_t, GetUniqueId, (ncclUniqueId * uniqueId));

/* Each rank calls one of these with its GPU current. They wait for all ranks, so a thread that makes
 * several ranks does so in a group. A non-blocking communicator is ready when ncclCommGetAsyncError
 * stops giving ncclInProgress. */
TUTTI_DECLARE(ncclResult_t, CommInitRank, (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank));
TUTTI_DECLARE(ncclResult_t, CommInitRankConfig,
              (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config));
/* All ranks give the same nId ids, in the same order. */
TUTTI_DECLARE(ncclResult_t, CommInitRankScalable,
              (ncclComm_t * newcomm, int nranks, int myrank, int nId, ncclUniqueId* commIds, ncclConfig_t* config));

/* Makes ndev ranks in this process: rank i on device devlist[i], or on device i if devlist is NULL. */
TUTTI_DECLARE(ncclResult_t, CommInitAll, (ncclComm_t * comm, int ndev, const int* devlist));

/* All ranks call this. Those of one color form a communicator, ordered by key and then by rank.
 * NCCL_SPLIT_NOCOLOR gives NULL. A NULL config means the parent's. */
#define NCCL_SPLIT_NOCOLOR -1
TUTTI_DECLARE(ncclResult_t, CommSplit,
              (ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config));

/* Only the ranks that remain call this, and they keep their order. NCCL_SHRINK_ABORT first ends the
 * parent's pending calls. */
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1
TUTTI_DECLARE(ncclResult_t, CommShrink,
              (ncclComm_t comm, int* excludeRanksList, int excludeRanksCount, ncclComm_t* newcomm, ncclConfig_t* config,
               int shrinkFlags));

/* To grow, one member makes an id, which serves once. Members then pass their communicator and rank -1,
 * and all but that one may pass a NULL id. Newcomers pass a NULL communicator, the id and their rank. */
TUTTI_DECLARE(ncclResult_t, CommGetUniqueId, (ncclComm_t comm, ncclUniqueId* uniqueId));
TUTTI_DECLARE(ncclResult_t, CommGrow,
              (ncclComm_t comm, int nRanks, const ncclUniqueId* uniqueId, int rank, ncclComm_t* newcomm,
               ncclConfig_t* config));

/* Ends the pending calls. The communicator can then only be split, shrunk, destroyed or aborted. */
#define NCCL_REVOKE_DEFAULT 0
TUTTI_DECLARE(ncclResult_t, CommRevoke, (ncclComm_t comm, int revokeFlags));

/* A suspended communicator gives GPU memory back, and takes no calls until it is resumed. */
#define NCCL_SUSPEND_MEM 1
TUTTI_DECLARE(ncclResult_t, CommSuspend, (ncclComm_t comm, int flags));
TUTTI_DECLARE(ncclResult_t, CommResume, (ncclComm_t comm));

typedef enum {
  ncclStatGpuMemSuspend = 0,   /* bytes that ncclCommSuspend gives back */
  ncclStatGpuMemSuspended = 1, /* 1 while suspended, else 0 */
  ncclStatGpuMemPersist = 2,   /* bytes that it keeps */
  ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;

TUTTI_DECLARE(ncclResult_t, CommMemStats, (ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value));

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
#define NCCL_WIN_STRICT_ORDERING 2
#define NCCL_WIN_GIN_ONLY 4
#define NCCL_WIN_CFT_COUNTED 8
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096

/* Memory on the current device that the machine's other GPUs can reach. It needs no communicator. */
TUTTI_DECLARE(ncclResult_t, MemAlloc, (void** ptr, size_t size));
TUTTI_DECLARE(ncclResult_t, MemFree, (void* ptr));

/* Registration is never required. A buffer is registered by one rank, and a window by all together. */
TUTTI_DECLARE(ncclResult_t, CommRegister, (const ncclComm_t comm, void* buff, size_t size, void** handle));
TUTTI_DECLARE(ncclResult_t, CommDeregister, (const ncclComm_t comm, void* handle));
TUTTI_DECLARE(ncclResult_t, CommWindowRegister,
              (ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win, int winFlags));
TUTTI_DECLARE(ncclResult_t, CommWindowDeregister, (ncclComm_t comm, ncclWindow_t win));
/* The buffer that this rank gave for the window. */
TUTTI_DECLARE(ncclResult_t, WinGetUserPtr, (ncclComm_t comm, ncclWindow_t win, void** outUserPtr));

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
/* RCCL's all-to-all with a count and a displacement, both in elements, for each rank. Parts may be empty. */
TUTTI_DECLARE(ncclResult_t, AlltoAllv,
              (const void* sendbuff, const size_t sendcounts[], const size_t sdispls[], void* recvbuff,
               const size_t recvcounts[], const size_t rdispls[], ncclDataType_t datatype, ncclComm_t comm,
               cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, AllToAllv,
              (const void* sendbuff, const size_t sendcounts[], const size_t sdispls[], void* recvbuff,
               const size_t recvcounts[], const size_t rdispls[], ncclDataType_t datatype, ncclComm_t comm,
               cudaStream_t stream));
/* RCCL's ncclAllReduce that then folds this rank's own acc into its result, with op; ncclAvg and PreMulSum
 * add it unscaled. acc has count elements, and must not overlap recvbuff. */
TUTTI_DECLARE(ncclResult_t, AllReduceWithBias,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
               ncclComm_t comm, cudaStream_t stream, const void* acc));

/* Collectives with options
 *
 * All ranks give the same options, and a NULL config gives none. It is read before the call returns. */

/* A list of options for other libraries. Tutti defines none, and skips it. */
typedef struct ncclConfigExt {
  struct ncclConfigExt* next;
  struct {
    int vendorId;
    int optionId;
  } key;
  union {
    int i;
    const char* s;
    void* raw;
  } val;
} ncclConfigExt_t;

/* Start from NCCL_COLLCONFIG_INITIALIZER. */
typedef struct ncclCollConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  ncclConfigExt_t* ext;
  int minCTAs;
  int maxCTAs;
  int nvlsCTAs;
  int cgaClusterSize;
  const char* algSelection; /* the algorithms that the call may use */
  int forceAlgSelection;    /* 1: fail if none of them can run it; 0: use another */
  int CTAPolicy;
  uint64_t userProfilerTag;
  cudaEvent_t launchCompletionEvent; /* recorded for the launch; one for each communicator in a group */
} ncclCollConfig_t;

/* clang-format off */
#define NCCL_COLLCONFIG_INITIALIZER                                \
  {sizeof(ncclCollConfig_t), NCCL_API_MAGIC, TUTTI_LAYOUT_VERSION, \
   NULL, INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL, 1, INT_MIN, 0, NULL}
/* clang-format on */

TUTTI_DECLARE(ncclResult_t, AllReduceConfig,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
               ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config));
TUTTI_DECLARE(ncclResult_t, ReduceConfig,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op, int root,
               ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config));
TUTTI_DECLARE(ncclResult_t, BroadcastConfig,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
               cudaStream_t stream, const ncclCollConfig_t* config));
TUTTI_DECLARE(ncclResult_t, ReduceScatterConfig,
              (const void* sendbuff, void* recvbuff, size_t recvcount, ncclDataType_t datatype, ncclRedOp_t op,
               ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config));
TUTTI_DECLARE(ncclResult_t, AllGatherConfig,
              (const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype, ncclComm_t comm,
               cudaStream_t stream, const ncclCollConfig_t* config));
TUTTI_DECLARE(ncclResult_t, GatherConfig,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
               cudaStream_t stream, const ncclCollConfig_t* config));
TUTTI_DECLARE(ncclResult_t, ScatterConfig,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
               cudaStream_t stream, const ncclCollConfig_t* config));
TUTTI_DECLARE(ncclResult_t, AlltoAllConfig,
              (const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
               cudaStream_t stream, const ncclCollConfig_t* config));

/* Sends and receives
 *
 * They pair up in order for each two ranks, and must agree in bytes. A send may wait for its receive,
 * so put those that depend on each other in a group, where they all progress together. */

TUTTI_DECLARE(ncclResult_t, Send,
              (const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
               cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, Recv,
              (void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm, cudaStream_t stream));

/* One-sided calls
 *
 * A put writes to a peer's window, at an offset in bytes, and then signals. The peer makes no call but to
 * wait for signals, which are counted for each sender, index and context. flags must be 0. */

typedef struct {
  int opCnt; /* how many signals to wait for */
  int peer;
  int sigIdx;
  int ctx;
} ncclWaitSignalDesc_t;

TUTTI_DECLARE(ncclResult_t, PutSignal,
              (const void* localbuff, size_t count, ncclDataType_t datatype, int peer, ncclWindow_t peerWin,
               size_t peerWinOffset, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm, cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, Signal,
              (int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm, cudaStream_t stream));
TUTTI_DECLARE(ncclResult_t, WaitSignal,
              (int nDesc, ncclWaitSignalDesc_t* signalDescs, ncclComm_t comm, cudaStream_t stream));

/* Groups
 *
 * A thread's calls are held until its outermost group ends, and then start together. After an error
 * in a group, ncclGroupEnd starts nothing and returns that error. */

TUTTI_DECLARE(ncclResult_t, GroupStart, (void));
TUTTI_DECLARE(ncclResult_t, GroupEnd, (void));

#define NCCL_UNDEF_FLOAT -1.0f

typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime;
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER {sizeof(ncclSimInfo_t), 0x74685283, TUTTI_LAYOUT_VERSION, NCCL_UNDEF_FLOAT}

/* Ends the group, starts nothing, and estimates the microseconds that its calls would take. */
TUTTI_DECLARE(ncclResult_t, GroupSimulateEnd, (ncclSimInfo_t * simInfo));

/* Settings
 *
 * A key is a variable's name, such as "NCCL_DEBUG". A handle lasts for good. A string or table that one
 * of these returns lasts until the thread calls the same function again. */

typedef struct ncclParamHandle* ncclParamHandle_t;

TUTTI_DECLARE(ncclResult_t, ParamBind, (ncclParamHandle_t * out, const char* key));
TUTTI_DECLARE(ncclResult_t, ParamGetI8, (ncclParamHandle_t h, int8_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetI16, (ncclParamHandle_t h, int16_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetI32, (ncclParamHandle_t h, int32_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetI64, (ncclParamHandle_t h, int64_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetU8, (ncclParamHandle_t h, uint8_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetU16, (ncclParamHandle_t h, uint16_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetU32, (ncclParamHandle_t h, uint32_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetU64, (ncclParamHandle_t h, uint64_t* out));
TUTTI_DECLARE(ncclResult_t, ParamGetStr, (ncclParamHandle_t h, const char** out));
/* Copies the value's bytes, and gives their number in *len. */
TUTTI_DECLARE(ncclResult_t, ParamGet, (ncclParamHandle_t h, void* out, int maxLen, int* len));
TUTTI_DECLARE(ncclResult_t, ParamGetParameter, (const char* key, const char** value, int* valueLen));
TUTTI_DECLARE(ncclResult_t, ParamGetAllParameterKeys, (const char*** table, int* tableLen));
/* Writes all settings to the log. */
TUTTI_DECLARE(void, ParamDumpAll, (void));

#undef TUTTI_DECLARE

#ifdef __cplusplus
}
#endif

#endif
