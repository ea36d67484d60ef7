// Kernel launches: which blocks are resident, and when they can never all be.
#pragma once

#include <string>

#include "engine/scheduler.h"
#include "port/engine.h"

namespace sim {

constexpr u32 MaxBlockThreads = 1024, MultiprocessorThreads = 2048;

struct Launch {
  const Kernel* kernel;
  u32 blocks, threads;
  bool mayOverlap;
  std::string parameter;
};

// The compiled-in kernel of that name, or null.
const Kernel* findKernel(const std::string& name);

// A kernel is taken to use all the registers that its launch bounds allow.
u32 registersPerThread(const Kernel& kernel);
u32 blocksPerMultiprocessor(const Kernel& kernel, u32 threads);

Recipe recipeOf(Launch launch);

}  // namespace sim
