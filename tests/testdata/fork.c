// Uses the library as far as the stage given (version, id or init), then forks two children that
// all-reduce heap memory. They exit without destroying their communicators.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kChildren = 2, kCount = 1 << 18, kHangSeconds = 20 };

static const char* self = "parent";

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  printf("%s: refused: %s\n", self, ncclGetLastError(NULL));
  exit(strcmp(self, "parent") == 0);  // the test judges a child's refusal
}

static ncclComm_t join(int ranks, ncclUniqueId id, int rank) {
  ncclComm_t comm;
  setenv("TUTTI_DEVICE", "host", 1);
  check(ncclCommInitRank(&comm, ranks, id, rank));
  return comm;
}

static void reduce(ncclComm_t comm, int value) {
  int* data = malloc(kCount * sizeof *data);
  for (int i = 0; i < kCount; i++) data[i] = value;
  check(ncclAllReduce(data, data, kCount, ncclInt, ncclSum, comm, NULL));
  for (int i = 0; i < kCount; i++) {
    if (data[i] != data[0]) exit(1);
  }
  printf("%s: sum %d\n", self, data[0]);
  free(data);
}

// Without an id from the parent, the first child makes one and passes it through the pipe.
static void child(int rank, const ncclUniqueId* inherited, const int pipe_ends[2]) {
  alarm(kHangSeconds);
  self = rank == 0 ? "child 0" : "child 1";
  ncclUniqueId id;
  if (inherited) {
    id = *inherited;
  } else if (rank == 0) {
    check(ncclGetUniqueId(&id));
    if (write(pipe_ends[1], &id, sizeof id) != sizeof id) exit(1);
  } else if (read(pipe_ends[0], &id, sizeof id) != sizeof id) {
    exit(1);
  }
  reduce(join(kChildren, id, rank), rank + 1);
  exit(0);
}

int main(int argc, char** argv) {
  int version, pipe_ends[2];
  if (argc != 2 || pipe(pipe_ends) != 0) return 1;
  setvbuf(stdout, NULL, _IOLBF, 0);
  alarm(kHangSeconds);

  ncclUniqueId id;
  ncclComm_t comm = NULL;
  const int makes_id = strcmp(argv[1], "version") != 0;
  check(ncclGetVersion(&version));
  if (strcmp(argv[1], "init") == 0) {
    check(ncclGetUniqueId(&id));
    comm = join(1, id, 0);
  }
  if (makes_id) check(ncclGetUniqueId(&id));
  // CUDA does not survive a fork either.
  if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) puts("parent: no driver");

  for (int rank = 0; rank < kChildren; rank++) {
    if (fork() == 0) child(rank, makes_id ? &id : NULL, pipe_ends);
  }
  int failed = 0;
  for (int status; wait(&status) > 0;) {
    if (status != 0) failed = printf("a child ended with status %#x\n", status);
  }
  if (comm) reduce(comm, 1);
  return failed != 0;
}
