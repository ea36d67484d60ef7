// Everything that the kernels ask of a platform. This file states the contracts and gives it for CUDA; a build
// for another platform names its own version in TUTTI_PORT.
#pragma once

#include <stdint.h>

namespace tutti {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

// The data that one thread moves at a time, aligned to its size.
template <int Words>
struct alignas(4 * Words) Pack {
  u32 word[Words];
};

// Two words that are each read and written whole, though not together.
struct alignas(16) Pair {
  u64 first, second;
};

}  // namespace tutti

#ifdef TUTTI_PORT
#include TUTTI_PORT
#else

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define TUTTI_INLINE __device__ __forceinline__
#define TUTTI_OUTLINE __device__ __noinline__
// Inline, except where the compiler is slow on large functions.
#define TUTTI_APART TUTTI_INLINE
#define TUTTI_UNROLL _Pragma("unroll")
#define TUTTI_ROLLED _Pragma("unroll 1")

// Declares a kernel whose only parameter is `const Type name`.
#define TUTTI_KERNEL(kernel, threads, blocksPerMultiprocessor, Type, name)       \
  extern "C" __global__ void __launch_bounds__(threads, blocksPerMultiprocessor) \
      kernel(const __grid_constant__ Type name)

namespace tutti::port {

// The threads of a warp may run in lockstep, so none may wait for what another of them does later.
constexpr int WarpSize = 32;
// Whether some link keeps a line of 128 bytes whole.
constexpr bool HasLL128 = true;

TUTTI_INLINE u32 thread() { return threadIdx.x; }
TUTTI_INLINE u32 threads() { return blockDim.x; }
// Called by a whole warp. The shuffle tells the compiler that its threads agree.
TUTTI_INLINE u32 warp() { return __shfl_sync(~0u, threadIdx.x / WarpSize, 0); }
TUTTI_INLINE u32 block() { return blockIdx.x; }

// The block's one instance of T. It starts with any content.
template <class T>
TUTTI_INLINE T& shared() {
  __shared__ T instance;
  return instance;
}

// Barriers order the memory accesses of the threads that meet in them.
TUTTI_INLINE void warpBarrier() { __syncwarp(); }
TUTTI_INLINE bool warpAny(bool vote) { return __any_sync(~0u, vote); }
TUTTI_INLINE void barrier() { __syncthreads(); }
TUTTI_INLINE bool barrierAny(bool vote) { return __syncthreads_or(vote); }

// Called in every turn of a loop that waits for another thread.
TUTTI_INLINE void pause() {}

TUTTI_INLINE u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

TUTTI_INLINE void trap() { __trap(); }

// A kernel may start before the one ahead of it in the stream has ended. It touches no memory but
// its parameters until awaitPredecessor returns.
TUTTI_INLINE void awaitPredecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

TUTTI_INLINE void admitSuccessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Accesses at system scope, to words that another GPU or the host reads or writes meanwhile.
TUTTI_INLINE u64 loadRelaxed(const u64* at) {
  u64 value;
  asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

TUTTI_INLINE u64 loadAcquire(const u64* at) {
  u64 value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

TUTTI_INLINE Pair loadRelaxed(const Pair* at) {
  Pair value;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.first), "=l"(value.second)
               : "l"(at)
               : "memory");
  return value;
}

TUTTI_INLINE void storeRelaxed(u64* at, u64 value) {
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

TUTTI_INLINE void storeRelease(u64* at, u64 value) {
  asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

TUTTI_INLINE void storeRelaxed(Pair* at, Pair value) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(value.first), "l"(value.second)
               : "memory");
}

TUTTI_INLINE void fence() { asm volatile("fence.sc.sys;" ::: "memory"); }

// Adds one, with release order among this GPU's threads. Only for this GPU's own memory.
TUTTI_INLINE void countLocal(u32* at) { asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(at) : "memory"); }

// Adds one to a word of the block's shared memory.
TUTTI_INLINE void countShared(u32* at) { atomicAdd(at, 1); }

#define TUTTI_PACK_ACCESS(Name, qualifiers)                                                                         \
  TUTTI_INLINE void load##Name(Pack<4>& pack, const void* at) {                                                     \
    asm volatile("ld" qualifiers ".v4.u32 {%0, %1, %2, %3}, [%4];"                                                  \
                 : "=r"(pack.word[0]), "=r"(pack.word[1]), "=r"(pack.word[2]), "=r"(pack.word[3])                   \
                 : "l"(at)                                                                                          \
                 : "memory");                                                                                       \
  }                                                                                                                 \
  TUTTI_INLINE void store##Name(void* at, const Pack<4>& pack) {                                                    \
    asm volatile("st" qualifiers ".v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(pack.word[0]), "r"(pack.word[1]), \
                 "r"(pack.word[2]), "r"(pack.word[3])                                                               \
                 : "memory");                                                                                       \
  }

// loadSlot and storeSlot: unordered accesses to a link's slots, which should stay in the L2 cache.
TUTTI_PACK_ACCESS(Slot, ".global.cg")
// loadOnce and storeOnce: unordered accesses to this rank's memory of any kind, not worth caching.
TUTTI_PACK_ACCESS(Once, ".cs")

TUTTI_INLINE void loadOnce(Pack<2>& pack, const void* at) { pack = *static_cast<const Pack<2>*>(at); }
TUTTI_INLINE void storeOnce(void* at, const Pack<2>& pack) { *static_cast<Pack<2>*>(at) = pack; }

// A hint to fetch whole, aligned packs into the cache, which they are the first to leave.
TUTTI_INLINE void prefetch(const void* at, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(at), "r"(bytes), "l"(policy));
#endif
}

