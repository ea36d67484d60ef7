// A program for RCCL, in C or C++, without HIP's headers.
#include <rccl/rccl.h>
#include <stdio.h>

#if !RCCL_GATHER_SCATTER || !RCCL_ALLTOALLV || !RCCL_BFLOAT16 || !RCCL_FLOAT8
#error "A macro of RCCL's is missing."
#endif

int main(void) {
  ncclComm_t comm;
  hipStream_t stream = NULL;
  const size_t count = 1, offset = 0;
  int sent = 42, received = 0;
  if (ncclCommInitAll(&comm, 1, NULL) != ncclSuccess) return 1;
  if (ncclAllToAllv(&sent, &count, &offset, &received, &count, &offset, ncclInt32, comm, stream) != ncclSuccess)
    return 1;
  if (mscclUnloadAlgo(7) != ncclInvalidArgument) return 1;
  printf("copied %d\n", received);
  return ncclCommDestroy(comm);
}
