// Three processes sum their numbers. One dies, and the others go on without it. The buffers are host memory.
//
//   cc survive.c $(pkg-config --cflags --libs tutti) -o survive && ./survive
#include <nccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { Ranks = 3 };

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s\n", ncclGetLastError(NULL));
  exit(1);
}

static void run(ncclUniqueId id, int rank) {
  ncclComm_t comm;
  check(ncclCommInitRank(&comm, Ranks, id, rank));
  for (int step = 0; step < 4;) {
    if (step == 2 && rank == Ranks - 1) raise(SIGKILL);
    int mine = 1 + rank, sum, dead;
    // On a GPU the error would come later, from ncclCommGetAsyncError.
    ncclResult_t result = ncclAllReduce(&mine, &sum, 1, ncclInt32, ncclSum, comm, NULL);
    const char* cause = ncclGetLastError(comm);
    if (result == ncclRemoteError && sscanf(strstr(cause, "rank"), "rank %d", &dead) == 1) {
      if (rank == 0) printf("%s\n", cause);
      ncclComm_t smaller;
      check(ncclCommShrink(comm, &dead, 1, &smaller, NULL, NCCL_SHRINK_ABORT));
      check(ncclCommDestroy(comm));
      comm = smaller;
      continue;
    }
    check(result);
    if (rank == 0) printf("step %d: the sum is %d\n", step, sum);
    step++;
  }
  check(ncclCommDestroy(comm));
}

int main(void) {
  setenv("TUTTI_DEVICE", "host", 1);
  ncclUniqueId id;
  check(ncclGetUniqueId(&id));
  for (int rank = 0; rank < Ranks; rank++) {
    if (fork() == 0) {
      run(id, rank);
      return 0;
    }
  }
  int status, survivors = 0;
  while (wait(&status) > 0) survivors += status == 0;
  return survivors == Ranks - 1 ? 0 : 1;
}
