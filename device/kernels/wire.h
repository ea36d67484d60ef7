// How packs lie in a slot, by protocol. A warp moves a row at a time: one pack for each thread.
#pragma once

#include "fifo.h"

namespace tutti {

struct SimpleWire {
  static constexpr int Words = 4;
  static constexpr int RowBytes = port::WarpSize * 16;
  static constexpr bool IsPolled = false;
  using Loaded = Pack<4>;

  // A thread's place in a slot, from its place in the slice.
  static TUTTI_INLINE Port locate(Port port, u32 at) { return {port.slot + at}; }

  static TUTTI_INLINE void load(Loaded& to, const Port& from, int row) {
    port::loadSlot(to, from.slot + row * RowBytes);
  }
  static TUTTI_INLINE Pack<4> unpack(const Loaded& loaded) { return loaded; }
  static TUTTI_INLINE void store(const Port& to, int row, const Pack<4>& pack) {
    port::storeSlot(to.slot + row * RowBytes, pack);
  }
};

struct LLWire {
  static constexpr int Words = 2;
  static constexpr int RowBytes = port::WarpSize * 8;
  static constexpr bool IsPolled = true;
  using Loaded = Pair;

  static TUTTI_INLINE Port locate(Port port, u32 at) { return {port.slot + 2 * at, port.firstFlag, port.secondFlag}; }

  static TUTTI_INLINE void load(Loaded& to, const Port& from, int row) { to = loadLine(from, row * RowBytes); }
  static TUTTI_INLINE bool hasArrived(const Loaded& loaded, const Port& from) { return carriesFlags(loaded, from); }
  static TUTTI_INLINE Pack<2> unpack(const Loaded& loaded) { return dataOf(loaded); }
  static TUTTI_INLINE void store(const Port& to, int row, const Pack<2>& pack) { storeLine(to, row * RowBytes, pack); }
};

}  // namespace tutti
