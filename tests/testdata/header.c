/* Checks nccl.h as C99 and as C++, then links and calls through it. */
#include <nccl.h>
#include <stdio.h>

#define ASSERT(name, condition) typedef char name[(condition) ? 1 : -1]

ASSERT(version, NCCL_MAJOR == 2 && NCCL_MINOR == 28 && NCCL_VERSION_CODE == NCCL_VERSION(2, 28, NCCL_PATCH));
ASSERT(old_version_codes, NCCL_VERSION(2, 8, 3) == 2803 && NCCL_VERSION(2, 28, 9) == 22809);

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
  ncclCollConfig_t options = NCCL_COLLCONFIG_INITIALIZER;
  int version = 0, input = 42, output = 0;
  if (ncclGetVersion(&version) || ncclGetUniqueId(&id) || ncclCommInitRankConfig(&comm, 1, id, 0, &config) ||
      ncclAllReduceConfig(&input, &output, 1, ncclInt, ncclSum, comm, stream, &options) || ncclCommDestroy(comm)) {
    printf("failed: %s\n", ncclGetLastError(NULL));
    return 1;
  }
  printf("library %d, copied %d\n", version, output);
  return 0;
}
