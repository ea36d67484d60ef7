// A block's stores to other GPUs and to the host, on their way. They land late and out of order
// unless a fence covers them. A word lands whole; so does a line, on links that keep lines whole.
#pragma once

#include <random>
#include <vector>

#include "engine/status.h"

namespace sim {

using Random = std::mt19937_64;

// A thread, and how many barriers its block and its warp have passed.
struct Author {
  u32 warp;
  u64 lanes;
  u32 blockBarriers, warpBarriers;
};

class StoreBuffer {
 public:
  enum Route : u8 { ByWord, ByLine, ByMulticast };

  // The words lie in one line.
  void add(char* at, const u64* words, u32 count, Route route, const Author& author);

  // Lands the stores that happen before this point of a thread: its own, and those that a barrier
  // has ordered before it.
  void fence(const Author& thread, bool onlyMulticast);
  // Lands the stores to a range, so that the block can read what it wrote.
  void landRange(const char* at, u64 bytes);
  // Lands a random part, and all that has been passed over twice.
  void landSome(Random& random);
  void landAll();

  bool isEmpty() const { return lines_.empty(); }
  bool isCrowded() const { return lines_.size() > 8192; }

 private:
  static constexpr u32 LineWords = 16, LineBytes = 8 * LineWords;
  static constexpr u32 SeveralWarps = ~0u;

  struct Line {
    u64* at;
    u32 pending;  // a bit for each word
    u8 age;
    Route route;
    Author oldest;  // with the lanes of every store
    u64 words[LineWords];

    void land(u32 mask);
  };

  u32& slotOf(const u64* line);
  void reindex();

  std::vector<Line> lines_;
  std::vector<u32> slots_ = std::vector<u32>(64);  // a hash table of 1 + index in lines_
};

}  // namespace sim
