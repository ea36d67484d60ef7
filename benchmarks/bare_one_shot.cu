// A hand-written one-shot all-reduce, with no plan and no check, behind just enough of NCCL's API for tutti bench.
// It sums up to 16 KiB of float32 between up to 8 processes on Hopper, and hangs if anything goes wrong.
//
//   nvcc -O3 -arch=sm_90 -shared -Xcompiler -fPIC -Iinclude benchmarks/bare_one_shot.cu -o bare.so
//   tutti bench --max 16K --modes graph --lib ,label=tutti --lib ./bare.so,label=bare
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

constexpr int MaxRanks = 8, Threads = 128, MaxBlocks = 16, MaxPairs = Threads * MaxBlocks;

// A line holds two values, each beside the number of its call.
struct Inbox {
  uint4 lines[2][MaxRanks][MaxPairs];
  unsigned calls[MaxBlocks];
};

struct ncclComm {
  Inbox* inboxes[MaxRanks];
  int rank, ranks;
};

__device__ void store(uint4* at, uint4 line) {
  asm volatile("st.relaxed.sys.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(line.x), "r"(line.y), "r"(line.z),
               "r"(line.w));
}

__device__ void load(uint4& line, const uint4* at) {
  asm volatile("ld.relaxed.sys.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(line.x), "=r"(line.y), "=r"(line.z), "=r"(line.w)
               : "l"(at));
}

template <int Ranks>
__global__ void oneShot(const __grid_constant__ ncclComm comm, const float2* input, float2* output, int pairs) {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  Inbox* own = comm.inboxes[comm.rank];
  unsigned pair = blockIdx.x * Threads + threadIdx.x, call = own->calls[blockIdx.x] + 1;
  if (pair < pairs) {
    float2 mine = input[pair], sum{-0.f, -0.f};
    uint4 lines[Ranks];
    for (int rank = 0; rank < Ranks; rank++) {
      lines[rank] = {__float_as_uint(mine.x), call, __float_as_uint(mine.y), call};
      if (rank != comm.rank) store(&comm.inboxes[rank]->lines[call % 2][comm.rank][pair], lines[rank]);
    }
    for (bool hasArrived = false; !hasArrived;) {
      for (int rank = 0; rank < Ranks; rank++) {
        if (rank != comm.rank) load(lines[rank], &own->lines[call % 2][rank][pair]);
      }
      hasArrived = true;
      for (uint4 line : lines) hasArrived &= line.y == call && line.w == call;
    }
    asm volatile("griddepcontrol.launch_dependents;");
    for (uint4 line : lines) sum = {sum.x + __uint_as_float(line.x), sum.y + __uint_as_float(line.z)};
    output[pair] = sum;
  }
  __syncthreads();
  if (threadIdx.x == 0) own->calls[blockIdx.x] = call;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  snprintf(id->internal, sizeof id->internal, "/bare-one-shot-%d", getpid());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  struct Meeting {
    cudaIpcMemHandle_t handles[MaxRanks];
    std::atomic<int> arrivals;
  };
  if (ranks != 2 && ranks != 4 && ranks != 8) return ncclInvalidArgument;
  int file = shm_open(id.internal, O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, sizeof(Meeting)) != 0) return ncclSystemError;
  auto* meeting = static_cast<Meeting*>(mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  Inbox** inboxes = (*comm = new ncclComm{{}, rank, ranks})->inboxes;
  cudaMalloc(&inboxes[rank], sizeof(Inbox));
  cudaMemset(inboxes[rank], 0, sizeof(Inbox));
  cudaDeviceSynchronize();
  cudaIpcGetMemHandle(&meeting->handles[rank], inboxes[rank]);
  for (meeting->arrivals++; meeting->arrivals < ranks;) usleep(100);
  shm_unlink(id.internal);
  for (int peer = 0; peer < ranks; peer++) {
    void** inbox = reinterpret_cast<void**>(&inboxes[peer]);
    if (peer != rank) cudaIpcOpenMemHandle(inbox, meeting->handles[peer], cudaIpcMemLazyEnablePeerAccess);
  }
  return cudaGetLastError() == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  if (type != ncclFloat32 || op != ncclSum || count > 2 * MaxPairs) return ncclInvalidArgument;
  int pairs = (count + 1) / 2;
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t launch{dim3((pairs + Threads - 1) / Threads), dim3(Threads), 0, stream, &overlap, 1};
  auto kernel = comm->ranks == 2 ? oneShot<2> : comm->ranks == 4 ? oneShot<4> : oneShot<8>;
  cudaError_t result = cudaLaunchKernelEx(&launch, kernel, *comm, static_cast<const float2*>(input),
                                          static_cast<float2*>(output), pairs);
  return result == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}
