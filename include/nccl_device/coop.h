// Groups of threads that make a call together. Any type with thread_rank, size and sync serves as one,
// as CUDA's cooperative groups do. Blocks are taken to have one dimension.
#ifndef NCCL_DEVICE_COOP_H_
#define NCCL_DEVICE_COOP_H_

#include "host.h"

namespace tutti {

NCCL_DEVICE_INLINE int lane() {
  int number;
  asm("mov.u32 %0, %%laneid;" : "=r"(number));
  return number;
}

}  // namespace tutti

// An aligned run of a warp's lanes.
template <int Threads>
struct ncclCoopTile {
  static_assert(Threads > 0 && 32 % Threads == 0, "a tile has 1, 2, 4, 8, 16 or 32 threads");

  NCCL_DEVICE_INLINE int thread_rank() const { return tutti::lane() % Threads; }
  NCCL_DEVICE_INLINE constexpr int size() const { return Threads; }
  NCCL_DEVICE_INLINE constexpr int num_threads() const { return Threads; }
  NCCL_DEVICE_INLINE uint32_t laneMask() const { return ~0u >> (32 - Threads) << (tutti::lane() - thread_rank()); }

  NCCL_DEVICE_INLINE void sync() const {
    if (Threads > 1) __syncwarp(laneMask());
  }
};

using ncclCoopThread = ncclCoopTile<1>;
using ncclCoopWarp = ncclCoopTile<32>;

// Any lanes of a warp.
struct ncclCoopLanes {
  uint32_t lmask;

  NCCL_DEVICE_INLINE constexpr ncclCoopLanes(uint32_t mask = ~0u) : lmask(mask) {}
  NCCL_DEVICE_INLINE int thread_rank() const { return __popc(lmask & ~(~0u << tutti::lane())); }
  NCCL_DEVICE_INLINE int size() const { return __popc(lmask); }
  NCCL_DEVICE_INLINE int num_threads() const { return size(); }
  NCCL_DEVICE_INLINE void sync() const { __syncwarp(lmask); }
};

// The lanes that are running together now.
NCCL_DEVICE_INLINE ncclCoopLanes ncclCoopCoalesced() { return __activemask(); }

// A run of a block's warps. Those in use at once need different ids, from 0 to 14.
struct ncclCoopWarpSpan {
  int warp0, nWarps, id;

  NCCL_DEVICE_INLINE constexpr ncclCoopWarpSpan(int first, int count, int number)
      : warp0(first), nWarps(count), id(number) {}
  NCCL_DEVICE_INLINE int thread_rank() const { return threadIdx.x - 32 * warp0; }
  NCCL_DEVICE_INLINE int size() const { return 32 * nWarps; }
  NCCL_DEVICE_INLINE int num_threads() const { return size(); }
  // Barrier 0 is that of __syncthreads.
  NCCL_DEVICE_INLINE void sync() const { asm volatile("barrier.sync %0, %1;" ::"r"(id + 1), "r"(size()) : "memory"); }
};

// A whole block.
struct ncclCoopCta {
  NCCL_DEVICE_INLINE int thread_rank() const { return threadIdx.x; }
  NCCL_DEVICE_INLINE int size() const { return blockDim.x; }
  NCCL_DEVICE_INLINE int num_threads() const { return size(); }
  NCCL_DEVICE_INLINE void sync() const { __syncthreads(); }
};

#endif
