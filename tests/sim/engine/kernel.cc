#include "engine/kernel.h"

#include <algorithm>
#include <list>

#include "engine/block.h"

namespace sim {
namespace {

constexpr u32 Registers = 65536, MultiprocessorBlocks = 32;

const Kernel* newestKernel;
u32 runningKernels;

class KernelTask : public Task {
 public:
  explicit KernelTask(Launch launch)
      : launch_(std::move(launch)),
        share_(ledger::Multiprocessor / blocksPerMultiprocessor(*launch_.kernel, launch_.threads)) {}

  ~KernelTask() override {
    while (!resident_.empty()) retire(resident_.begin());
    if (gpu_ >= 0 && --runningKernels == 0) memory::concealAll();
  }

  Progress advance(Work& work) override {
    if (gpu_ < 0) runningKernels++;
    gpu_ = work.context->gpu;
    while (started_ < launch_.blocks && ledger::claimRoom(gpu_, share_)) {
      resident_.push_back(Block::start(launch_, work, started_++));
    }
    bool hasAdvanced = false, haveAllAdmitted = started_ == launch_.blocks;
    for (auto block = resident_.begin(); block != resident_.end() && work.context->error == Success;) {
      Progress progress = (*block)->takeTurn();
      hasAdvanced |= progress != Progress::Stalled;
      haveAllAdmitted &= (*block)->hasAdmittedSuccessor();
      block = progress == Progress::Finished ? retire(block) : std::next(block);
    }
    if (haveAllAdmitted) admitOverlappers(work);
    if (started_ == launch_.blocks && resident_.empty()) return Progress::Finished;
    if (started_ < launch_.blocks) checkForDeadlock();
    return hasAdvanced ? Progress::Advanced : Progress::Stalled;
  }

 private:
  using Blocks = std::list<std::unique_ptr<Block>>;

  Blocks::iterator retire(Blocks::iterator block) {
    Block::recycle(std::move(*block));
    ledger::returnRoom(gpu_, share_);
    ledger::noteActivity();
    return resident_.erase(block);
  }

  // Only time tells a deadlock from a late peer.
  void checkForDeadlock() {
    u64 now = nanoseconds(), activity = ledger::activity();
    if (quietSince_ == 0 || activity != activity_) quietSince_ = now;
    activity_ = activity;
    if (now - quietSince_ < machine().patienceMilliseconds * 1'000'000) return;
    violate(LaunchTimeout,
            "blocks wait on each other but cannot all be resident: %u of the %u blocks of %s find no room on the %d "
            "multiprocessors of GPU %d, and the resident ones have only polled for %lu ms",
            launch_.blocks - started_, launch_.blocks, launch_.kernel->name, machine().gpus[gpu_].multiprocessors, gpu_,
            machine().patienceMilliseconds);
  }

  Launch launch_;
  u32 share_, started_ = 0;
  int gpu_ = -1;  // known from the first turn
  u64 quietSince_ = 0, activity_ = 0;
  Blocks resident_;
};

}  // namespace

bool registerKernel(Kernel& kernel) {
  kernel.previous = newestKernel;
  newestKernel = &kernel;
  return true;
}

const Kernel* findKernel(const std::string& name) {
  const Kernel* kernel = newestKernel;
  while (kernel != nullptr && kernel->name != name) kernel = kernel->previous;
  return kernel;
}

u32 registersPerThread(const Kernel& kernel) {
  return std::min(255u, Registers / (kernel.maxThreads * kernel.blocksPerMultiprocessor) / 8 * 8);
}

u32 blocksPerMultiprocessor(const Kernel& kernel, u32 threads) {
  if (threads == 0 || threads > kernel.maxThreads) return 0;
  u32 padded = roundUp(threads, 1u << WarpShift);
  return std::min(
      {MultiprocessorBlocks, MultiprocessorThreads / padded, Registers / (padded * registersPerThread(kernel))});
}

Recipe recipeOf(Launch launch) {
  require(launch.blocks != 0 && blocksPerMultiprocessor(*launch.kernel, launch.threads) != 0);
  return [launch] { return std::make_unique<KernelTask>(launch); };
}

}  // namespace sim
