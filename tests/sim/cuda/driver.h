// What the entry points of libcuda.so.1 share: the call wrapper, ordinals, contexts and handles.
#pragma once

#include <cstddef>
#include <type_traits>
#include <unordered_map>

#include "engine/machine.h"
#include "engine/stream.h"

#define ENTRY_POINT extern "C" __attribute__((visibility("default"))) Status

namespace sim::cuda {

// 12090, unless TUTTI_SIM_CUDA_VERSION names an older one. What came later is then missing.
int driverVersion();

void requireCallable();
// Throws if this is the call that cuSimFailCall has chosen.
void failIfDue(const char* name);

// Runs the body of an entry point under the engine's lock, and returns what it throws.
template <class Body>
Status call(const char* name, Body body) {
  Status status = Success;
  currentCall = name;
  try {
    requireCallable();
    EngineLock lock;
    failIfDue(name);
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else {
      status = body();
    }
  } catch (Status failure) {
    status = failure;
  }
  currentCall = nullptr;
  // The caller is probably spinning, on a core that the GPUs need.
  if (status == NotReady) std::this_thread::yield();
  return status;
}

// An argument that must not be null.
template <class T>
T& required(T* argument) {
  require(argument != nullptr);
  return *argument;
}

template <class T, class Value>
void setOptional(T* result, Value value) {
  if (result != nullptr) *result = value;
}

// The objects of one kind that the application holds. A handle is the object's address.
template <class T>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  T* add(std::shared_ptr<T> object) {
    Entry& entry = entries_[object.get()];
    entry.object = std::move(object);
    entry.references++;
    return entry.object.get();
  }

  std::shared_ptr<T> get(const T* handle) const {
    auto entry = entries_.find(handle);
    if (entry == entries_.end()) violate(InvalidHandle, "%p is not a live %s", static_cast<const void*>(handle), kind_);
    return entry->second.object;
  }

  void release(const T* handle) {
    get(handle);
    if (--entries_[handle].references == 0) entries_.erase(handle);
  }

 private:
  struct Entry {
    std::shared_ptr<T> object;
    u32 references = 0;
  };

  const char* kind_;
  // Never destroyed, since calls may come from exit handlers.
  std::unordered_map<const T*, Entry>& entries_ = *new std::unordered_map<const T*, Entry>;
};

inline Handles<Event> events("event");
inline Handles<Graph> graphs("graph");

int gpuOf(int ordinal);
// Negative for a GPU that this process cannot see.
int ordinalOf(int gpu);

// The thread's context. It must have one, which must not have failed.
Context& currentContext();
void requireUsable(const Context& context);

// Resolves a handle, or one of the default streams of the current context.
Stream& streamOf(Stream* handle);
// The same, for a stream that is to take work.
Stream& usableStream(Stream* handle);

}  // namespace sim::cuda
