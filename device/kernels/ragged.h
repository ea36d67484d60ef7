// Buffers that are misaligned, or end within a pack, are copied straight to or from a Simple slot, or
// else pass through shared memory. All other code then deals in whole packs only.
#pragma once

#include "block.h"

namespace tutti {

// The 16 bytes of low, then high, that start at byte `skew`.
TUTTI_INLINE Pack<4> straddling(const Pack<4>& low, const Pack<4>& high, u32 skew) {
  u32 words[8] = {low.word[0],  low.word[1],  low.word[2],  low.word[3],
                  high.word[0], high.word[1], high.word[2], high.word[3]};
  TUTTI_UNROLL
  for (int i = 0; i < 6; i++) words[i] = skew & 8 ? words[i + 2] : words[i];
  TUTTI_UNROLL
  for (int i = 0; i < 5; i++) words[i] = skew & 4 ? words[i + 1] : words[i];
  Pack<4> pack;
  TUTTI_UNROLL
  for (int i = 0; i < 4; i++) pack.word[i] = port::funnelRight(words[i], words[i + 1], skew % 4 * 8);
  return pack;
}

// Copies a unit with one warp, at any alignment, and touches no byte outside either range.
// Whole packs of the destination are put together from two aligned packs of the source. What is left
// at each end, under 32 bytes, is copied a byte a thread.
template <bool ToSlot = false, bool FromSlot = false>
TUTTI_OUTLINE void copyRagged(char* to, const char* from, u32 bytes) {
  constexpr int RowBytes = 16 * port::WarpSize, Rows = ToSlot || FromSlot ? 8 : BounceBytes / RowBytes;
  u32 me = port::thread() % port::WarpSize;
  u32 head = -reinterpret_cast<uintptr_t>(to) & 15, skew = reinterpret_cast<uintptr_t>(from + head) & 15;
  if (head < skew) head += 16;
  u32 margin = head + (-skew & 15);
  u32 packs = bytes > margin ? (bytes - margin) / 16 : 0, tail = head + 16 * packs + me;
  const char* source = from + head - skew + 16 * me;
  char* destination = to + head + 16 * me;
  bool hasHead = me < head && me < bytes, hasTail = tail < bytes;

  auto load = [](Pack<4>& pack, const char* at) { FromSlot ? port::loadSlot(pack, at) : port::loadOnce(pack, at); };
  auto store = [](char* at, const Pack<4>& pack) { ToSlot ? port::storeSlot(at, pack) : port::storeOnce(at, pack); };

  port::warpBarrier();
  Pack<4> low[Rows]{}, high[Rows]{};
  TUTTI_UNROLL
  for (int row = 0; row < Rows; row++) {
    bool exists = row * port::WarpSize + me < packs;
    if (exists) load(low[row], source + row * RowBytes);
    if (exists && skew != 0) load(high[row], source + row * RowBytes + 16);
  }
  char headByte = hasHead ? from[me] : 0, tailByte = hasTail ? from[tail] : 0;
  TUTTI_UNROLL
  for (int row = 0; row < Rows; row++) {
    if (row * port::WarpSize + me < packs) store(destination + row * RowBytes, straddling(low[row], high[row], skew));
  }
  if (hasHead) to[me] = headByte;
  if (hasTail) to[tail] = tailByte;
  port::warpBarrier();
}

}  // namespace tutti
