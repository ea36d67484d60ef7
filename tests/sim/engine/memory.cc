#include "engine/memory.h"

#include <sys/mman.h>

#include <map>

#include "engine/block.h"

namespace sim {

bool Mapping::allows(const Context& user, bool isWrite) const {
  if (kind == Allocated && user.enabledPeers >> owner() & 1) return true;
  return (isWrite ? writers : readers) >> user.gpu & 1;
}

namespace memory {
namespace {

constexpr u32 AllGpus = ~0u;

auto& mappings = *new std::map<u64, Mapping>;
auto& reservations = *new std::map<u64, u64>;
auto& exposed = *new std::vector<Mapping*>;

void* pointer(u64 address) { return reinterpret_cast<void*>(address); }

u64 mapNothing(u64 address, u64 bytes) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED : 0);
  void* mapped = mmap(pointer(address), bytes, PROT_NONE, flags, -1, 0);
  require(mapped != MAP_FAILED, OutOfMemory);
  return reinterpret_cast<u64>(mapped);
}

void mapConcealed(u64 address, u64 bytes, const Allocation& allocation) {
  void* mapped = mmap(pointer(address), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, allocation.file(), PageBytes);
  require(mapped != MAP_FAILED, OutOfMemory);
}

// A plain allocation is followed by a page of nothing, so that an overrun never lands in another.
u64 footprint(u64 bytes) { return roundUp(bytes, PageBytes) + PageBytes; }

bool overlapsMapping(u64 address, u64 bytes) {
  auto next = mappings.lower_bound(address);
  return find(address) != nullptr || (next != mappings.end() && next->first < address + bytes);
}

u64 add(Mapping mapping) { return mappings.emplace(mapping.address, mapping).first->first; }

void remove(Mapping& mapping) {
  Block::forgetAllMappings();
  concealAll();
  if (mapping.kind == Mapping::Allocated) munmap(pointer(mapping.address), footprint(mapping.bytes));
  if (mapping.kind == Mapping::Mapped) mapNothing(mapping.address, mapping.bytes);
  mappings.erase(u64{mapping.address});
  multicast::dropOrphans();
}

// The mappings that make up a range exactly.
std::vector<Mapping*> tiling(u64 address, u64 bytes) {
  require(bytes != 0);
  std::vector<Mapping*> found;
  for (u64 at = address; at < address + bytes; at = found.back()->end()) {
    Mapping* mapping = find(at);
    require(mapping && mapping->kind == Mapping::Mapped && mapping->address == at && mapping->end() <= address + bytes);
    found.push_back(mapping);
  }
  return found;
}

bool canReach(int gpu, const Mapping& mapping) {
  int owner = mapping.owner();
  if (owner == Switch) return multicast::hasGpu(*mapping.allocation, gpu);
  return owner == gpu || owner == Host || machine().gpus[gpu].paths[owner] != Path::None;
}

}  // namespace

u64 allocate(Context& context, u64 bytes) {
  require(bytes != 0);
  return attach(context, Allocation::create(context.gpu, bytes, false));
}

u64 attach(Context& context, AllocationRef allocation) {
  u64 bytes = allocation->bytes(), address = mapNothing(0, footprint(bytes));
  mapConcealed(address, bytes, *allocation);
  u32 own = 1u << context.gpu;
  return add({Mapping::Allocated, address, bytes, allocation->data(), allocation, &context, own, own});
}

u64 allocatePinned(Context& context, u64 bytes) {
  require(bytes != 0);
  AllocationRef allocation = Allocation::create(Host, bytes, false);
  char* data = allocation->data();
  return add({Mapping::Pinned, reinterpret_cast<u64>(data), bytes, data, allocation, &context, AllGpus, AllGpus});
}

