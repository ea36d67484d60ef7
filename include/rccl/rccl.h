/* Tutti's header for the RCCL API: that of nccl.h on HIP's streams, with RCCL's own names.
 * It compiles as C99 and as C++, with or without HIP's headers. */
#ifndef RCCL_H_
#define RCCL_H_

#if defined(__has_include) && !defined(TUTTI_WITHOUT_HIP) && (defined(__HIP_PLATFORM_AMD__) || defined(__HIP__))
#if __has_include(<hip/hip_runtime_api.h>)
#define TUTTI_WITH_HIP 1
#endif
#endif

#if defined(TUTTI_WITH_HIP) && defined(__cplusplus)
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#elif defined(TUTTI_WITH_HIP)
#include <hip/hip_runtime_api.h>
#else
typedef struct ihipStream_t* hipStream_t;
typedef struct ihipEvent_t* hipEvent_t;
#endif

#define RCCL_BFLOAT16 1
#define RCCL_FLOAT8 1
#define RCCL_GATHER_SCATTER 1
#define RCCL_ALLTOALLV 1
#define RCCL_ALLREDUCE_WITH_BIAS 1

#pragma push_macro("cudaStream_t")
#pragma push_macro("cudaEvent_t")
#undef cudaStream_t
#undef cudaEvent_t
#define cudaStream_t hipStream_t
#define cudaEvent_t hipEvent_t
#define TUTTI_HAS_STREAM_TYPES 1
#include "../nccl.h"
#include "msccl.h"
#pragma pop_macro("cudaEvent_t")
#pragma pop_macro("cudaStream_t")

/* The names of RCCL 2.21. On gfx90a and gfx942 both types have the FNUZ encoding. */
#define ncclFp8E4M3 ncclFloat8e4m3
#define ncclFp8E5M2 ncclFloat8e5m2

#ifdef __cplusplus
extern "C" {
#endif

/* How a call would run. coll is 0 for Broadcast, 1 Reduce, 2 AllGather, 3 ReduceScatter or 4 AllReduce,
 * and count is that call's. The three arguments after the type are ignored. */
ncclResult_t rcclGetAlgoInfo(ncclComm_t comm, int coll, uint64_t count, ncclDataType_t datatype, int collNetSupport,
                             int nvlsSupport, int numPipeOps, int* algo, int* protocol, int* maxChannels);
ncclResult_t rcclGetAlgoName(int algo, const char** name);
ncclResult_t rcclGetProtocolName(int protocol, const char** name);

#ifdef __cplusplus
}
#endif

#endif
