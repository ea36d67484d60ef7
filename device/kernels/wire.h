// How packs lie in a slot, by protocol. A warp moves a row at a time: one pack for each thread, which
// takes 16 bytes of the slot.
#pragma once

#include "fifo.h"

namespace tutti {

constexpr int SlotRowBytes = port::WarpSize * 16;

TUTTI_INLINE Pair* pairAt(const Port& port, int row) { return reinterpret_cast<Pair*>(port.slot + row * SlotRowBytes); }

TUTTI_INLINE Pair pairOf(const Pack<4>& pack) {
  return {pack.word[0] | u64{pack.word[1]} << 32, pack.word[2] | u64{pack.word[3]} << 32};
}

TUTTI_INLINE Pack<2> packOf(u64 bits) { return {{static_cast<u32>(bits), static_cast<u32>(bits >> 32)}}; }

// A protocol in which each thread's pack stands alone.
template <int PackWords>
struct PlainRows {
  static constexpr int Words = PackWords;
  static constexpr int RowBytes = port::WarpSize * 4 * Words;
  // Of the local accesses.
  static constexpr int Alignment = 4 * Words;

  // Where this thread's pack lies in a row of data.
  static TUTTI_INLINE int place() { return port::thread() % port::WarpSize * 4 * Words; }
  // A thread takes part in a row if this is more than the bytes of the rows before it.
  static TUTTI_INLINE int reach(int bytes) { return bytes - place(); }

  static TUTTI_INLINE void loadLocal(Pack<Words>& pack, const char* at, int) { port::loadOnce(pack, at); }
  static TUTTI_INLINE void storeLocal(char* at, const Pack<Words>& pack, int) { port::storeOnce(at, pack); }
  static TUTTI_INLINE bool forAllInLine(bool holds) { return holds; }
};

struct SimpleWire : PlainRows<4> {
  static constexpr bool IsPolled = false;
  using Loaded = Pack<4>;

  static TUTTI_INLINE void load(Loaded& to, const Port& from, int row) { port::loadSlot(to, pairAt(from, row)); }
  static TUTTI_INLINE Pack<4> unpack(const Loaded& loaded) { return loaded; }
  static TUTTI_INLINE void store(const Port& to, int row, const Pack<4>& pack) {
    port::storeSlot(pairAt(to, row), pack);
  }
};

struct LLWire : PlainRows<2> {
  static constexpr bool IsPolled = true;
  using Loaded = Pair;

  static TUTTI_INLINE void load(Loaded& to, const Port& from, int row) { to = port::loadRelaxed(pairAt(from, row)); }
  static TUTTI_INLINE bool hasArrived(const Loaded& loaded, const Port& from) { return carriesFlags(loaded, from); }
  static TUTTI_INLINE Pack<2> unpack(const Loaded& loaded) { return dataOf(loaded); }
  static TUTTI_INLINE void store(const Port& to, int row, const Pack<2>& pack) {
    port::storeRelaxed(pairAt(to, row), lineOf(pack, to));
  }
};

// Eight threads write a line of 128 bytes at once, and its last 8 are the flags. The whole warp takes
// part in every row, since a line must never be split.
struct LL128Wire {
  static constexpr int Words = 4;
  static constexpr int RowBytes = port::WarpSize / 8 * 120;
  static constexpr int Alignment = 8;
  static constexpr bool IsPolled = true;
  using Loaded = Pair;

  static TUTTI_INLINE bool holdsFlags() { return port::thread() % 8 == 7; }
  static TUTTI_INLINE u64 flags(const Port& port) { return u64{port.firstFlag} << 32 | port.secondFlag; }

  static TUTTI_INLINE int place() { return port::thread() % port::WarpSize / 8 * 120 + port::thread() % 8 * 16; }
  static TUTTI_INLINE int reach(int bytes) { return bytes; }

  // `left` counts from the start of the row.
  static TUTTI_INLINE void loadLocal(Pack<4>& pack, const char* at, int left) {
    Pack<2> low{}, high{};
    if (place() < left) port::loadOnce(low, at);
    if (place() + 8 < left && !holdsFlags()) port::loadOnce(high, at + 8);
    pack = {{low.word[0], low.word[1], high.word[0], high.word[1]}};
  }

  static TUTTI_INLINE void storeLocal(char* at, const Pack<4>& pack, int left) {
    if (place() < left) port::storeOnce(at, Pack<2>{{pack.word[0], pack.word[1]}});
    if (place() + 8 < left && !holdsFlags()) port::storeOnce(at + 8, Pack<2>{{pack.word[2], pack.word[3]}});
  }

  // It also keeps the warp together for its next loads.
  static TUTTI_INLINE bool forAllInLine(bool holds) { return !port::warpAny(!holds); }

  static TUTTI_INLINE void load(Loaded& to, const Port& from, int row) { to = port::loadRelaxed(pairAt(from, row)); }
  static TUTTI_INLINE bool hasArrived(const Loaded& loaded, const Port& from) {
    return !holdsFlags() | (loaded.second == flags(from));
  }

  static TUTTI_INLINE Pack<4> unpack(const Loaded& loaded) {
    return {{static_cast<u32>(loaded.first), static_cast<u32>(loaded.first >> 32), static_cast<u32>(loaded.second),
             static_cast<u32>(loaded.second >> 32)}};
  }

  static TUTTI_INLINE void store(const Port& to, int row, const Pack<4>& pack) {
    Pair pair{pairOf(pack).first, holdsFlags() ? flags(to) : pairOf(pack).second};
    port::warpBarrier();
    port::storeRelaxed(pairAt(to, row), pair);
  }
};

// Waits for one line in the slow path.
template <class Wire>
TUTTI_OUTLINE bool awaitLine(State* state, Culprit awaited, Port line) {
  Pair loaded;
  for (Stall stall{}; Wire::load(loaded, line, 0), !Wire::hasArrived(loaded, line); port::pause()) {
    if (!report(stall, state, awaited)) return false;
  }
  return true;
}

// Loads a line until it has arrived. False means aborted.
template <class Wire = LLWire>
TUTTI_INLINE bool pollLine(Pair& line, State* state, Culprit awaited, Port from) {
  TUTTI_ROLLED
  for (u32 polls = 1; !Wire::hasArrived(line = loadLine(from), from); polls++, port::pause()) {
    if (polls == EagerPolls && !awaitLine<Wire>(state, awaited, from)) return false;
  }
  return true;
}

}  // namespace tutti
