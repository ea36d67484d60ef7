// The kernels' port to AMD's GPUs. port.h includes it, and gives the contracts. It needs clang, and nothing of ROCm.
#pragma once

#define TUTTI_INLINE inline __attribute__((device, always_inline))
#define TUTTI_OUTLINE inline __attribute__((device, noinline))
#define TUTTI_APART TUTTI_OUTLINE
#define TUTTI_UNROLL _Pragma("unroll")
#define TUTTI_ROLLED _Pragma("unroll 1")
#define TUTTI_WAITS_IN_KERNEL

// The body reads the parameter where the dispatch left it. Taking its address would copy it to each thread's stack.
#define TUTTI_KERNEL(kernel, threads, blocksPerMultiprocessor, Type, name)                              \
  static TUTTI_INLINE void kernel##Body(const Type& name);                                              \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void kernel(const Type) { \
    kernel##Body(*(const Type*)__builtin_amdgcn_kernarg_segment_ptr());                                 \
  }                                                                                                     \
  static TUTTI_INLINE void kernel##Body(const Type& name)

#define TUTTI_GLOBAL __attribute__((address_space(1)))

namespace tutti::port {

constexpr int WarpSize = 64;
constexpr bool HasLL128 = false;

// MI200 has no instructions for 8-bit floats, and RCCL gives it MI300's formats.
#if defined(__gfx90a__) || defined(__gfx942__)
constexpr bool isFnuz() { return true; }
#elif defined(__gfx950__)
constexpr bool isFnuz() { return false; }
#else
#error "The kernels are written for gfx90a, gfx942 and gfx950."
#endif

TUTTI_INLINE u32 thread() { return __builtin_amdgcn_workitem_id_x(); }
TUTTI_INLINE u32 threads() { return __builtin_amdgcn_workgroup_size_x(); }
TUTTI_INLINE u32 warp() { return __builtin_amdgcn_readfirstlane(thread() / WarpSize); }
TUTTI_INLINE u32 block() { return __builtin_amdgcn_workgroup_id_x(); }

template <class T>
TUTTI_INLINE T& shared() {
  static __attribute__((shared)) T instance;
  return instance;
}

// The compiler leaves this out where a block's waves share a cache. But a peer sees a store only once it
// has completed, and the release that one thread makes for all waits for its own wave's alone.
TUTTI_INLINE void drain() { asm volatile("s_waitcnt vmcnt(0) lgkmcnt(0)" ::: "memory"); }

// Shared memory is reached by two kinds of instruction, which may overtake each other.
TUTTI_INLINE void warpBarrier() {
  asm volatile("s_waitcnt lgkmcnt(0)" ::: "memory");
  __builtin_amdgcn_wave_barrier();
}

TUTTI_INLINE bool warpAny(bool vote) { return __builtin_amdgcn_ballot_w64(vote) != 0; }

TUTTI_INLINE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  drain();
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

struct Votes {
  u32 ofWarp[1024 / WarpSize];
};

// The block must consist of whole waves.
TUTTI_INLINE bool barrierAny(bool vote) {
  Votes& votes = shared<Votes>();
  votes.ofWarp[warp()] = warpAny(vote);
  barrier();
  u32 other = thread() % WarpSize;
  bool isCarried = warpAny(other < threads() / WarpSize && votes.ofWarp[other] != 0);
  barrier();
  return isCarried;
}

TUTTI_INLINE void pause() { __builtin_amdgcn_s_sleep(1); }

// The constant clock has 25 MHz on MI200, and 100 MHz since.
TUTTI_INLINE u64 nanoseconds() {
#ifdef __gfx90a__
  return __builtin_amdgcn_s_memrealtime() * 40;
#else
  return __builtin_amdgcn_s_memrealtime() * 10;
#endif
}

TUTTI_INLINE void trap() { __builtin_trap(); }

// Launches do not overlap.
TUTTI_INLINE void awaitPredecessor() {}
TUTTI_INLINE void admitSuccessor() {}

TUTTI_INLINE u64 loadRelaxed(const u64* at) {
  return __hip_atomic_load((TUTTI_GLOBAL u64*)at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

TUTTI_INLINE u64 loadAcquire(const u64* at) {
  return __hip_atomic_load((TUTTI_GLOBAL u64*)at, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
}

TUTTI_INLINE Pair loadRelaxed(const Pair* at) { return {loadRelaxed(&at->first), loadRelaxed(&at->second)}; }

TUTTI_INLINE void storeRelaxed(u64* at, u64 value) {
  __hip_atomic_store((TUTTI_GLOBAL u64*)at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

// Nor does the compiler always wait for the write-back with which it releases.
TUTTI_INLINE void storeRelease(u64* at, u64 value) {
  drain();
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
  drain();
  storeRelaxed(at, value);
}

template <int Words>
using Vector __attribute__((ext_vector_type(Words))) = u32;

// Two stores of a word would each send half of every line over the link. This one has their cache bits, and is
// followed by the wait states that the compiler gives a wide store of its own.
TUTTI_INLINE void storeRelaxed(Pair* at, Pair value) {
#ifdef __gfx90a__
#define TUTTI_SYSTEM_SCOPE ""
#else
#define TUTTI_SYSTEM_SCOPE " sc0 sc1"
#endif
  asm volatile("global_store_dwordx4 %0, %1, off" TUTTI_SYSTEM_SCOPE "\n\ts_nop 1" ::"v"(at),
               "v"(__builtin_bit_cast(Vector<4>, value))
               : "memory");
}

TUTTI_INLINE void fence() {
  drain();
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  drain();
}

TUTTI_INLINE void countLocal(u32* at) {
  __hip_atomic_fetch_add((TUTTI_GLOBAL u32*)at, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

TUTTI_INLINE void countShared(u32* at) {
  __hip_atomic_fetch_add(at, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}

// Slots lie in uncached memory.
TUTTI_INLINE void loadSlot(Pack<4>& pack, const void* at) {
  pack = __builtin_bit_cast(Pack<4>, __builtin_nontemporal_load((const TUTTI_GLOBAL Vector<4>*)at));
}

TUTTI_INLINE void storeSlot(void* at, const Pack<4>& pack) {
  __builtin_nontemporal_store(__builtin_bit_cast(Vector<4>, pack), (TUTTI_GLOBAL Vector<4>*)at);
}

template <int Words>
TUTTI_INLINE void loadOnce(Pack<Words>& pack, const void* at) {
  pack = __builtin_bit_cast(Pack<Words>, __builtin_nontemporal_load(static_cast<const Vector<Words>*>(at)));
}

template <int Words>
TUTTI_INLINE void storeOnce(void* at, const Pack<Words>& pack) {
  __builtin_nontemporal_store(__builtin_bit_cast(Vector<Words>, pack), static_cast<Vector<Words>*>(at));
}

TUTTI_INLINE void prefetch(const void*, u32) {}

constexpr bool HasDiscard = false;
TUTTI_INLINE void discardLine(void*) {}

// There is no multicast.
TUTTI_INLINE void loadSumFloat(Pack<4>&, const void*) { trap(); }
TUTTI_INLINE void loadSumHalf(Pack<4>&, const void*) { trap(); }
TUTTI_INLINE void loadSumBfloat(Pack<4>&, const void*) { trap(); }
TUTTI_INLINE void storeMulticast(void*, const Pack<4>&) { trap(); }
TUTTI_INLINE void fenceAlias() { trap(); }

TUTTI_INLINE void loadParameter(Pack<4>& pack, const void* at) { pack = *static_cast<const Pack<4>*>(at); }

TUTTI_INLINE u32 funnelRight(u32 low, u32 high, u32 shift) { return __builtin_amdgcn_alignbit(high, low, shift); }

}  // namespace tutti::port

#include "floats.h"
