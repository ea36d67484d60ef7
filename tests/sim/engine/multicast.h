// Multicast objects. Their member list is in shared memory, so any process may add and bind.
#pragma once

#include <vector>

#include "engine/allocation.h"

namespace sim::multicast {

bool isSupported(int gpu);

AllocationRef create(u32 gpus, u64 bytes, bool isExportable);
void addGpu(const Allocation& object, int gpu);
bool hasGpu(const Allocation& object, int gpu);
// Waits until as many GPUs have been added as the object was made for.
void awaitTeam(const Allocation& object);
void bind(const AllocationRef& object, u64 offset, const AllocationRef& memory, u64 memoryOffset, u64 bytes);
void unbind(const Allocation& object, int gpu, u64 offset, u64 bytes);
// Lets go of what this process has bound to objects that it no longer holds.
void dropOrphans();

// One process's view of the memory that is bound to an object.
class Members {
 public:
  struct Member {
    int gpu;
    u64 offset, bytes;  // within the object
    char* data;
    AllocationRef memory;
  };

  bool isStale(const Allocation& object) const;
  void refresh(const Allocation& object);
  // In the order of their GPUs.
  const std::vector<Member>& all() const { return members_; }

 private:
  u32 version_ = 0;
  std::vector<Member> members_;
};

}  // namespace sim::multicast
