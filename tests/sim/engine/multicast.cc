#include "engine/multicast.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>

#include "engine/scheduler.h"

namespace sim::multicast {
namespace {

constexpr u32 MaxBindings = 4096;

// Other processes open the bound memory through its binder's descriptor.
struct Binding {
  std::atomic<bool> isLive;
  int gpu, process, file;
  u64 identity, offset, memoryOffset, bytes;
};

struct Team {
  u32 size;
  std::atomic<u32> gpus, version, used;
  Binding bindings[MaxBindings];
};

static_assert(sizeof(Team) <= Granularity);

// Keeps bound memory alive after its handle has been released.
struct Hold {
  std::weak_ptr<Allocation> object;
  u64 objectIdentity;
  u32 binding;
  AllocationRef memory;
};

std::list<Hold>& holds = *new std::list<Hold>;

Team& teamOf(const Allocation& object) {
  require(object.owner() == Switch);
  return *reinterpret_cast<Team*>(object.data());
}

u32 bindingsOf(const Team& team) { return std::min(team.used.load(), MaxBindings); }

// Null if the binder has gone.
AllocationRef openBound(const Binding& binding) {
  std::string path = "/proc/" + std::to_string(binding.process) + "/fd/" + std::to_string(binding.file);
  char target[64]{};
  if (readlink(path.c_str(), target, sizeof target - 1) < 0 || std::string(target).rfind("/memfd:sim-memory", 0) != 0) {
    return nullptr;
  }
  int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  Allocation::Label label;
  bool isSame = pread(file, &label, sizeof label, 0) == sizeof label && label.identity == binding.identity;
  AllocationRef memory = isSame ? Allocation::import(file, Allocation::Peeked) : nullptr;
  close(file);
  return memory;
}

}  // namespace

bool isSupported(int gpu) { return machine().multicast != MulticastSupport::None && !machine().gpus[gpu].isMig(); }

AllocationRef create(u32 gpus, u64 bytes, bool isExportable) {
  require(machine().multicast != MulticastSupport::None, NotSupported);
  require(gpus > 1 && gpus <= machine().gpus.size() && bytes != 0 && bytes % Granularity == 0);
  AllocationRef object = Allocation::create(Switch, bytes, isExportable);
  teamOf(*object).size = gpus;
  return object;
}

void addGpu(const Allocation& object, int gpu) {
  Team& team = teamOf(object);
  require(isSupported(gpu), NotSupported);
  require(!hasGpu(object, gpu) && u32(__builtin_popcount(team.gpus)) < team.size);
  team.gpus |= 1u << gpu;
}

bool hasGpu(const Allocation& object, int gpu) { return gpu < MaxGpus && teamOf(object).gpus >> gpu & 1; }

void awaitTeam(const Allocation& object) {
  Team& team = teamOf(object);
  while (u32(__builtin_popcount(team.gpus)) < team.size) sleepUnlocked();
}

void bind(const AllocationRef& object, u64 offset, const AllocationRef& memory, u64 memoryOffset, u64 bytes) {
  Team& team = teamOf(*object);
  require(bytes != 0 && (offset | memoryOffset | bytes) % Granularity == 0);
  require(offset + bytes <= object->bytes() && memoryOffset + bytes <= memory->bytes());
  require(memory->label().isExportable || !object->label().isExportable);
  awaitTeam(*object);
  require(hasGpu(*object, memory->owner()));
  for (u32 i = 0; i < bindingsOf(team); i++) {
    const Binding& other = team.bindings[i];
    require(!other.isLive || other.gpu != memory->owner() || other.offset >= offset + bytes ||
            offset >= other.offset + other.bytes);
  }
  u32 index = team.used++;
  require(index < MaxBindings, OutOfMemory);
  Binding* binding = new (&team.bindings[index]) Binding{
      {false}, memory->owner(), getpid(), memory->file(), memory->label().identity, offset, memoryOffset, bytes};
  holds.push_back({object, object->label().identity, index, memory});
  binding->isLive = true;
  team.version++;
}

void unbind(const Allocation& object, int gpu, u64 offset, u64 bytes) {
  Team& team = teamOf(object);
  require(hasGpu(object, gpu) && (offset | bytes) % Granularity == 0 && offset + bytes <= object.bytes());
  for (u32 i = 0; i < bindingsOf(team); i++) {
    Binding& binding = team.bindings[i];
    if (!binding.isLive || binding.gpu != gpu) continue;
    if (binding.offset < offset || binding.offset + binding.bytes > offset + bytes) continue;
    binding.isLive = false;
    holds.remove_if(
        [&](const Hold& hold) { return hold.objectIdentity == object.label().identity && hold.binding == i; });
  }
  team.version++;
}

void dropOrphans() {
  holds.remove_if([](const Hold& hold) { return hold.object.expired(); });
}

bool Members::isStale(const Allocation& object) const { return teamOf(object).version != version_; }

void Members::refresh(const Allocation& object) {
  Team& team = teamOf(object);
  version_ = team.version;
  members_.clear();
  for (u32 i = 0; i < bindingsOf(team); i++) {
    const Binding& binding = team.bindings[i];
    AllocationRef memory = binding.isLive ? openBound(binding) : nullptr;
    if (memory == nullptr) continue;
    members_.push_back({binding.gpu, binding.offset, binding.bytes, memory->data() + binding.memoryOffset, memory});
  }
  std::sort(members_.begin(), members_.end(), [](const Member& a, const Member& b) { return a.gpu < b.gpu; });
}

}  // namespace sim::multicast