// Gives up the content of a line of this GPU's memory, which the cache then need not write back. It counts as a store.
#if __CUDA_ARCH__ >= 800
constexpr bool HasDiscard = true;
TUTTI_INLINE void discardLine(void* at) { asm volatile("discard.global.L2 [%0], 128;" ::"l"(at) : "memory"); }
#else
constexpr bool HasDiscard = false;
TUTTI_INLINE void discardLine(void*) {}
#endif

// Accesses to a multicast address, which only GPUs from Hopper on are given. A store reaches every
// member's memory. A load sums the members' packs in float32, and rounds once.
#if __CUDA_ARCH__ >= 900
#define TUTTI_MULTICAST(...) asm volatile(__VA_ARGS__)
#else
#define TUTTI_MULTICAST(...) __trap()
#endif

#define TUTTI_LOAD_SUM(Name, type)                                                                                    \
  TUTTI_INLINE void loadSum##Name(Pack<4>& pack, const void* at) {                                                    \
    TUTTI_MULTICAST("multimem.ld_reduce.relaxed.sys.global.add" type " {%0, %1, %2, %3}, [%4];" : "=r"(pack.word[0]), \
                    "=r"(pack.word[1]), "=r"(pack.word[2]), "=r"(pack.word[3]) : "l"(at) : "memory");                 \
  }

TUTTI_LOAD_SUM(Float, ".v4.f32")
TUTTI_LOAD_SUM(Half, ".acc::f32.v4.f16x2")
TUTTI_LOAD_SUM(Bfloat, ".acc::f32.v4.bf16x2")

TUTTI_INLINE void storeMulticast(void* at, const Pack<4>& pack) {
  TUTTI_MULTICAST("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(pack.word[0]),
                  "r"(pack.word[1]), "r"(pack.word[2]), "r"(pack.word[3]) : "memory");
}

// Orders accesses to one memory through its multicast address and through its own.
TUTTI_INLINE void fenceAlias() { TUTTI_MULTICAST("fence.proxy.alias;" :: : "memory"); }

// Reads kernel parameters at an address that differs by thread, in one trip for the whole warp.
TUTTI_INLINE void loadParameter(Pack<4>& pack, const void* at) {
  asm("ld.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(pack.word[0]), "=r"(pack.word[1]), "=r"(pack.word[2]), "=r"(pack.word[3])
      : "l"(at));
}

// The 32 bits of high:low that start at bit `shift`, which is below 32.
TUTTI_INLINE u32 funnelRight(u32 low, u32 high, u32 shift) { return __funnelshift_r(low, high, shift); }

// Minimum and maximum skip NaN, and take -0 to be less than +0.
TUTTI_INLINE float minimum(float a, float b) { return fminf(a, b); }
TUTTI_INLINE float maximum(float a, float b) { return fmaxf(a, b); }
TUTTI_INLINE double minimum(double a, double b) { return fmin(a, b); }
TUTTI_INLINE double maximum(double a, double b) { return fmax(a, b); }

// Conversions of results round to nearest even, and give a NaN with every bit set but the sign.
// The 8-bit ones saturate. Those of two values put the first in the low bits.
TUTTI_INLINE float toFloat(u32 bits) { return __uint_as_float(bits); }
TUTTI_INLINE u32 fromFloat(float value) { return __float_as_uint(value); }
TUTTI_INLINE double toDouble(u64 bits) { return __longlong_as_double(bits); }
TUTTI_INLINE u64 fromDouble(double value) { return value != value ? ~u64{0} >> 1 : __double_as_longlong(value); }

TUTTI_INLINE float halfToFloat(u16 bits) { return __half2float(__ushort_as_half(bits)); }
TUTTI_INLINE float e4m3ToFloat(u8 bits) { return __half2float(__nv_cvt_fp8_to_halfraw(bits, __NV_E4M3)); }
TUTTI_INLINE float e5m2ToFloat(u8 bits) { return halfToFloat(bits << 8); }

TUTTI_INLINE u32 toHalves(float a, float b) {
  __half2_raw pair = __floats2half2_rn(a, b);
  return pair.x | u32{pair.y} << 16;
}

TUTTI_INLINE u32 toBfloats(float a, float b) {
  __nv_bfloat162_raw pair = __floats2bfloat162_rn(a, b);
  return pair.x | u32{pair.y} << 16;
}

TUTTI_INLINE u32 toE4m3s(float a, float b) { return __nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E4M3); }
TUTTI_INLINE u32 toE5m2s(float a, float b) { return __nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E5M2); }

}  // namespace tutti::port

#endif