void registerHost(Context& context, u64 address, u64 bytes, bool isPortable) {
  require(address != 0 && bytes != 0);
  require(!overlapsMapping(address, bytes), HostMemoryAlreadyRegistered);
  require(msync(pointer(address - address % PageBytes), bytes + address % PageBytes, MS_ASYNC) == 0);
  u32 gpus = isPortable ? AllGpus : 1u << context.gpu;
  add({Mapping::Registered, address, bytes, static_cast<char*>(pointer(address)), nullptr, &context, gpus, gpus});
}

void release(Mapping::Kind kind, u64 address) {
  auto named = [&]() -> Mapping& {
    Mapping* mapping = find(address);
    require(mapping != nullptr || kind != Mapping::Registered, HostMemoryNotRegistered);
    require(mapping != nullptr && mapping->kind == kind && mapping->address == address);
    return *mapping;
  };
  awaitContext(*named().context);
  remove(named());
}

void releaseAll(const Context& context) {
  for (auto at = mappings.begin(); at != mappings.end();) {
    Mapping& mapping = (at++)->second;
    if (mapping.context == &context) remove(mapping);
  }
}

u64 reserve(u64 bytes, u64 alignment) {
  require(bytes != 0 && bytes % Granularity == 0 && (alignment & (alignment - 1)) == 0);
  alignment = std::max(alignment, Granularity);
  u64 start = mapNothing(0, bytes + alignment), address = roundUp(start, alignment);
  munmap(pointer(start), address - start);
  munmap(pointer(address + bytes), start + alignment - address);
  reservations[address] = bytes;
  return address;
}

void unreserve(u64 address, u64 bytes) {
  Range range = reservationAt(address);
  require(bytes != 0 && range.address == address && range.bytes == bytes && !overlapsMapping(address, bytes));
  munmap(pointer(address), bytes);
  reservations.erase(address);
}

Range reservationAt(u64 address) {
  auto at = reservations.upper_bound(address);
  if (at == reservations.begin()) return {};
  --at;
  return address - at->first < at->second ? Range{at->first, at->second} : Range{};
}

void map(u64 address, u64 bytes, AllocationRef allocation) {
  if (allocation->owner() == Switch) multicast::awaitTeam(*allocation);
  Range range = reservationAt(address);
  require(bytes != 0 && (address | bytes) % Granularity == 0 && address + bytes <= range.address + range.bytes);
  require(bytes <= allocation->bytes() && !overlapsMapping(address, bytes));
  require(bytes == allocation->bytes(), NotSupported);
  mapConcealed(address, bytes, *allocation);
  add({Mapping::Mapped, address, bytes, allocation->data(), allocation, nullptr, 0, 0});
}

void unmap(u64 address, u64 bytes) {
  for (Mapping* mapping : tiling(address, bytes)) remove(*mapping);
}

void setAccess(u64 address, u64 bytes, int gpu, bool mayRead, bool mayWrite) {
  for (Mapping* mapping : tiling(address, bytes)) {
    require(!mayRead || canReach(gpu, *mapping), InvalidDevice);
    mapping->readers = (mapping->readers & ~(1u << gpu)) | u32{mayRead} << gpu;
    mapping->writers = (mapping->writers & ~(1u << gpu)) | u32{mayWrite} << gpu;
  }
  Block::forgetAllMappings();
}

Mapping* find(u64 address) {
  auto at = mappings.upper_bound(address);
  if (at == mappings.begin()) return nullptr;
  Mapping& mapping = (--at)->second;
  return address < mapping.end() ? &mapping : nullptr;
}

void expose(Mapping& mapping) {
  mapping.isExposed = true;
  if (mapping.data == pointer(mapping.address)) return;
  if (mprotect(pointer(mapping.address), mapping.bytes, PROT_READ | PROT_WRITE) != 0) die("mprotect: %m");
  exposed.push_back(&mapping);
}

void concealAll() {
  for (Mapping* mapping : exposed) {
    mprotect(pointer(mapping->address), mapping->bytes, PROT_NONE);
    mapping->isExposed = false;
  }
  exposed.clear();
}

}  // namespace memory
}  // namespace sim
