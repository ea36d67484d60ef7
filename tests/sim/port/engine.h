// What the engine does for a kernel's threads.
#pragma once

#include "engine/status.h"

namespace sim {

// The kernels that are linked in define it. A warp has 1 << WarpShift threads.
extern const u32 WarpShift;
constexpr u32 MostMulticastMembers = 32;

struct Kernel {
  const char* name;
  void (*entry)(const void* parameter);
  u32 parameterBytes, maxThreads, blocksPerMultiprocessor;
  const Kernel* previous;
};

bool registerKernel(Kernel& kernel);

// An access of 8 bytes uses the first word only.
struct Words {
  u64 first, second;
};

// Ordered means acquire for a load, and release for a store.
enum class Order { Weak, Relaxed, Ordered };

namespace kernel {

// These are constant for as long as a fiber lives.
__attribute__((const)) u32 thread();
__attribute__((const)) u32 threads();
__attribute__((const)) u32 block();
__attribute__((const)) void* shared(const void* key, u64 bytes);

// Each returns whether any thread voted. Threads that have ended count as having arrived.
bool barrier(bool vote);
bool warpBarrier(bool vote);

// Whether 8-bit floats have the encoding of MI200 and MI300.
__attribute__((const)) bool isFnuz();

void pause();
u64 now();
[[noreturn]] void trap();
void awaitPredecessor();
void admitSuccessor();

Words load(const void* at, u32 bytes, Order order);
void store(void* at, Words words, u32 bytes, Order order);
void fence();
void increment(u32* at);

void storeMulticast(void* at, Words words);
// Reads each member's 16 bytes, in the order of their GPUs, and returns how many there are.
u32 loadMulticast(const void* at, Words* each);
// Lands the thread's multicast stores, so that it can read them at their unicast addresses.
void fenceAlias();

}  // namespace kernel
}  // namespace sim
