// Barriers between groups of threads, one group on each rank of a team.
#ifndef NCCL_DEVICE_BARRIER_H_
#define NCCL_DEVICE_BARRIER_H_

#include <cuda/atomic>

#include "pointers.h"

// One group's use of a barrier. No two groups of a rank may use one index at once.
//
// For n barriers the buffer holds 32-bit words: n epochs for multimem and n without, n counts of arrivals
// through multimem, and for each barrier the epoch that each rank has arrived at. An epoch lasts from one
// session to the next, so a kernel can be replayed.
template <class Coop>
class ncclLsaBarrierSession {
 public:
  NCCL_DEVICE_INLINE ncclLsaBarrierSession(Coop coop, const ncclDevComm& comm, ncclTeam team,
                                           ncclLsaBarrierHandle handle, uint32_t index, bool multimem = false,
                                           ncclMultimemHandle mmHandle = {})
      : coop_(coop), comm_(comm), team_(team), handle_(handle), index_(index), isMultimem_(multimem), all_(mmHandle) {
    epoch_ = savedEpoch();
  }

  NCCL_DEVICE_INLINE ncclLsaBarrierSession(Coop coop, const ncclDevComm& comm, ncclTeamTagLsa, uint32_t index,
                                           bool multimem = false)
      : ncclLsaBarrierSession(coop, comm, ncclTeamLsa(comm), comm.lsaBarrier, index, multimem, comm.lsaMultimem) {}

  ncclLsaBarrierSession(const ncclLsaBarrierSession&) = delete;

  NCCL_DEVICE_INLINE ~ncclLsaBarrierSession() {
    if (coop_.thread_rank() == 0) savedEpoch() = epoch_;
    coop_.sync();
  }

  // With an order that releases, what the group has written is visible to those whose wait acquires.
  NCCL_DEVICE_INLINE void arrive(Coop, cuda::memory_order order) {
    bool releases = order != cuda::memory_order_relaxed && order != cuda::memory_order_acquire;
    int threads = isMultimem_ ? 1 : team_.nRanks;
    coop_.sync();
    if (releases && coop_.thread_rank() < threads) __threadfence_system();
    for (int peer = coop_.thread_rank(); peer < threads; peer += coop_.size()) {
      if (isMultimem_) {
        countEverywhere();
      } else if (peer != team_.rank) {
        Word(wordsOf(peer)[inbox(team_.rank)]).store(epoch_ + 1, cuda::memory_order_relaxed);
      }
    }
  }

  NCCL_DEVICE_INLINE void wait(Coop, cuda::memory_order order) {
    bool acquires = order != cuda::memory_order_relaxed && order != cuda::memory_order_release;
    epoch_ += isMultimem_ ? team_.nRanks : 1;
    for (int peer = coop_.thread_rank(); peer < (isMultimem_ ? 1 : team_.nRanks); peer += coop_.size()) {
      if (!isMultimem_ && peer == team_.rank) continue;
      Word word(wordsOf(team_.rank)[isMultimem_ ? count() : inbox(peer)]);
      cuda::memory_order loading = acquires ? cuda::memory_order_acquire : cuda::memory_order_relaxed;
      while (static_cast<int32_t>(word.load(loading) - epoch_) < 0) {
      }
    }
    coop_.sync();
  }

  NCCL_DEVICE_INLINE void sync(Coop coop, cuda::memory_order order) {
    arrive(coop, order);
    wait(coop, order);
  }

 private:
  using Word = cuda::atomic_ref<uint32_t, cuda::thread_scope_system>;

  NCCL_DEVICE_INLINE uint32_t* wordsOf(int rank) const {
    return static_cast<uint32_t*>(ncclGetResourceBufferPeerPointer(comm_, handle_.bufHandle, team_, rank));
  }

  NCCL_DEVICE_INLINE uint32_t& savedEpoch() const {
    return wordsOf(team_.rank)[(isMultimem_ ? 0 : handle_.nBarriers) + index_];
  }

  NCCL_DEVICE_INLINE uint32_t count() const { return 2 * handle_.nBarriers + index_; }
  NCCL_DEVICE_INLINE uint32_t inbox(int from) const { return 3 * handle_.nBarriers + index_ * team_.nRanks + from; }

  NCCL_DEVICE_INLINE void countEverywhere() const {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
    uint32_t* words = static_cast<uint32_t*>(ncclGetResourceBufferMultimemPointer(comm_, handle_.bufHandle, all_));
    asm volatile("multimem.red.relaxed.sys.global.add.u32 [%0], 1;" ::"l"(words + count()) : "memory");
#else
    __trap();
#endif
  }

  Coop coop_;
  const ncclDevComm& comm_;
  ncclTeam team_;
  ncclLsaBarrierHandle handle_;
  uint32_t index_;
  bool isMultimem_;
  ncclMultimemHandle all_;
  uint32_t epoch_;
};

#endif
