// Times MPI's all-reduce of float32 on host memory, as tutti bench times a cell, and checks it.
//
//   mpicc -O2 benchmarks/mpi_all_reduce.c -o mpi_all_reduce && mpirun -np 4 ./mpi_all_reduce 1024 1048576
//
// With -DWITH_TUTTI and the flags that pkg-config gives for tutti, it times Tutti's instead.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef WITH_TUTTI
#include <nccl.h>

static ncclComm_t comm;

static void join(int rank, int ranks) {
  ncclUniqueId id;
  if (rank == 0 && ncclGetUniqueId(&id) != ncclSuccess) MPI_Abort(MPI_COMM_WORLD, 1);
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  if (ncclCommInitRank(&comm, ranks, id, rank) != ncclSuccess) MPI_Abort(MPI_COMM_WORLD, 1);
}

static void sum(const float* input, float* output, int count) {
  if (ncclAllReduce(input, output, count, ncclFloat, ncclSum, comm, NULL) != ncclSuccess) MPI_Abort(MPI_COMM_WORLD, 1);
}
#else
#define join(rank, ranks)

static void sum(const float* input, float* output, int count) {
  MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}
#endif

enum { Batches = 5, MinBatch = 3, MaxBatch = 200 };

static double slowest_seconds(const float* input, float* output, int count, int calls) {
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int i = 0; i < calls; i++) sum(input, output, count);
  double seconds = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  join(rank, ranks);
  for (int argument = 1; argument < argc; argument++) {
    int count = atoi(argv[argument]) / sizeof(float);
    float *input = malloc(count * sizeof(float)), *output = malloc(count * sizeof(float));
    for (int i = 0; i < count; i++) input[i] = i % 100;
    slowest_seconds(input, output, count, MinBatch);
    int calls = MinBatch * 3e-3 / slowest_seconds(input, output, count, MinBatch);
    calls = calls < MinBatch ? MinBatch : calls > MaxBatch ? MaxBatch : calls;
    double times[1 + Batches];
    for (int i = 0; i <= Batches; i++) times[i] = slowest_seconds(input, output, count, calls) / calls;
    qsort(times + 1, Batches, sizeof *times, compare);
    for (int i = 0; i < count; i++) {
      if (output[i] != ranks * input[i]) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0) printf("%d ranks, %s bytes: %.2f us\n", ranks, argv[argument], times[1 + Batches / 2] * 1e6);
    free(input);
    free(output);
  }
  return MPI_Finalize();
}
