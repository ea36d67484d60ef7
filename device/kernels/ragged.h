// Buffers that are misaligned, or end within a pack, pass through shared memory. All other code
// then deals in whole packs only.
#pragma once

#include "block.h"

namespace tutti {

// Copies up to BounceBytes with one warp, at any alignment, and touches no byte outside either range.
TUTTI_OUTLINE void copyRagged(char* to, const char* from, u32 bytes) {
  constexpr int Rows = BounceBytes / 4 / port::WarpSize;
  u32 me = port::thread() % port::WarpSize;
  // Whole words of the destination are put together from two aligned words of the source.
  u32 head = 4 + (-reinterpret_cast<uintptr_t>(to) & 3);
  u32 words = bytes >= head + 4 ? (bytes - head - 4) / 4 : 0;
  u32 skew = reinterpret_cast<uintptr_t>(from + head) & 3;
  const u32* source = reinterpret_cast<const u32*>(from + head - skew) + me;
  u32* destination = reinterpret_cast<u32*>(to + head) + me;
  u32 edge = me < head ? me : me + 4 * words;

  port::warpBarrier();
  u32 low[Rows]{}, high[Rows]{};
  char edgeByte = edge < bytes ? from[edge] : 0;
  TUTTI_UNROLL
  for (int row = 0; row < Rows; row++) {
    if (row * port::WarpSize + me >= words) break;
    low[row] = source[row * port::WarpSize];
    high[row] = skew != 0 ? source[row * port::WarpSize + 1] : 0;
  }
  TUTTI_UNROLL
  for (int row = 0; row < Rows; row++) {
    if (row * port::WarpSize + me >= words) break;
    destination[row * port::WarpSize] = port::funnelRight(low[row], high[row], 8 * skew);
  }
  if (edge < bytes) to[edge] = edgeByte;
  port::warpBarrier();
}

}  // namespace tutti
