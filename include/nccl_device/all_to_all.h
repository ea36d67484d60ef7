// Exchanges of small values whose flags travel beside them, and which so need no barrier.
#ifndef NCCL_DEVICE_ALL_TO_ALL_H_
#define NCCL_DEVICE_ALL_TO_ALL_H_

#include <string.h>

#include "pointers.h"

// One group's use of one block of an all-to-all buffer. In each epoch it must send to every rank of the
// team, and receive from every one.
//
// A block is a line of 16 bytes that keeps the epoch, and two sets of slots that epochs use in turn. A slot
// is a line with two words of a value, each followed by the epoch. A longer value goes on maxElts slots later.
template <class Coop>
class ncclLLA2ASession {
 public:
  NCCL_DEVICE_INLINE ncclLLA2ASession(Coop coop, const ncclDevComm& comm, ncclTeam team, ncclLLA2AHandle handle,
                                      uint32_t block, int maxElts, bool multimem = false,
                                      ncclMultimemHandle mmHandle = {})
      : coop_(coop), comm_(comm), team_(team), handle_(handle), pitch_(maxElts), isMultimem_(multimem), all_(mmHandle) {
    head_ = block * (1 + 2 * handle.nSlots);
    epoch_ = linesOf(team.rank)[head_].x + FirstEpoch;
  }

  ncclLLA2ASession(const ncclLLA2ASession&) = delete;

  NCCL_DEVICE_INLINE ~ncclLLA2ASession() {
    if (coop_.thread_rank() == 0) linesOf(team_.rank)[head_].x = epoch_ - FirstEpoch;
    coop_.sync();
  }

  template <class T>
  NCCL_DEVICE_INLINE void send(int peer, int slot, T value) {
    store(linesOf(peer), slot, value);
  }

  template <class T>
  NCCL_DEVICE_INLINE void bcast(int slot, T value) {
    if (isMultimem_) {
      store(static_cast<uint4*>(ncclGetResourceBufferMultimemPointer(comm_, handle_.bufHandle, all_)), slot, value);
      return;
    }
    for (int peer = team_.rank; peer < team_.nRanks; peer++) send(peer, slot, value);
    for (int peer = 0; peer < team_.rank; peer++) send(peer, slot, value);
  }

  template <class T>
  NCCL_DEVICE_INLINE T recv(int slot) {
    uint2 pairs[(sizeof(T) + 7) / 8];
    const uint4* line = linesOf(team_.rank) + firstSlot() + slot;
    for (uint2& pair : pairs) {
      uint2 flags;
      do {
        asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pair.x), "=r"(flags.x), "=r"(pair.y), "=r"(flags.y)
                     : "l"(line)
                     : "memory");
      } while (flags.x != epoch_ || flags.y != epoch_);
      line += pitch_;
    }
    T value;
    memcpy(&value, pairs, sizeof value);
    return value;
  }

  // Receives the first count values, and at least MinCount.
  template <int MinCount, int MaxCount, class T>
  NCCL_DEVICE_INLINE void recvUnrolled(int first, int count, int stride, T (&values)[MaxCount]) {
#pragma unroll
    for (int i = 0; i < MaxCount; i++) {
      if (i < MinCount || i < count) values[i] = recv<T>(first + i * stride);
    }
  }

  // Receives one value or more, and folds them in order.
  template <int Unroll, class T, class Widen, class Fold>
  NCCL_DEVICE_INLINE auto recvReduce(int first, int count, int stride, Widen widen, Fold fold) -> decltype(widen(T())) {
    auto total = widen(recv<T>(first));
#pragma unroll Unroll
    for (int i = 1; i < count; i++) total = fold(total, widen(recv<T>(first + i * stride)));
    return total;
  }

  // Before the epochs start again, both sets of slots are cleared of flags that would come to look new.
  NCCL_DEVICE_INLINE void endEpoch(Coop) {
    coop_.sync();
    if (epoch_ + 2 < FirstEpoch) {
      uint4* slots = linesOf(team_.rank) + firstSlot();
      for (uint32_t i = coop_.thread_rank(); i < handle_.nSlots; i += coop_.size()) slots[i] = uint4{};
      __threadfence_system();
      coop_.sync();
    }
    if (++epoch_ == 0) epoch_ = FirstEpoch;
  }

 private:
  // It is even, so that the sets keep taking turns, and not 0, which empty slots hold.
  static constexpr uint32_t FirstEpoch = 2;

  NCCL_DEVICE_INLINE uint4* linesOf(int rank) const {
    return static_cast<uint4*>(ncclGetResourceBufferPeerPointer(comm_, handle_.bufHandle, team_, rank));
  }

  NCCL_DEVICE_INLINE uint32_t firstSlot() const { return head_ + 1 + epoch_ % 2 * handle_.nSlots; }

  template <class T>
  NCCL_DEVICE_INLINE void store(uint4* lines, int slot, const T& value) const {
    uint2 pairs[(sizeof(T) + 7) / 8] = {};
    memcpy(pairs, &value, sizeof value);
    uint4* line = lines + firstSlot() + slot;
    for (uint2 pair : pairs) {
      asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %2};" ::"l"(line), "r"(pair.x), "r"(epoch_),
                   "r"(pair.y)
                   : "memory");
      line += pitch_;
    }
  }

  Coop coop_;
  const ncclDevComm& comm_;
  ncclTeam team_;
  ncclLLA2AHandle handle_;
  int pitch_;
  bool isMultimem_;
  ncclMultimemHandle all_;
  uint32_t head_, epoch_;
};

#endif
