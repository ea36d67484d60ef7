#include "engine/block.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace sim {
namespace {

// A turn ends after this many switches, or after the smaller number if a thread is polling.
constexpr u32 LongestTurn = 8192, PollingTurn = 64;
constexpr u32 WarpBarriersPerPass = 64;

auto& spareBlocks = *new std::vector<std::unique_ptr<Block>>;
auto& residentBlocks = *new std::set<Block*>;
u64 blocksStarted;

}  // namespace

Block::Block() {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  arena_ = static_cast<char*>(mmap(nullptr, ArenaBytes, PROT_READ | PROT_WRITE, flags, -1, 0));
  if (arena_ == MAP_FAILED) die("cannot map a block's stacks: %m");
  madvise(arena_, ArenaBytes, MADV_NOHUGEPAGE);
  random_.seed(machine().seed << 32 | blocksStarted++);
}

std::unique_ptr<Block> Block::start(const Launch& launch, Work& work, u32 index) {
  if (spareBlocks.empty()) spareBlocks.push_back(std::make_unique<Block>());
  std::unique_ptr<Block> block = std::move(spareBlocks.back());
  spareBlocks.pop_back();
  residentBlocks.insert(block.get());
  block->launch_ = &launch;
  block->work_ = &work;
  block->index_ = index;
  block->liveThreads_ = launch.threads;
  block->sharedUsed_ = block->barriers_ = block->admitters_ = 0;
  block->vote_ = false;
  block->sharedObjects_.clear();
  block->firstShared_ = nullptr;
  memcpy(block->parameter(), launch.parameter.data(), launch.parameter.size());
  block->threads_.resize(launch.threads);
  block->warps_.assign(((launch.threads - 1) >> WarpShift) + 1, {});
  for (u32 i = 0; i < launch.threads; i++) {
    block->threads_[i] = {makeFiber(block->arena_ + (i + 1) * StackBytes, runThread), i, !launch.mayOverlap, false};
    Warp& warp = block->warps_[i >> WarpShift];
    warp.runnable = warp.live |= laneOf(i);
  }
  return block;
}

void Block::recycle(std::unique_ptr<Block> block) {
  block->forgetMappings();
  block->publishTraffic();
  residentBlocks.erase(block.get());
  spareBlocks.push_back(std::move(block));
}

void Block::forgetAllMappings() {
  for (Block* block : residentBlocks) block->forgetMappings();
}

void Block::runThread() {
  Block& block = *running;
  block.launch_->kernel->entry(block.parameter());
  block.admitSuccessor();
  block.warp().live &= ~block.lane();
  block.liveThreads_--;
  block.yield();
  __builtin_unreachable();
}

// Lanes run in falling order, on which StoreBuffer relies.
void Block::runWarp(Warp& warp) {
  Thread* first = &threads_[(&warp - warps_.data()) << WarpShift];
  for (u32 round = 0; round < WarpBarriersPerPass; round++) {
    u64 lanes = warp.runnable;
    warp.runnable = 0;
    while (lanes != 0) {
      int lane = 63 - __builtin_clzll(lanes);
      lanes ^= u64{1} << lane;
      thread_ = first + lane;
      if (lane > 1) prefetchFiber(thread_[-2].fiber);
      switches_++;
      pollsWithoutYield_ = 0;
      switchFiber(&scheduler_, &thread_->fiber);
      if (work_->context->error != Success) return;
    }
    if (warp.atWarpBarrier == 0 || warp.atWarpBarrier != warp.live) return;
    warp.runnable = std::exchange(warp.atWarpBarrier, 0);
    warp.outcome = std::exchange(warp.vote, false);
    warp.barriers++;
  }
}

