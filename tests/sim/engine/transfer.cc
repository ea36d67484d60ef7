#include "engine/transfer.h"

#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "engine/ledger.h"
#include "engine/memory.h"

namespace sim {
namespace {

// The leading part of a range that lies in one mapping, or in pageable memory.
struct Piece {
  char* data;
  u64 bytes;
  int owner;
  bool isDropped;
};

// A copy may reach any memory that its owner can: the driver then stages it.
enum class Reach { Direct, Staged };

bool isPageable(u64 address) { return memory::find(address) == nullptr && memory::reservationAt(address).bytes == 0; }

Piece pieceAt(const Context& context, u64 address, u64 bytes, bool isWrite, Reach reach) {
  Mapping* mapping = memory::find(address);
  bool isDirect = mapping != nullptr && mapping->allows(context, isWrite);
  int owner = mapping != nullptr ? mapping->owner() : Switch;
  bool isStaged =
      owner != Switch && reach == Reach::Staged && (owner == Host || mapping->allows(Context{owner, 0}, isWrite));
  if (owner == Switch || !(isDirect || isStaged) ||
      (mapping->kind != Mapping::Mapped && bytes > mapping->end() - address)) {
    violate(InvalidValue, "%s of %lu bytes at %#lx, which is not mapped for GPU %d", isWrite ? "write" : "read", bytes,
            address, context.gpu);
  }
  bool isDropped = isWrite && isDirect && owner < MaxGpus && machine().gpus[context.gpu].dropsWritesTo[owner];
  return {mapping->data + (address - mapping->address), std::min(bytes, mapping->end() - address), owner, isDropped};
}

// One side of a copy.
struct Side {
  u64 address;
  bool isWrite, isPageable;

  Piece at(const Context& context, u64 offset, u64 bytes) const {
    if (isPageable) return {reinterpret_cast<char*>(address + offset), bytes, Host, false};
    return pieceAt(context, address + offset, bytes, isWrite, Reach::Staged);
  }
};

// Calls visit(to, from, bytes) for each stretch that lies in one piece on both sides.
template <class Visitor>
void eachStretch(const Context& context, Side to, Side from, u64 bytes, Visitor visit) {
  for (u64 done = 0; done < bytes;) {
    Piece source = from.at(context, done, bytes - done), destination = to.at(context, done, source.bytes);
    visit(destination, source, destination.bytes);
    done += destination.bytes;
  }
}

template <class Visitor>
void eachPiece(const Context& context, u64 address, u64 bytes, Visitor visit) {
  for (u64 done = 0; done < bytes;) {
    Piece piece = pieceAt(context, address + done, bytes - done, true, Reach::Direct);
    visit(piece);
    done += piece.bytes;
  }
}

// Zeroes whole pages of shared memory by giving them up, so that buffers cost nothing until they are used.
bool discard(Piece piece) {
  bool isWholePages = (reinterpret_cast<u64>(piece.data) | piece.bytes) % PageBytes == 0;
  return isWholePages && madvise(piece.data, piece.bytes, MADV_REMOVE) == 0;
}

void fill(Piece piece, u32 value, u32 width) {
  if (value == 0 && discard(piece)) return;
  if (width == 1) {
    memset(piece.data, value, piece.bytes);
  } else {
    for (u64 at = 0; at < piece.bytes; at += width) memcpy(piece.data + at, &value, width);
  }
}

}  // namespace

void enqueueCopy(Stream& stream, u64 to, u64 from, u64 bytes) {
  if (bytes == 0) return;
  require(to != 0 && from != 0);
  Side destination{to, true, isPageable(to)}, source{from, false, isPageable(from)};
  eachStretch(*stream.context, destination, source, bytes, [](Piece, Piece, u64) {});
  std::shared_ptr<std::string> staged;
  if (source.isPageable && stream.capture == nullptr) {
    staged = std::make_shared<std::string>(reinterpret_cast<const char*>(from), bytes);
    source.address = reinterpret_cast<u64>(staged->data());
  }
  stream.enqueue(recipeOf([destination, source, bytes, staged](Context& context) {
    eachStretch(context, destination, source, bytes, [](Piece into, Piece outOf, u64 stretch) {
      ledger::count(ledger::Copied, outOf.owner, into.owner, stretch);
      if (!into.isDropped) memmove(into.data, outOf.data, stretch);
    });
    return Progress::Finished;
  }));
  if (destination.isPageable && stream.capture == nullptr) stream.drain();
}

void enqueueFill(Stream& stream, u64 to, u32 value, u32 width, u64 count) {
  if (count == 0) return;
  require(to % width == 0);
  eachPiece(*stream.context, to, count * width, [](Piece) {});
  stream.enqueue(recipeOf([=](Context& context) {
    eachPiece(context, to, count * width, [&](Piece piece) {
      ledger::count(ledger::Copied, context.gpu, piece.owner, piece.bytes);
      if (!piece.isDropped) fill(piece, value, width);
    });
    return Progress::Finished;
  }));
}

void enqueueWaitForWord(Stream& stream, u64 address, std::function<bool(u32)> condition) {
  require(address % sizeof(u32) == 0);
  auto read = [address](const Context& context) {
    Piece piece = pieceAt(context, address, sizeof(u32), false, Reach::Direct);
    return __atomic_load_n(reinterpret_cast<u32*>(piece.data), __ATOMIC_ACQUIRE);
  };
  read(*stream.context);
  stream.enqueue(
      recipeOf([=](Context& context) { return condition(read(context)) ? Progress::Finished : Progress::Stalled; }));
}

void enqueueCallback(Stream& stream, std::function<void()> callback) {
  std::shared_ptr<std::atomic<bool>> hasRun;
  stream.enqueue(recipeOf([callback, hasRun](Context&) mutable {
    if (hasRun == nullptr) {
      hasRun = std::make_shared<std::atomic<bool>>(false);
      postCallback([callback, hasRun] {
        callback();
        *hasRun = true;
      });
    }
    return *hasRun ? Progress::Finished : Progress::Stalled;
  }));
}

}  // namespace sim
