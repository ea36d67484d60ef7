// One thread runs all the work of a process's GPUs, in short turns. One lock guards the whole
// engine: that thread holds it during a turn, and driver calls take it between turns.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "engine/status.h"

namespace sim {

struct Context {
  int gpu;
  u64 id;
  bool isActive = true;
  Status error = Success;  // sticky: the context's work is dropped from then on
  u32 enabledPeers = 0;    // a bit for each GPU whose plain allocations it may reach
  std::set<u64> unfinished{};
};

enum class Progress { Stalled, Advanced, Finished };

struct Work;
using WorkRef = std::shared_ptr<Work>;

// What a piece of work does. It is destroyed as soon as it finishes or its context fails.
class Task {
 public:
  virtual ~Task() = default;
  virtual Progress advance(Work& work) = 0;
};

// Makes a fresh task each time that an operation runs.
using Recipe = std::function<std::unique_ptr<Task>()>;

// A recipe for a task with no state but what `step` captures.
Recipe recipeOf(std::function<Progress(Context&)> step);

struct Work {
  Context* context;
  std::unique_ptr<Task> task;  // null for work that only joins
  WorkRef overlapped;          // earlier work that may still be running, and must finish first
  u64 serial;
  u32 blockers = 0;
  bool hasAdmitted = false, isFinished = false;
  std::vector<WorkRef> followers, overlappers;
};

inline bool isPending(const WorkRef& work) { return work != nullptr && !work->isFinished; }

// Holds the engine's lock. Everything else in the engine must be called with it.
class EngineLock {
 public:
  EngineLock();
  ~EngineLock();
  EngineLock(const EngineLock&) = delete;
};

// Runs a task once `after` have finished and `overlapped` has admitted it. Nulls are ignored.
WorkRef submit(Context& context, std::unique_ptr<Task> task, const std::vector<WorkRef>& after,
               const WorkRef& overlapped = nullptr);

// Lets the work that overlaps this one start.
void admitOverlappers(Work& work);

// These release the lock while they wait.
void awaitWork(WorkRef work);
void awaitContext(Context& context);
void sleepUnlocked();

// Runs application code on a thread of its own, in order, without the lock.
void postCallback(std::function<void()> callback);
bool isInCallback();

// A number that this process has not had before.
u64 uniqueId();

u64 nanoseconds();

}  // namespace sim
