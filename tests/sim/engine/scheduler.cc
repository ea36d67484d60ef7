#include "engine/scheduler.h"

#include <signal.h>
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

namespace sim {
namespace {

constexpr u64 ShortestNap = 20'000, LongestNap = 250'000;

struct Waiter {
  std::function<bool()> isSatisfied;
  std::condition_variable_any wake{};
  bool isWoken = false;
};

struct Scheduler {
  std::mutex mutex;
  std::atomic<u32> callers{0};  // threads that want the lock
  u32 owedTurns = 0;            // callers that get the lock before the worker goes on
  std::condition_variable_any wakeWorker, wakeCallbacks;
  std::list<WorkRef> ready;
  std::list<Waiter*> waiters;
  std::mutex callbackMutex;  // guards callbacks
  std::deque<std::function<void()>> callbacks;
  std::once_flag workerStarted, callbacksStarted;
};

// Never destroyed, since its threads outlive exit handlers.
Scheduler& scheduler = *new Scheduler;
thread_local bool isCallbackThread;

// The thread takes no asynchronous signals: a handler would overflow a fiber's stack.
void startThread(void (*body)()) {
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  std::thread(body).detach();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void noteCallerArrived() {
  scheduler.callers--;
  if (scheduler.owedTurns != 0 && --scheduler.owedTurns == 0) scheduler.wakeWorker.notify_one();
}

void lockAsCaller() {
  scheduler.callers++;
  scheduler.mutex.lock();
  noteCallerArrived();
}

void yieldToCallers() {
  scheduler.owedTurns = scheduler.callers;
  while (scheduler.owedTurns != 0) scheduler.wakeWorker.wait(scheduler.mutex);
}

void unblock(std::vector<WorkRef>& works) {
  for (WorkRef& work : works) {
    if (--work->blockers == 0) scheduler.ready.push_back(work);
  }
  works.clear();
}

void finish(Work& work) {
  work.isFinished = true;
  work.overlapped = nullptr;
  work.context->unfinished.erase(work.serial);
  admitOverlappers(work);
  unblock(work.followers);
  scheduler.waiters.remove_if([](Waiter* waiter) {
    if (!waiter->isSatisfied()) return false;
    scheduler.callers++;
    waiter->isWoken = true;
    waiter->wake.notify_one();
    return true;
  });
}

Progress takeTurn(Work& work) {
  if (work.task != nullptr && work.context->error == Success) {
    try {
      Progress progress = work.task->advance(work);
      if (progress != Progress::Finished) return progress;
    } catch (Status status) {
      work.context->error = status;
    }
  }
  work.task = nullptr;
  if (isPending(work.overlapped)) return Progress::Stalled;
  finish(work);
  return Progress::Finished;
}

// Gives all ready work a turn, and tells whether any got further.
bool runRound() {
  bool hasAdvanced = false;
  for (auto at = scheduler.ready.begin(); at != scheduler.ready.end();) {
    Progress progress = takeTurn(**at);
    hasAdvanced |= progress != Progress::Stalled;
    at = progress == Progress::Finished ? scheduler.ready.erase(at) : std::next(at);
    yieldToCallers();
  }
  return hasAdvanced;
}

void runWorker() {
  fesetenv(FE_DFL_ENV);
  prctl(PR_SET_NAME, "sim-gpus");
  prctl(PR_SET_TIMERSLACK, 1000);
  scheduler.mutex.lock();
  for (u64 nap = ShortestNap;;) {
    while (scheduler.ready.empty()) scheduler.wakeWorker.wait(scheduler.mutex);
    u64 start = nanoseconds();
    if (runRound()) {
      nap = ShortestNap;
      continue;
    }
    // Polling takes a small share of a core, however many threads poll.
    u64 share = std::min(3 * (nanoseconds() - start), 4 * LongestNap);
    scheduler.wakeWorker.wait_for(scheduler.mutex, std::chrono::nanoseconds(std::max(nap, share)));
    nap = std::min(nap + nap / 4, LongestNap);
  }
}

void runCallbacks() {
  isCallbackThread = true;
  std::unique_lock lock(scheduler.callbackMutex);
  for (;;) {
    while (scheduler.callbacks.empty()) scheduler.wakeCallbacks.wait(lock);
    std::function<void()> callback = std::move(scheduler.callbacks.front());
    scheduler.callbacks.pop_front();
    lock.unlock();
    callback();
    lock.lock();
  }
}

void await(std::function<bool()> isSatisfied) {
  if (isSatisfied()) return;
  Waiter waiter{std::move(isSatisfied)};
  scheduler.waiters.push_back(&waiter);
  while (!waiter.isWoken) waiter.wake.wait(scheduler.mutex);
  noteCallerArrived();
}

class StepTask : public Task {
 public:
  explicit StepTask(std::function<Progress(Context&)> step) : step_(std::move(step)) {}
  Progress advance(Work& work) override { return step_(*work.context); }

 private:
  std::function<Progress(Context&)> step_;
};

}  // namespace

Recipe recipeOf(std::function<Progress(Context&)> step) {
  return [step] { return std::make_unique<StepTask>(step); };
}

EngineLock::EngineLock() { lockAsCaller(); }
EngineLock::~EngineLock() { scheduler.mutex.unlock(); }

WorkRef submit(Context& context, std::unique_ptr<Task> task, const std::vector<WorkRef>& after,
               const WorkRef& overlapped) {
  std::call_once(scheduler.workerStarted, startThread, runWorker);
  auto work = std::make_shared<Work>();
  work->context = &context;
  work->task = std::move(task);
  work->overlapped = overlapped;
  work->serial = uniqueId();
  context.unfinished.insert(work->serial);
  for (const WorkRef& earlier : after) {
    if (!isPending(earlier)) continue;
    earlier->followers.push_back(work);
    work->blockers++;
  }
  if (overlapped != nullptr && !overlapped->hasAdmitted) {
    overlapped->overlappers.push_back(work);
    work->blockers++;
  }
  if (work->blockers == 0) {
    scheduler.ready.push_back(work);
    scheduler.wakeWorker.notify_one();
  }
  return work;
}

void admitOverlappers(Work& work) {
  work.hasAdmitted = true;
  unblock(work.overlappers);
}

void awaitWork(WorkRef work) {
  await([&] { return !isPending(work); });
}

void awaitContext(Context& context) {
  u64 now = uniqueId();
  await([&] { return context.unfinished.empty() || *context.unfinished.begin() > now; });
}

void sleepUnlocked() {
  scheduler.mutex.unlock();
  std::this_thread::sleep_for(std::chrono::nanoseconds(ShortestNap));
  lockAsCaller();
}

void postCallback(std::function<void()> callback) {
  std::call_once(scheduler.callbacksStarted, startThread, runCallbacks);
  std::lock_guard lock(scheduler.callbackMutex);
  scheduler.callbacks.push_back(std::move(callback));
  scheduler.wakeCallbacks.notify_one();
}

bool isInCallback() { return isCallbackThread; }

u64 uniqueId() {
  static u64 last = 0;
  return ++last;
}

u64 nanoseconds() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace sim
