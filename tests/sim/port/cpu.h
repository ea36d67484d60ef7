// The kernels' port to the simulator. device/kernels/port.h includes it, and gives the contracts.
#pragma once

#include "port/engine.h"

#define TUTTI_INLINE inline
#define TUTTI_OUTLINE inline __attribute__((noinline))
#define TUTTI_APART TUTTI_INLINE
#define TUTTI_UNROLL
#define TUTTI_ROLLED

namespace tutti::port {
#ifdef SIM_AMD
#define TUTTI_WAITS_IN_KERNEL
constexpr int WarpSize = 64;
constexpr bool HasLL128 = false, HasDiscard = false;
using sim::kernel::isFnuz;
#else
constexpr int WarpSize = 32;
constexpr bool HasLL128 = true, HasDiscard = true;
constexpr bool isFnuz() { return false; }
#endif
}  // namespace tutti::port

const sim::u32 sim::WarpShift = __builtin_ctz(tutti::port::WarpSize);

#include "floats.h"

#define TUTTI_KERNEL(kernel, threads, blocksPerMultiprocessor, Type, name)     \
  static void kernel(const Type& name);                                        \
  static sim::Kernel kernel##Entry{#kernel,                                    \
                                   [](const void* at) { kernel(*static_cast<const Type*>(at)); },                     \
                                   sizeof(Type),                               \
                                   threads,                                    \
                                   blocksPerMultiprocessor,                    \
                                   nullptr};                                   \
  static const bool kernel##IsRegistered = sim::registerKernel(kernel##Entry); \
  static void kernel(const Type& name)

namespace tutti::port {

inline u32 warp() { return sim::kernel::thread() / WarpSize; }

using sim::Order;
using sim::Words;
using sim::kernel::admitSuccessor;
using sim::kernel::awaitPredecessor;
using sim::kernel::block;
using sim::kernel::fence;
using sim::kernel::fenceAlias;
using sim::kernel::pause;
using sim::kernel::thread;
using sim::kernel::threads;
using sim::kernel::trap;

template <class T>
T& shared() {
  static char key;
  return *static_cast<T*>(sim::kernel::shared(&key, sizeof(T)));
}

inline void warpBarrier() { sim::kernel::warpBarrier(false); }
inline bool warpAny(bool vote) { return sim::kernel::warpBarrier(vote); }
inline void barrier() { sim::kernel::barrier(false); }
inline bool barrierAny(bool vote) { return sim::kernel::barrier(vote); }
inline u64 nanoseconds() { return sim::kernel::now(); }

inline u64 loadRelaxed(const u64* at) { return sim::kernel::load(at, 8, Order::Relaxed).first; }
inline u64 loadAcquire(const u64* at) { return sim::kernel::load(at, 8, Order::Ordered).first; }
inline Pair loadRelaxed(const Pair* at) { return __builtin_bit_cast(Pair, sim::kernel::load(at, 16, Order::Relaxed)); }
inline void storeRelaxed(u64* at, u64 value) { sim::kernel::store(at, {value, 0}, 8, Order::Relaxed); }
inline void storeRelease(u64* at, u64 value) { sim::kernel::store(at, {value, 0}, 8, Order::Ordered); }
inline void storeRelaxed(Pair* at, Pair value) {
  sim::kernel::store(at, {value.first, value.second}, 16, Order::Relaxed);
}
inline void countLocal(u32* at) { sim::kernel::increment(at); }
TUTTI_INLINE void countShared(u32* at) { ++*at; }

inline void loadOnce(Pack<4>& pack, const void* at) {
  pack = __builtin_bit_cast(Pack<4>, sim::kernel::load(at, 16, Order::Weak));
}

inline void loadOnce(Pack<2>& pack, const void* at) {
  pack = __builtin_bit_cast(Pack<2>, sim::kernel::load(at, 8, Order::Weak).first);
}

inline void storeOnce(void* at, const Pack<4>& pack) {
  sim::kernel::store(at, __builtin_bit_cast(Words, pack), 16, Order::Weak);
}

inline void storeOnce(void* at, const Pack<2>& pack) {
  sim::kernel::store(at, {__builtin_bit_cast(u64, pack), 0}, 8, Order::Weak);
}

inline void loadSlot(Pack<4>& pack, const void* at) { loadOnce(pack, at); }
inline void storeSlot(void* at, const Pack<4>& pack) { storeOnce(at, pack); }
inline void loadParameter(Pack<4>& pack, const void* at) { loadOnce(pack, at); }

inline void prefetch(const void* at, u32 bytes) {
  Pack<4> pack;
  loadOnce(pack, at);
  loadOnce(pack, static_cast<const char*>(at) + bytes - 16);
}

inline void discardLine(void* at) { storeOnce(at, Pack<4>{{0xdeadbeef, 0xdeadbeef, 0xdeadbeef, 0xdeadbeef}}); }

inline u32 funnelRight(u32 low, u32 high, u32 shift) { return (u64{high} << 32 | low) >> shift; }

inline void storeMulticast(void* at, const Pack<4>& pack) {
  sim::kernel::storeMulticast(at, __builtin_bit_cast(Words, pack));
}

// Sums the members' packs in float, in the order of their GPUs. `widen` gives a word's low or high
// element, and `narrow` makes a word of two sums.
template <class Widen, class Narrower>
void loadSum(Pack<4>& pack, const void* at, Widen widen, Narrower narrow) {
  Words members[sim::MostMulticastMembers];
  u32 count = sim::kernel::loadMulticast(at, members);
  for (int word = 0; word < 4; word++) {
    float low = -0.0f, high = -0.0f;
    for (u32 i = 0; i < count; i++) {
      u32 bits = __builtin_bit_cast(Pack<4>, members[i]).word[word];
      low += widen(bits, false);
      high += widen(bits, true);
    }
    pack.word[word] = narrow(low, high);
  }
}

inline void loadSumFloat(Pack<4>& pack, const void* at) {
  loadSum(pack, at, [](u32 bits, bool) { return toFloat(bits); }, [](float sum, float) { return fromFloat(sum); });
}

inline void loadSumHalf(Pack<4>& pack, const void* at) {
  loadSum(pack, at, [](u32 bits, bool isHigh) { return halfToFloat(isHigh ? bits >> 16 : bits); }, toHalves);
}

inline void loadSumBfloat(Pack<4>& pack, const void* at) {
  loadSum(pack, at, [](u32 bits, bool isHigh) { return toFloat(isHigh ? bits & 0xffff0000 : bits << 16); }, toBfloats);
}

}  // namespace tutti::port
