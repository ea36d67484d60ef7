// A library for one rank whose all-reduce of float32 goes wrong above 1 KiB, in the way that FAULT names.
#include <nccl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) { return ncclSuccess; }
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) { return ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { return ncclSuccess; }
const char* ncclGetErrorString(ncclResult_t result) { return "a fault"; }
const char* ncclGetLastError(ncclComm_t comm) { return "as ordered"; }

static int fault_is(const char* name) { return strcmp(getenv("FAULT"), name) == 0; }

ncclResult_t ncclAllReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  memcpy(recv, send, count * sizeof(float));
  if (count * sizeof(float) <= 1024) return ncclSuccess;
  if (fault_is("value")) ((float*)recv)[count - 1] += 1;
  if (fault_is("death")) raise(SIGKILL);
  while (fault_is("hang")) pause();
  return fault_is("error") ? ncclSystemError : ncclSuccess;
}
