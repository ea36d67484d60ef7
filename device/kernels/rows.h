// How a warp of a stream moves a row between its packs and a buffer that is misaligned, or ends within the row.
#pragma once

#include "ragged.h"

namespace tutti {

struct Bounces {
  alignas(16) char ofWarp[MaxThreads / port::WarpSize][SlotRowBytes];
};

TUTTI_INLINE char* ownBounce() { return port::shared<Bounces>().ofWarp[port::thread() / port::WarpSize]; }

// Where this thread's pack lies in a row of data. That of a thread which holds flags is past any row's end.
TUTTI_INLINE int placeInStream() {
  u32 me = port::thread() % port::WarpSize;
  return LL128Wire::holdsFlags() ? 1 << 30 : 16 * (me - me / 8);
}

// It may touch three bytes before the pack, and four after it.
TUTTI_INLINE Pack<4> loadSkewed(const char* at) {
  u32 skew = reinterpret_cast<uintptr_t>(at) % 4;
  const u32* words = reinterpret_cast<const u32*>(at - skew);
  Pack<4> pack;
  TUTTI_UNROLL
  for (int i = 0; i < 4; i++) pack.word[i] = port::funnelRight(words[i], words[i + 1], 8 * skew);
  return pack;
}

TUTTI_INLINE u32 skewOf(const char* row) { return reinterpret_cast<uintptr_t>(row) % 16; }

// Loads the aligned packs that cover a whole row, and so up to 15 bytes on each side. alignRow must follow.
TUTTI_INLINE void loadCoveringRow(Pack<4>& pack, const char* row) {
  u32 me = port::thread() % port::WarpSize, at = skewOf(row) == 0 ? placeInStream() : 16 * me;
  if (at <= StreamRowBytes) port::loadOnce(pack, row - skewOf(row) + at);
}

TUTTI_INLINE void alignRow(Pack<4>& pack, const char* row) {
  if (skewOf(row) == 0) return;
  port::warpBarrier();
  reinterpret_cast<Pack<4>*>(ownBounce())[port::thread() % port::WarpSize] = pack;
  port::warpBarrier();
  pack = loadSkewed(ownBounce() + skewOf(row) + placeInStream() % SlotRowBytes);
}

TUTTI_INLINE void bounceRow(const Pack<4>& pack) {
  port::warpBarrier();
  if (!LL128Wire::holdsFlags()) *reinterpret_cast<Pack<4>*>(ownBounce() + placeInStream()) = pack;
}

// A misaligned row is one aligned pack fewer, and 16 bytes that are split between its ends.
TUTTI_INLINE void storeWholeRow(char* row, const Pack<4>& pack) {
  constexpr u32 InnerBytes = StreamRowBytes - 16;
  if (skewOf(row) == 0) {
    if (!LL128Wire::holdsFlags()) port::storeOnce(row + placeInStream(), pack);
    return;
  }
  bounceRow(pack);
  port::warpBarrier();
  u32 me = port::thread() % port::WarpSize, head = 16 - skewOf(row), edge = me < head ? me : InnerBytes + me;
  if (16 * me < InnerBytes) port::storeOnce(row + head + 16 * me, loadSkewed(ownBounce() + head + 16 * me));
  if (me < 16) row[edge] = ownBounce()[edge];
}

TUTTI_OUTLINE Pack<4> loadRaggedRow(const char* row, int bytes) {
  if (bytes > 0) copyRagged(ownBounce(), row, bytes);
  return *reinterpret_cast<const Pack<4>*>(ownBounce() + placeInStream() % SlotRowBytes);
}

TUTTI_OUTLINE void storeRaggedRow(char* row, int bytes, Pack<4> pack) {
  bounceRow(pack);
  if (bytes > 0) copyRagged(row, ownBounce(), bytes);
}

}  // namespace tutti
