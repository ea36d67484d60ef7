// The work of copy engines and of a stream's front end: copies, fills, and waits on memory.
#pragma once

#include "engine/stream.h"

namespace sim {

// Either address may be pageable host memory. A copy to such memory is complete on return.
void enqueueCopy(Stream& stream, u64 to, u64 from, u64 bytes);

// Writes `count` copies of the low `width` bytes of a value.
void enqueueFill(Stream& stream, u64 to, u32 value, u32 width, u64 count);

// Holds the stream until the word at an address satisfies a condition.
void enqueueWaitForWord(Stream& stream, u64 address, std::function<bool(u32)> condition);

// Holds the stream until a function of the application has run.
void enqueueCallback(Stream& stream, std::function<void()> callback);

}  // namespace sim
