// An MSCCL scheduler. It gives all-reduces of an even count to the file in SCHEDULED_FILE, which it loads
// at the first one, and fails those of 7 elements.
#include <rccl/rccl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct param {
  const void* sendBuff;
  const size_t *sendCounts, *sDisPls;
  void* recvBuff;
  const size_t *recvCounts, *rDisPls;
  size_t count;
  ncclDataType_t dataType;
  int root, peer;
  ncclRedOp_t op;
  int func, rank, nRanks;
  bool scheduled;
  mscclAlgoHandle_t handle;
  uint64_t opCount;
};

static mscclAlgoHandle_t handle;
static bool isLoaded;

static ncclResult_t init(void) { return ncclSuccess; }

static ncclResult_t selectAlgo(struct param* p) {
  enum { allReduce = 2 };
  if (p->func != allReduce || p->dataType != ncclFloat32 || p->op != ncclSum || p->nRanks != 3) return ncclSuccess;
  if (p->count % 2 != 0) return p->count == 7 ? ncclSystemError : ncclSuccess;
  ncclResult_t result = isLoaded ? ncclSuccess : mscclLoadAlgo(getenv("SCHEDULED_FILE"), &handle, p->rank);
  p->scheduled = isLoaded = result == ncclSuccess;
  p->handle = handle;
  return result;
}

static ncclResult_t teardown(void) {
  fprintf(stderr, "the scheduler's teardown unloads with result %d\n", mscclUnloadAlgo(handle));
  isLoaded = false;
  return ncclSuccess;
}

struct {
  const char* name;
  ncclResult_t (*init)(void);
  ncclResult_t (*selectAlgo)(struct param*);
  ncclResult_t (*teardown)(void);
} mscclScheduler = {"evens", init, selectAlgo, teardown};
