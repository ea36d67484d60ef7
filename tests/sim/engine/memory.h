// The process's address space as the GPUs see it. Device addresses are protected from the CPU, so
// host code that touches one faults; the engine reaches the same pages through another mapping.
#pragma once

#include "engine/multicast.h"
#include "engine/scheduler.h"

namespace sim {

struct Mapping {
  enum Kind { Allocated, Mapped, Pinned, Registered };

  Kind kind;
  u64 address, bytes;
  char* data;                // where the engine finds the first byte
  AllocationRef allocation;  // null for registered memory
  Context* context;          // null if Mapped
  u32 readers, writers;      // a bit for each GPU
  u64 id = uniqueId();
  bool isExposed = false;
  multicast::Members members{};

  int owner() const { return allocation != nullptr ? allocation->owner() : Host; }
  u64 end() const { return address + bytes; }
  bool allows(const Context& user, bool isWrite) const;
};

namespace memory {

u64 allocate(Context& context, u64 bytes);
// Maps memory as if it had been allocated in the context.
u64 attach(Context& context, AllocationRef allocation);
u64 allocatePinned(Context& context, u64 bytes);
void registerHost(Context& context, u64 address, u64 bytes, bool isPortable);
// Removes the mapping of this kind that starts at an address, after its context's work so far.
void release(Mapping::Kind kind, u64 address);
void releaseAll(const Context& context);

struct Range {
  u64 address, bytes;
};

u64 reserve(u64 bytes, u64 alignment);
void unreserve(u64 address, u64 bytes);
// The reservation that holds an address. It is empty if there is none.
Range reservationAt(u64 address);
void map(u64 address, u64 bytes, AllocationRef allocation);
void unmap(u64 address, u64 bytes);
void setAccess(u64 address, u64 bytes, int gpu, bool mayRead, bool mayWrite);

// The mapping that holds an address, or null.
Mapping* find(u64 address);

// Lets the CPU reach a mapping at its device address, for a kernel's plain accesses, until concealAll.
void expose(Mapping& mapping);
void concealAll();

}  // namespace memory
}  // namespace sim
