// Streams and events.
#include "cuda/driver.h"
#include "engine/transfer.h"

namespace sim::cuda {
namespace {

constexpr uintptr_t LegacyStream = 1, PerThreadStream = 2;
constexpr u32 External = 1;

Handles<Stream> streams("stream");

// By context id, and by thread for the per-thread ones.
auto& defaultStreams = *new std::map<std::pair<u64, std::thread::id>, Stream>;

std::function<bool(u32)> conditionOf(u32 flags, u32 value) {
  constexpr u32 Flush = 1 << 30;
  // clang-format off
  switch (flags & ~Flush) {
    case 0: return [value](u32 word) { return static_cast<int32_t>(word - value) >= 0; };
    case 1: return [value](u32 word) { return word == value; };
    case 2: return [value](u32 word) { return (word & value) != 0; };
    case 3: return [value](u32 word) { return ~(word | value) != 0; };
    default: throw InvalidValue;
  }
  // clang-format on
}

std::shared_ptr<Event> observed(Event* handle) {
  std::shared_ptr<Event> event = events.get(handle);
  requireObservable(*event);
  requireUsable(*event->context);
  return event;
}

}  // namespace

Stream& streamOf(Stream* handle) {
  uintptr_t number = reinterpret_cast<uintptr_t>(handle);
  if (number > PerThreadStream) return *streams.get(handle);
  Context& context = currentContext();
  bool isLegacy = number <= LegacyStream;
  std::pair key{context.id, isLegacy ? std::thread::id() : std::this_thread::get_id()};
  return defaultStreams.try_emplace(key, context, isLegacy ? Stream::Legacy : Stream::Blocking).first->second;
}

Stream& usableStream(Stream* handle) {
  Stream& stream = streamOf(handle);
  requireUsable(*stream.context);
  return stream;
}

ENTRY_POINT cuStreamCreate(Stream** stream, u32 isNonBlocking) {
  return call(__func__, [&] {
    require(stream != nullptr && isNonBlocking <= 1);
    *stream =
        streams.add(std::make_shared<Stream>(currentContext(), isNonBlocking ? Stream::NonBlocking : Stream::Blocking));
  });
}

ENTRY_POINT cuStreamCreateWithPriority(Stream** stream, u32 flags, int) { return cuStreamCreate(stream, flags); }

ENTRY_POINT cuStreamDestroy_v2(Stream* stream) {
  return call(__func__, [&] { streams.release(stream); });
}

ENTRY_POINT cuStreamSynchronize(Stream* stream) {
  return call(__func__, [&] { usableStream(stream).synchronize(); });
}

ENTRY_POINT cuStreamQuery(Stream* stream) {
  return call(__func__, [&] { return usableStream(stream).isIdle() ? Success : NotReady; });
}

ENTRY_POINT cuStreamGetId(Stream* stream, u64* id) {
  return call(__func__, [&] {
    streamOf(stream).requireNotCapturing();
    required(id) = streamOf(stream).id;
  });
}

ENTRY_POINT cuStreamGetCtx(Stream* stream, Context** context) {
  return call(__func__, [&] { required(context) = streamOf(stream).context; });
}

ENTRY_POINT cuStreamWaitEvent(Stream* stream, Event* event, u32 flags) {
  return call(__func__, [&] {
    require(flags <= External);
    usableStream(stream).wait(events.get(event), flags == External);
  });
}

ENTRY_POINT cuStreamWaitValue32_v2(Stream* stream, u64 address, u32 value, u32 flags) {
  return call(__func__, [&] { enqueueWaitForWord(usableStream(stream), address, conditionOf(flags, value)); });
}

ENTRY_POINT cuStreamWriteValue32_v2(Stream* stream, u64 address, u32 value, u32) {
  return call(__func__, [&] { enqueueFill(usableStream(stream), address, value, sizeof value, 1); });
}

ENTRY_POINT cuLaunchHostFunc(Stream* stream, void (*function)(void*), void* argument) {
  return call(__func__, [&] {
    require(function != nullptr);
    enqueueCallback(usableStream(stream), [function, argument] { function(argument); });
  });
}

ENTRY_POINT cuEventCreate(Event** event, u32 flags) {
  constexpr u32 DisableTiming = 2;
  return call(__func__, [&] {
    required(event) = events.add(std::make_shared<Event>(Event{&currentContext(), !(flags & DisableTiming)}));
  });
}

ENTRY_POINT cuEventDestroy_v2(Event* event) {
  return call(__func__, [&] { events.release(event); });
}

ENTRY_POINT cuEventRecordWithFlags(Event* event, Stream* stream, u32 flags) {
  return call(__func__, [&] {
    require(flags <= External);
    usableStream(stream).record(events.get(event), flags == External);
  });
}

ENTRY_POINT cuEventRecord(Event* event, Stream* stream) {
  return call(__func__, [&] { usableStream(stream).record(events.get(event), false); });
}

ENTRY_POINT cuEventQuery(Event* event) {
  return call(__func__, [&] { return isPending(observed(event)->work) ? NotReady : Success; });
}

ENTRY_POINT cuEventSynchronize(Event* handle) {
  return call(__func__, [&] {
    std::shared_ptr<Event> event = observed(handle);
    awaitWork(event->work);
    return event->context->error;
  });
}

ENTRY_POINT cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return call(__func__, [&] {
    for (Event* event : {start, end}) {
      require(observed(event)->isTimed && event->work != nullptr, InvalidHandle);
      require(!isPending(event->work), NotReady);
    }
    required(milliseconds) = static_cast<int64_t>(*end->time - *start->time) / 1e6;
  });
}

}  // namespace sim::cuda
