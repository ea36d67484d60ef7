/* Checks nccl.h against NCCL's ABI, as C99 and as C++, then links and calls through it. */
#include <nccl.h>
#include <stddef.h>
#include <stdio.h>

#define ASSERT(name, condition) typedef char name[(condition) ? 1 : -1]

ASSERT(version, NCCL_MAJOR == 2 && NCCL_MINOR == 27 && NCCL_VERSION_CODE == NCCL_VERSION(2, 27, NCCL_PATCH));
ASSERT(old_version_codes, NCCL_VERSION(2, 8, 3) == 2803 && NCCL_VERSION(2, 28, 9) == 22809);
ASSERT(results, ncclSuccess == 0 && ncclUnhandledCudaError == 1 && ncclSystemError == 2 && ncclInternalError == 3 &&
                    ncclInvalidArgument == 4 && ncclInvalidUsage == 5 && ncclRemoteError == 6 && ncclInProgress == 7);
ASSERT(integers, ncclInt8 == 0 && ncclChar == 0 && ncclUint8 == 1 && ncclInt32 == 2 && ncclInt == 2 &&
                     ncclUint32 == 3 && ncclInt64 == 4 && ncclUint64 == 5);
ASSERT(floats, ncclFloat16 == 6 && ncclHalf == 6 && ncclFloat32 == 7 && ncclFloat == 7 && ncclFloat64 == 8 &&
                   ncclDouble == 8 && ncclBfloat16 == 9 && ncclFloat8e4m3 == 10 && ncclFloat8e5m2 == 11 &&
                   ncclNumTypes == 12);
ASSERT(operators, ncclSum == 0 && ncclProd == 1 && ncclMax == 2 && ncclMin == 3 && ncclAvg == 4 && ncclNumOps == 5 &&
                      ncclMaxRedOp == 0x7fffffff && sizeof(ncclRedOp_t) == 4);
ASSERT(flags, ncclScalarDevice == 0 && ncclScalarHostImmediate == 1 && NCCL_SPLIT_NOCOLOR == -1 &&
                  NCCL_WIN_COLL_SYMMETRIC == 1);
ASSERT(unique_id, sizeof(ncclUniqueId) == 128);
ASSERT(config_layout, offsetof(ncclConfig_t, blocking) == 16 && offsetof(ncclConfig_t, maxCTAs) == 28 &&
                          offsetof(ncclConfig_t, netName) == 32 && offsetof(ncclConfig_t, splitShare) == 40 &&
                          offsetof(ncclConfig_t, commName) == 48 && offsetof(ncclConfig_t, CTAPolicy) == 60);

#ifdef WITH_CUDA
/* nccl-tests silently drops the types whose headers nccl.h does not bring in. */
ASSERT(runtime_api, cudaSuccess == 0);
#ifdef __cplusplus
ASSERT(small_floats, sizeof(__half) == 2 && sizeof(__nv_bfloat16) == 2 && sizeof(__nv_fp8_e4m3) == 1);
#endif
#endif

int main(void) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclUniqueId id;
  ncclComm_t comm;
  cudaStream_t stream = NULL;
  int version = 0, input = 42, output = 0;
  if (ncclGetVersion(&version) || ncclGetUniqueId(&id) || ncclCommInitRankConfig(&comm, 1, id, 0, &config) ||
      ncclAllReduce(&input, &output, 1, ncclInt, ncclSum, comm, stream) || ncclCommDestroy(comm)) {
    printf("failed: %s\n", ncclGetLastError(NULL));
    return 1;
  }
  printf("library %d, copied %d\n", version, output);
  return 0;
}
