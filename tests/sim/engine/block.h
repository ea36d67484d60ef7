// A resident block. Its threads are fibers, which run until they reach a barrier, pause or end.
#pragma once

#include "engine/fiber.h"
#include "engine/kernel.h"
#include "engine/ledger.h"
#include "engine/memory.h"
#include "engine/store_buffer.h"

namespace sim {

class Block {
 public:
  static std::unique_ptr<Block> start(const Launch& launch, Work& work, u32 index);
  // Keeps a block's stacks for a later one.
  static void recycle(std::unique_ptr<Block> block);
  // Must be called before a mapping goes or changes.
  static void forgetAllMappings();

  // The block whose turn it is.
  static inline Block* running;

  Block();
  Block(const Block&) = delete;

  Progress takeTurn();
  bool hasAdmittedSuccessor() const { return admitters_ == launch_->threads; }

  // The rest is for the running thread; port/engine.h gives the contracts.

  u32 thread() const { return thread_->index; }
  u32 threads() const { return launch_->threads; }
  u32 index() const { return index_; }
  void* shared(const void* key, u64 bytes) { return key == firstShared_ ? sharedMemory() : findShared(key, bytes); }
  bool barrier(bool vote);
  bool warpBarrier(bool vote);
  void pause();
  void awaitPredecessor();
  void admitSuccessor();
  [[noreturn]] void fail(Status status);

  // In access.cc.
  Words load(u64 address, u32 bytes, Order order);
  void store(u64 address, Words words, u32 bytes, Order order);
  void fence(bool onlyMulticast);
  void increment(u64 address);
  void storeMulticast(u64 address, Words words);
  u32 loadMulticast(u64 address, Words* each);
  void checkPlain(u64 address, u64 bytes, u32 alignment, bool isWrite);

  // Whether an address is in the block's stacks, shared memory or parameter.
  bool isPrivate(u64 address) const { return address - reinterpret_cast<u64>(arena_) < ArenaBytes; }

 private:
  // Stacks are not a power of two apart, or their tops would fight over a few cache sets.
  static constexpr u64 StackBytes = (32 << 10) + 192;
  static constexpr u64 SharedBytes = 228 << 10, ParameterBytes = 32 << 10;
  static constexpr u64 ArenaBytes = MaxBlockThreads * StackBytes + SharedBytes + ParameterBytes;

  struct Thread {
    Fiber fiber;
    u32 index;
    bool mayTouchMemory, hasAdmitted;
  };

  // Sets of lanes, and the state of the warp's barrier.
  struct Warp {
    u64 live, runnable, atBarrier, atWarpBarrier;
    u32 barriers;
    bool vote, outcome;
  };

  // A mapping as this block's GPU sees it.
  struct View {
    u64 address, bytes;
    Mapping* mapping;
    char* data;
    int owner;
    bool isWritable, isLocal;
    bool isPrompt;  // stores land at once: the memory is local, and was not imported
    bool dropsWrites, isCoarse;
    StoreBuffer::Route route;
  };

  using Traffic = u64[ledger::Causes][Endpoints];

  static void runThread();
  void runWarp(Warp& warp);
  bool runPass();
  void yield();
  void* findShared(const void* key, u64 bytes);
  Warp& warp() { return warps_[thread() >> WarpShift]; }
  u64 lane() const { return laneOf(thread()); }
  static u64 laneOf(u32 thread) { return u64{1} << (thread & ((1u << WarpShift) - 1)); }
  char* sharedMemory() const { return arena_ + MaxBlockThreads * StackBytes; }
  char* parameter() const { return sharedMemory() + SharedBytes; }

  const View& viewOf(u64 address, u64 bytes, u32 alignment, bool isWrite, bool isMulticast = false);
  const View& lookUp(u64 address, u64 bytes, u32 alignment, bool isWrite, bool isMulticast);
  template <class Visitor>
  void eachMember(u64 address, bool isWrite, Visitor visit);
  [[noreturn]] void reject(Status status, const char* access, u64 address, u64 bytes, const char* why);
  void requireCoherent(const View& view, u64 address, u32 bytes, Order order);
  Author author();
  void forgetMappings();
  void publishTraffic();

  char* arena_;
  const Launch* launch_;
  Work* work_;
  u32 index_;
  Fiber scheduler_;
  Thread* thread_;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<std::pair<const void*, char*>> sharedObjects_;
  const void* firstShared_;
  u64 sharedUsed_;
  u32 liveThreads_, barriers_, admitters_;
  bool vote_, outcome_;
  Random random_;

  // Of the current turn.
  u32 switches_, pollsWithoutYield_;
  bool hasPaused_, hasStored_, hasMovedData_;

  StoreBuffer stores_;
  std::array<View, 256> views_{};
  // Not yet in the ledger: what this GPU has moved, and what the switch has moved for it.
  Traffic traffic_{}, switchTraffic_{};
};

}  // namespace sim
