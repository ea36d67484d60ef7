// Three ranks of one thread sum their buffers with a kernel of their own. It also compiles with NVIDIA's headers.
#include <nccl_device.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                          \
  if (int result = (call)) {                                                                 \
    printf("line %d: %s gave %d: %s\n", __LINE__, #call, result, ncclGetLastError(nullptr)); \
    exit(1);                                                                                 \
  }

constexpr int Ranks = 3, Blocks = 4, Threads = 64, Count = 10000, Rounds = 5;

// Each round writes new input, so a barrier that lets a rank through early gives a wrong sum.
__global__ void sum(ncclDevComm comm, ncclLLA2AHandle exchange, ncclSymPtr<int> in, int* own, int round, int* errors) {
  ncclCoopCta block;
  ncclTeam team = ncclTeamLsa(comm);
  ncclLsaBarrierSession<ncclCoopCta> barrier(block, comm, ncclTeamTagLsa(), blockIdx.x);
  int first = blockIdx.x * Threads + threadIdx.x, wrong = ncclFindWindow(block, comm, own + 7) != in.window;
  for (int i = first; i < Count; i += Blocks * Threads) own[i] = round * i + comm.rank;
  barrier.sync(block, cuda::memory_order_acq_rel);
  for (int i = first; i < Count; i += Blocks * Threads) {
    int total = 0;
    for (int peer = 0; peer < comm.nRanks; peer++) total += *(in + i).peerPtr(peer);
    wrong += total != Ranks * round * i + Ranks * (Ranks - 1) / 2;
  }
  barrier.sync(block, cuda::memory_order_acq_rel);

  ncclLLA2ASession<ncclCoopCta> session(block, comm, team, exchange, blockIdx.x, Ranks * Threads);
  session.bcast(team.rank * Threads + threadIdx.x, make_int3(team.rank, round, first));
  for (int peer = 0; peer < team.nRanks; peer++) {
    int3 got = session.recv<int3>(peer * Threads + threadIdx.x);
    wrong += got.x != peer || got.y != round || got.z != first;
  }
  session.endEpoch(block);
  if (wrong != 0) atomicAdd(errors, wrong);
}

struct Rank {
  cudaStream_t stream;
  int *buffer, *errors;
  ncclWindow_t window;
  ncclLLA2AHandle exchange;
  ncclDevComm onDevice;
};

void prepare(Rank& rank, ncclComm_t comm) {
  // Asking about the kernel loads it. Loading it at its launch could wait for another rank's.
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, sum));
  CHECK(cudaStreamCreateWithFlags(&rank.stream, cudaStreamNonBlocking));
  CHECK(cudaMalloc(&rank.errors, sizeof(int)));
  CHECK(cudaMemset(rank.errors, 0, sizeof(int)));
  CHECK(cudaDeviceSynchronize());
  CHECK(ncclMemAlloc(reinterpret_cast<void**>(&rank.buffer), Count * sizeof(int)));
  CHECK(ncclCommWindowRegister(comm, rank.buffer, Count * sizeof(int), &rank.window, NCCL_WIN_COLL_SYMMETRIC));

  ncclDevResourceRequirements slots;
  CHECK(ncclLLA2ACreateRequirement(Blocks, ncclLLA2ACalcSlots(Ranks * Threads, sizeof(int3)), &rank.exchange, &slots));
#ifdef NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER
  ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
#else
  ncclDevCommRequirements requirements = {};
#endif
  requirements.lsaBarrierCount = Blocks;
  requirements.resourceRequirementsList = &slots;
  CHECK(ncclDevCommCreate(comm, &requirements, &rank.onDevice));
}

int main() {
  int gpus, devices[Ranks];
  ncclComm_t comms[Ranks];
  Rank ranks[Ranks];
  CHECK(cudaGetDeviceCount(&gpus));
  for (int r = 0; r < Ranks; r++) devices[r] = r % gpus;
  CHECK(ncclCommInitAll(comms, Ranks, devices));
  CHECK(ncclGroupStart());
  for (int r = 0; r < Ranks; r++) {
    CHECK(cudaSetDevice(devices[r]));
    prepare(ranks[r], comms[r]);
  }
  CHECK(ncclGroupEnd());

  for (int round = 1; round <= Rounds; round++) {
    for (int r = 0; r < Ranks; r++) {
      Rank& rank = ranks[r];
      CHECK(cudaSetDevice(devices[r]));
      sum<<<Blocks, Threads, 0, rank.stream>>>(rank.onDevice, rank.exchange, ncclSymPtr<int>(rank.window), rank.buffer,
                                               round, rank.errors);
      CHECK(cudaGetLastError());
    }
  }
  for (int r = 0; r < Ranks; r++) {
    int errors;
    CHECK(cudaStreamSynchronize(ranks[r].stream));
    CHECK(cudaMemcpy(&errors, ranks[r].errors, sizeof errors, cudaMemcpyDefault));
    CHECK(errors);
  }
  for (int r = 0; r < Ranks; r++) {
    CHECK(ncclDevCommDestroy(comms[r], &ranks[r].onDevice));
    CHECK(ncclCommWindowDeregister(comms[r], ranks[r].window));
    CHECK(ncclMemFree(ranks[r].buffer));
    CHECK(ncclCommDestroy(comms[r]));
  }
  printf("%d ranks: all right\n", Ranks);
}