// Runs each warp once, in an order that varies, and opens the barrier if all have reached it.
// Returns false if the block cannot go on.
bool Block::runPass() {
  u64 choice = random_();
  u32 count = warps_.size(), stride = choice & 1 ? 1 : count - 1;
  bool isAnyRunnable = false, isAnyAtWarpBarrier = false;
  for (u32 i = 0, at = (choice >> 1) % count; i < count; i++, at = (at + stride) % count) {
    Warp& warp = warps_[at];
    if (warp.runnable != 0) runWarp(warp);
    if (work_->context->error != Success) return false;
    if (stores_.isCrowded()) stores_.landSome(random_);
    isAnyRunnable |= warp.runnable != 0;
    isAnyAtWarpBarrier |= warp.atWarpBarrier != 0;
  }
  if (isAnyRunnable) return true;
  if (isAnyAtWarpBarrier) {
    violate(LaunchFailed, "threads of one warp wait at different barriers, in block %u of %s", index_,
            launch_->kernel->name);
  }
  for (Warp& warp : warps_) warp.runnable = std::exchange(warp.atBarrier, 0);
  outcome_ = std::exchange(vote_, false);
  barriers_++;
  return true;
}

Progress Block::takeTurn() {
  running = this;
  switches_ = 0;
  hasPaused_ = hasStored_ = hasMovedData_ = false;
  while (liveThreads_ != 0 && switches_ < (hasPaused_ ? PollingTurn : LongestTurn)) {
    if (!runPass()) return Progress::Finished;
  }
  stores_.landSome(random_);
  if (hasMovedData_ || !hasPaused_) ledger::noteActivity();
  if (liveThreads_ == 0 && stores_.isEmpty()) return Progress::Finished;
  return hasStored_ || !hasPaused_ ? Progress::Advanced : Progress::Stalled;
}

inline void Block::yield() { switchFiber(&thread_->fiber, &scheduler_); }

void* Block::findShared(const void* key, u64 bytes) {
  for (auto [known, object] : sharedObjects_) {
    if (known == key) return object;
  }
  char* object = sharedMemory() + sharedUsed_;
  sharedUsed_ += roundUp(bytes, 128);
  if (sharedUsed_ > SharedBytes) die("%s needs more shared memory than a multiprocessor has", launch_->kernel->name);
  if (sharedObjects_.empty()) firstShared_ = key;
  sharedObjects_.emplace_back(key, object);
  return memset(object, 0xa5, bytes);
}

bool Block::barrier(bool vote) {
  vote_ |= vote;
  warp().atBarrier |= lane();
  yield();
  return outcome_;
}

bool Block::warpBarrier(bool vote) {
  Warp& own = warp();
  own.vote |= vote;
  own.atWarpBarrier |= lane();
  yield();
  return own.outcome;
}

void Block::pause() {
  hasPaused_ = true;
  warp().runnable |= lane();
  yield();
}

void Block::awaitPredecessor() {
  while (isPending(work_->overlapped)) pause();
  thread_->mayTouchMemory = true;
}

void Block::admitSuccessor() { admitters_ += !std::exchange(thread_->hasAdmitted, true); }

void Block::fail(Status status) {
  work_->context->error = status;
  yield();
  __builtin_unreachable();
}

u32 kernel::thread() { return Block::running->thread(); }
u32 kernel::threads() { return Block::running->threads(); }
u32 kernel::block() { return Block::running->index(); }
void* kernel::shared(const void* key, u64 bytes) { return Block::running->shared(key, bytes); }
bool kernel::barrier(bool vote) { return Block::running->barrier(vote); }
bool kernel::warpBarrier(bool vote) { return Block::running->warpBarrier(vote); }
bool kernel::isFnuz() {
  static const bool isFnuz = machine().gpus[0].capability < 95;
  return isFnuz;
}
void kernel::pause() { Block::running->pause(); }
u64 kernel::now() { return nanoseconds(); }
void kernel::trap() { Block::running->fail(LaunchFailed); }
void kernel::awaitPredecessor() { Block::running->awaitPredecessor(); }
void kernel::admitSuccessor() { Block::running->admitSuccessor(); }

}  // namespace sim
