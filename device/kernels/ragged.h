// Buffers that are misaligned, or end within a pack, are copied straight to or from a Simple slot, or
// else pass through shared memory. All other code then deals in whole packs only. These copies are
// bound by their count of instructions, not by memory.
#pragma once

#include "wire.h"

namespace tutti {

// The 16 bytes of low, then high, that start `bits` into word number Word.
template <int Word>
TUTTI_INLINE Pack<4> straddling(const Pack<4>& low, const Pack<4>& high, u32 bits) {
  auto word = [&](int i) { return i < 4 ? low.word[i % 4] : high.word[i % 4]; };
  Pack<4> pack;
  TUTTI_UNROLL
  for (int i = 0; i < 4; i++) pack.word[i] = port::funnelRight(word(Word + i), word(Word + i + 1), bits);
  return pack;
}

// Stores the packs that start at byte `skew`. One branch picks the words for all rows.
template <bool ToSlot, int Word = 0, int Rows>
TUTTI_INLINE void storeStraddling(char* to, const Pack<4> (&low)[Rows], const Pack<4> (&high)[Rows], u32 skew,
                                  int packsLeft) {
  if constexpr (Word < 3) {
    if (skew / 4 != Word) return storeStraddling<ToSlot, Word + 1>(to, low, high, skew, packsLeft);
  }
  TUTTI_UNROLL
  for (int row = 0; row < Rows; row++) {
    Pack<4> pack = straddling<Word>(low[row], high[row], skew % 4 * 8);
    char* at = to + row * SlotRowBytes;
    if (row * int{port::WarpSize} < packsLeft) ToSlot ? port::storeSlot(at, pack) : port::storeOnce(at, pack);
  }
}

// Copies a unit with one warp, at any alignment, and touches no byte outside either range.
// Whole packs of the destination are put together from two aligned packs of the source. What is left
// at each end, under 32 bytes, is copied a byte a thread.
template <bool ToSlot = false, bool FromSlot = false>
TUTTI_OUTLINE void copyRagged(char* to, const char* from, u32 bytes) {
  constexpr int Rows = ToSlot || FromSlot ? 8 : 2;
  u32 me = port::thread() % port::WarpSize;
  u32 head = -reinterpret_cast<uintptr_t>(to) & 15, skew = reinterpret_cast<uintptr_t>(from + head) & 15;
  if (head < skew) head += 16;
  u32 margin = head + (-skew & 15);
  u32 packs = bytes > margin ? (bytes - margin) / 16 : 0, tail = head + 16 * packs + me;
  const char *lows = from + head - skew, *highs = skew == 0 ? lows : lows + 16;
  bool hasHead = me < head && me < bytes, hasTail = tail < bytes;
  auto load = [](Pack<4>& pack, const char* at) { FromSlot ? port::loadSlot(pack, at) : port::loadOnce(pack, at); };

  port::warpBarrier();
  char headByte = hasHead ? from[me] : 0, tailByte = hasTail ? from[tail] : 0;
  TUTTI_ROLLED
  for (u32 first = me; first < packs; first += Rows * port::WarpSize) {
    Pack<4> low[Rows], high[Rows];
    TUTTI_UNROLL
    for (int row = 0; row < Rows; row++) {
      u32 pack = first + row * port::WarpSize, at = 16 * (pack < packs ? pack : packs - 1);
      load(low[row], lows + at);
      load(high[row], highs + at);
    }
    storeStraddling<ToSlot>(to + head + 16 * first, low, high, skew, packs - first);
  }
  if (hasHead) to[me] = headByte;
  if (hasTail) to[tail] = tailByte;
  port::warpBarrier();
}

}  // namespace tutti
