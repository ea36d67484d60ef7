// A kernel's accesses to memory: each is checked and counted, and stores that another rank may see are delayed.
#include <cstring>

#include "engine/block.h"

// The bounds of this library, which holds the kernels' constants.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _edata[];

namespace sim {
namespace {

// A thread that polls and never pauses must not keep the others from running.
constexpr u32 MostPollsWithoutYield = 1 << 16;

Words read(const char* at, u32 bytes) {
  const u64* words = reinterpret_cast<const u64*>(at);
  // The later word first: see StoreBuffer::Line::land.
  u64 second = bytes == 16 ? __atomic_load_n(words + 1, __ATOMIC_ACQUIRE) : 0;
  return {__atomic_load_n(words, __ATOMIC_ACQUIRE), second};
}

void write(char* at, Words value, u32 bytes) {
  u64* words = reinterpret_cast<u64*>(at);
  __atomic_store_n(words, value.first, __ATOMIC_RELEASE);
  if (bytes == 16) __atomic_store_n(words + 1, value.second, __ATOMIC_RELEASE);
}

u64 addressOf(const void* at) { return reinterpret_cast<u64>(at); }
u32 viewIndex(u64 address) { return (address >> 16) * 0x9e3779b97f4a7c15 >> 56; }

}  // namespace

void Block::reject(Status status, const char* access, u64 address, u64 bytes, const char* why) {
  reportViolation("%s of %lu bytes at %#lx %s: thread %u of block %u of %s on GPU %d", access, bytes, address, why,
                  thread(), index_, launch_->kernel->name, work_->context->gpu);
  fail(status);
}

const Block::View& Block::lookUp(u64 address, u64 bytes, u32 alignment, bool isWrite, bool isMulticast) {
  const char* access = isWrite ? "write" : "read";
  const Context& context = *work_->context;
  Mapping* mapping = memory::find(address);
  if (!thread_->mayTouchMemory) reject(IllegalAddress, access, address, bytes, "comes before awaitPredecessor");
  if (address % alignment != 0) reject(MisalignedAddress, access, address, bytes, "is misaligned");
  if (mapping == nullptr || bytes > mapping->end() - address) {
    reject(IllegalAddress, access, address, bytes, "is not mapped");
  }
  if (!mapping->allows(context, isWrite)) reject(IllegalAddress, access, address, bytes, "is not mapped for this GPU");
  int owner = mapping->owner();
  if ((owner == Switch) != isMulticast) {
    reject(IllegalAddress, access, address, bytes,
           isMulticast ? "is a multicast access to ordinary memory" : "is an ordinary access to multicast memory");
  }
  const Gpu& gpu = machine().gpus[context.gpu];
  bool isLocal = owner == context.gpu, isPeer = owner < MaxGpus && !isLocal;
  return views_[viewIndex(address)] = {
             mapping->address,
             mapping->bytes,
             mapping,
             mapping->data,
             owner,
             mapping->allows(context, true),
             isLocal,
             isLocal && !(mapping->allocation != nullptr && mapping->allocation->isImported()),
             isPeer && gpu.dropsWritesTo[owner],
             mapping->allocation != nullptr && mapping->allocation->label().isCoarse,
             isLocal || (isPeer && gpu.paths[owner] == Path::Nvlink) ? StoreBuffer::ByLine : StoreBuffer::ByWord};
}

inline const Block::View& Block::viewOf(u64 address, u64 bytes, u32 alignment, bool isWrite, bool isMulticast) {
  const View& view = views_[viewIndex(address)];
  u64 offset = address - view.address;
  bool isKnown = offset < view.bytes && bytes <= view.bytes - offset && (address & (alignment - 1)) == 0 &&
                 (view.isWritable || !isWrite) && (view.owner == Switch) == isMulticast && thread_->mayTouchMemory;
  return isKnown ? view : lookUp(address, bytes, alignment, isWrite, isMulticast);
}

inline void Block::requireCoherent(const View& view, u64 address, u32 bytes, Order order) {
  if (view.isCoarse && order != Order::Weak) {
    reject(IllegalAddress, "flag access", address, bytes, "is to shared memory that is coherent only between kernels");
  }
}

inline Author Block::author() { return {thread() >> WarpShift, lane(), barriers_, warp().barriers}; }

inline Words Block::load(u64 address, u32 bytes, Order order) {
  if (isPrivate(address) && (address & (bytes - 1)) == 0) return read(reinterpret_cast<char*>(address), bytes);
  if (order != Order::Weak && ++pollsWithoutYield_ == MostPollsWithoutYield) pause();
  const View& view = viewOf(address, bytes, bytes, false);
  const char* at = view.data + (address - view.address);
  if (!view.isPrompt) {
    requireCoherent(view, address, bytes, order);
    traffic_[order == Order::Weak ? ledger::Loaded : ledger::Polled][view.owner] += bytes;
    stores_.landRange(at, bytes);
  }
  return read(at, bytes);
}

inline void Block::store(u64 address, Words words, u32 bytes, Order order) {
  if (isPrivate(address) && (address & (bytes - 1)) == 0) return write(reinterpret_cast<char*>(address), words, bytes);
  const View& view = viewOf(address, bytes, bytes, true);
  char* at = view.data + (address - view.address);
  hasStored_ = true;
  hasMovedData_ |= order == Order::Weak;
  if (order == Order::Ordered) fence(false);
  if (view.isPrompt) return write(at, words, bytes);
  requireCoherent(view, address, bytes, order);
  traffic_[order != Order::Weak && bytes == sizeof(u64) ? ledger::Signalled : ledger::Stored][view.owner] += bytes;
  if (view.dropsWrites) return;
  u64 both[] = {words.first, words.second};
  stores_.add(at, both, bytes / 8, view.route, author());
  if (order == Order::Ordered) stores_.landRange(at, bytes);
}

void Block::fence(bool onlyMulticast) {
  stores_.fence(author(), onlyMulticast);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void Block::increment(u64 address) {
  const View& view = viewOf(address, sizeof(u32), sizeof(u32), true);
  if (!view.isLocal) {
    reject(IllegalAddress, "atomic", address, sizeof(u32),
           view.route == StoreBuffer::ByWord ? "is a remote atomic over PCIe" : "is remote, but has one GPU's scope");
  }
  hasStored_ = true;
  fence(false);
  __atomic_fetch_add(reinterpret_cast<u32*>(view.data + (address - view.address)), 1, __ATOMIC_RELEASE);
}

// Calls visit(gpu, bytes) for the memory that each GPU has bound at a multicast address. A broken
// switch reaches only the GPU that asks.
template <class Visitor>
void Block::eachMember(u64 address, bool isWrite, Visitor visit) {
  Mapping& mapping = *viewOf(address, sizeof(Words), sizeof(Words), isWrite, true).mapping;
  if (mapping.members.isStale(*mapping.allocation)) {
    forgetAllMappings();
    mapping.members.refresh(*mapping.allocation);
  }
  bool isBound = false, isBroken = machine().multicast == MulticastSupport::Broken;
  for (const multicast::Members::Member& member : mapping.members.all()) {
    u64 offset = address - mapping.address - member.offset;
    if (offset >= member.bytes) continue;
    isBound = true;
    if (!isBroken || member.gpu == work_->context->gpu) visit(member.gpu, member.data + offset);
  }
  if (!isBound) reject(IllegalAddress, "multicast access", address, sizeof(Words), "has no memory bound");
}

void Block::storeMulticast(u64 address, Words words) {
  u64 both[] = {words.first, words.second};
  hasStored_ = hasMovedData_ = true;
  traffic_[ledger::Stored][Switch] += sizeof words;
  eachMember(address, true, [&](int gpu, char* at) {
    switchTraffic_[ledger::Stored][gpu] += sizeof words;
    stores_.add(at, both, 2, StoreBuffer::ByMulticast, author());
  });
}

u32 Block::loadMulticast(u64 address, Words* each) {
  u32 count = 0;
  traffic_[ledger::Loaded][Switch] += sizeof(Words);
  eachMember(address, false, [&](int gpu, char* at) {
    switchTraffic_[ledger::Loaded][gpu] += sizeof(Words);
    stores_.landRange(at, sizeof(Words));
    each[count++] = read(at, sizeof(Words));
  });
  return count;
}

// The access itself follows, at the device address and with no delay.
void Block::checkPlain(u64 address, u64 bytes, u32 alignment, bool isWrite) {
  if (!isWrite && address >= addressOf(__ehdr_start) && address < addressOf(_edata)) return;
  const View& view = viewOf(address, bytes, alignment, isWrite);
  if (!view.mapping->isExposed) memory::expose(*view.mapping);
  hasStored_ |= isWrite;
  if (view.isPrompt) return;
  if (isWrite && view.dropsWrites) {
    reject(IllegalAddress, "write", address, bytes, "should be dropped, which only a store through the port can be");
  }
  traffic_[isWrite ? ledger::Stored : ledger::Loaded][view.owner] += bytes;
  stores_.landRange(view.data + (address - view.address), bytes);
}

void Block::forgetMappings() {
  stores_.landAll();
  views_.fill({});
}

void Block::publishTraffic() {
  auto publish = [](Traffic& traffic, int asker) {
    for (int other = 0; other < Endpoints; other++) {
      ledger::count(ledger::Stored, asker, other, traffic[ledger::Stored][other]);
      ledger::count(ledger::Signalled, asker, other, traffic[ledger::Signalled][other]);
      ledger::count(ledger::Loaded, other, asker, traffic[ledger::Loaded][other]);
      ledger::count(ledger::Polled, other, asker, traffic[ledger::Polled][other]);
    }
    memset(traffic, 0, sizeof traffic);
  };
  publish(traffic_, work_->context->gpu);
  publish(switchTraffic_, Switch);
}

Words kernel::load(const void* at, u32 bytes, Order order) { return Block::running->load(addressOf(at), bytes, order); }

void kernel::store(void* at, Words words, u32 bytes, Order order) {
  Block::running->store(addressOf(at), words, bytes, order);
}

void kernel::fence() { Block::running->fence(false); }
void kernel::fenceAlias() { Block::running->fence(true); }
void kernel::increment(u32* at) { Block::running->increment(addressOf(at)); }
void kernel::storeMulticast(void* at, Words words) { Block::running->storeMulticast(addressOf(at), words); }
u32 kernel::loadMulticast(const void* at, Words* each) { return Block::running->loadMulticast(addressOf(at), each); }

// Kernels are compiled with -fsanitize=thread, only so that these are called before each plain access.
namespace {

inline void beforePlain(const void* at, u64 bytes, u32 alignment, bool isWrite) {
  Block* block = Block::running;
  if (block != nullptr && !block->isPrivate(addressOf(at))) block->checkPlain(addressOf(at), bytes, alignment, isWrite);
}

}  // namespace

#define SIM_PLAIN_HOOKS(bytes, alignment)                                                    \
  extern "C" void __tsan_read##bytes(void* at) { beforePlain(at, bytes, alignment, false); } \
  extern "C" void __tsan_write##bytes(void* at) { beforePlain(at, bytes, alignment, true); }

SIM_PLAIN_HOOKS(1, 1)
SIM_PLAIN_HOOKS(2, 2)
SIM_PLAIN_HOOKS(4, 4)
SIM_PLAIN_HOOKS(8, 8)
SIM_PLAIN_HOOKS(16, 8)

extern "C" void __tsan_read_range(void* at, u64 bytes) { beforePlain(at, bytes, 1, false); }
extern "C" void __tsan_write_range(void* at, u64 bytes) { beforePlain(at, bytes, 1, true); }
extern "C" void __tsan_init() {}

}  // namespace sim
