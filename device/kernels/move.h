// Moving a step's data. Warps take the tasks' bytes in units, in turn. A unit is sized so that each
// thread has many loads in flight, whatever the number of sources.
#pragma once

#include "element.h"
#include "fifo.h"

namespace tutti {

// How packs lie in a slot.

struct SimpleWire {
  static constexpr int Words = 4;
  static constexpr bool IsPolled = false;
  using Loaded = Pack<4>;

  static TUTTI_INLINE void load(Loaded& to, const Port& from, u32 at) { port::loadSlot(to, from.slot + at); }
  static TUTTI_INLINE void store(const Port& to, u32 at, const Pack<4>& pack) { port::storeSlot(to.slot + at, pack); }
};

struct LLWire {
  static constexpr int Words = 2;
  static constexpr bool IsPolled = true;
  using Loaded = Pair;

  static TUTTI_INLINE void load(Loaded& to, const Port& from, u32 at) { to = loadLine(from, at); }
  static TUTTI_INLINE void store(const Port& to, u32 at, const Pack<2>& pack) { storeLine(to, at, pack); }
};

// The part of a task that one warp moves. Its local buffers are aligned, and hold whole packs.
struct Unit {
  const char* input;
  char* output;
  u32 start, bytes;  // within the slice
  u32 firstPort, sources, sends, localSource, divisor;
};

// Waits for the lines of up to `rows` rows of each source, in the slow path.
TUTTI_OUTLINE bool awaitLines(u32 firstPort, u32 sources, u32 localSource, u32 first, u32 end) {
  for (u32 source = 0; source < sources; source++) {
    if (source == localSource) continue;
    const Port& from = block().ports[firstPort + source];
    for (u32 at = first; at < end; at += port::WarpSize * sizeof(Pack<2>)) {
      for (Stall stall{}; !carriesFlags(loadLine(from, at), from); port::pause()) {
        if (!persist(stall, block().portPeers[firstPort + source])) return false;
      }
    }
  }
  return true;
}

// One thread's share of Rows rows of Fan sources. A row is one pack for each thread of the warp.
template <class Wire, int Fan, int Rows>
struct Tile {
  static constexpr u32 RowBytes = port::WarpSize * 4 * Wire::Words;

  typename Wire::Loaded loaded[Fan][Rows];
  Pack<Wire::Words> local[Wire::IsPolled ? Rows : 1];

  // Calls body(source within the tile, row, offset in the unit) for each pack that exists.
  template <class Body>
  static TUTTI_INLINE void each(const Unit& unit, u32 first, u32 at, Body body) {
    TUTTI_UNROLL
    for (int i = 0; i < Fan; i++) {
      if (i > 0 && first + i >= unit.sources) continue;
      TUTTI_UNROLL
      for (int row = 0; row < Rows; row++) {
        if (row == 0 || at + row * RowBytes < unit.bytes) body(i, row, at + row * RowBytes);
      }
    }
  }

  // Issues every load before it looks at any. False means that the communicator was aborted.
  TUTTI_INLINE bool load(const Unit& unit, u32 first, u32 at) {
    const Port* ports = block().ports + unit.firstPort + first;
    TUTTI_ROLLED
    for (u32 polls = 1;; polls++) {
      each(unit, first, at, [&](int i, int row, u32 offset) {
        if (first + i != unit.localSource) {
          Wire::load(loaded[i][row], ports[i], unit.start + offset);
        } else if constexpr (Wire::IsPolled) {
          port::loadOnce(local[row], unit.input + offset);
        } else {
          port::loadOnce(loaded[i][row], unit.input + offset);
        }
      });
      if constexpr (!Wire::IsPolled) {
        return true;
      } else {
        bool hasArrived = true;
        each(unit, first, at, [&](int i, int row, u32) {
          hasArrived &= (first + i == unit.localSource) | carriesFlags(loaded[i][row], ports[i]);
        });
        if (hasArrived) return true;
        port::pause();
        if (polls % EagerPolls != 0) continue;
        if (!awaitLines(unit.firstPort, unit.sources, unit.localSource, unit.start + at, unit.start + unit.bytes))
          return false;
      }
    }
  }

  TUTTI_INLINE Pack<Wire::Words> pack(int i, int row, bool isLocal) const {
    if constexpr (Wire::IsPolled) {
      const Pair& line = loaded[i][row];
      return {{isLocal ? local[row].word[0] : static_cast<u32>(line.first),
               isLocal ? local[row].word[1] : static_cast<u32>(line.second)}};
    } else {
      return loaded[i][row];
    }
  }
};

// Folds the sources in order and writes the result to every destination. With several rows there
// must be no more than Fan sources.
template <class Wire, class Folder, int Fan, int Rows>
TUTTI_INLINE void moveUnit(const Unit& unit, Arithmetic arithmetic) {
  using Sources = Tile<Wire, Fan, Rows>;
  Block& shared = block();
  TUTTI_ROLLED
  for (u32 at = port::thread() % port::WarpSize * 4 * Wire::Words; at < unit.bytes; at += Rows * Sources::RowBytes) {
    Pack<Wire::Words> results[Rows];
    Folder folder{};
    u32 first = 0;
    TUTTI_ROLLED
    do {
      Sources tile{};
      if (!tile.load(unit, first, at)) return;
      TUTTI_UNROLL
      for (int row = 0; row < Rows; row++) {
        TUTTI_UNROLL
        for (int i = 0; i < Fan; i++) {
          u32 source = first + i;
          if (i > 0 && source >= unit.sources) break;
          folder.add(tile.pack(i, row, source == unit.localSource), source == 0, arithmetic.fold,
                     arithmetic.isScaled, shared.scales + unit.firstPort + source);
        }
        if (Rows > 1) results[row] = folder.finish(unit.divisor);
      }
      first += Fan;
    } while (Rows == 1 && Fan > 2 && first < unit.sources);
    if (Rows == 1) results[0] = folder.finish(unit.divisor);

    using Destination = Tile<Wire, 1, Rows>;
    const Port* sends = shared.ports + unit.firstPort + unit.sources;
    TUTTI_ROLLED
    for (u32 i = 0; i < unit.sends; i++) {
      Port to = sends[i];
      Destination::each(unit, 0, at,
                        [&](int, int row, u32 offset) { Wire::store(to, unit.start + offset, results[row]); });
    }
    if (unit.output == nullptr) continue;
    Destination::each(unit, 0, at,
                      [&](int, int row, u32 offset) { port::storeOnce(unit.output + offset, results[row]); });
  }
}

template <class Wire>
TUTTI_INLINE void reduceUnit(const Unit& unit) {
  Arithmetic arithmetic = block().arithmetic;
  withFolder(arithmetic.type, arithmetic.fold, [&](auto element, auto isCommon) {
    using Folder = Accumulators<decltype(element), Wire::Words, decltype(isCommon)::value>;
    constexpr bool Wide = !Wire::IsPolled;
    if constexpr (decltype(isCommon)::value) {
      if (unit.sources <= 2) return moveUnit<Wire, Folder, 2, Wide ? 4 : 1>(unit, arithmetic);
      if (unit.sources <= 4) return moveUnit<Wire, Folder, 4, Wide ? 2 : 1>(unit, arithmetic);
      moveUnit<Wire, Folder, 8, 1>(unit, arithmetic);
    } else {
      moveUnit<Wire, Folder, 4, 1>(unit, arithmetic);
    }
  });
}

// Sets the fields of a task that follow from the others.
TUTTI_INLINE void cutIntoUnits(Task& task, bool isMisaligned) {
  constexpr int RowShift = port::WarpSize == 32 ? 8 : 9;  // of LL; Simple's rows are twice as long
  if (task.protocol == LL) {
    task.isRagged = isMisaligned || task.bytes % 8 != 0;
    task.unitShift = task.isReduction || task.sends > 1 ? RowShift : RowShift + 2;
  } else {
    task.isRagged = isMisaligned || task.bytes % 16 != 0;
    task.unitShift = RowShift + 1 + (task.sources <= 4) + (task.sources <= 2) + (!task.isReduction && !task.isRagged);
  }
  task.units = (task.bytes + (1u << task.unitShift) - 1) >> task.unitShift;
}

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

TUTTI_INLINE void moveUnitOf(const Task& task, u32 index) {
  u32 start = index << task.unitShift, size = 1u << task.unitShift;
  Unit unit{task.input + start,
            task.output ? task.output + start : nullptr,
            start,
            task.bytes - start < size ? task.bytes - start : size,
            task.firstPort,
            task.sources,
            task.sends,
            task.localSource,
            task.divisor};
  // Ragged buffers pass through shared memory, so that the rest deals in whole packs only.
  char* bounce = block().bounce[port::thread() / port::WarpSize];
  if (task.isRagged) {
    if (task.localSource != NoSource) copyRagged(bounce, unit.input, unit.bytes);
    unit.input = bounce;
    if (unit.output != nullptr) unit.output = bounce;
  }
  if (task.protocol == LL) {
    if (task.isReduction) {
      reduceUnit<LLWire>(unit);
    } else if (unit.bytes <= Tile<LLWire, 1, 1>::RowBytes) {
      moveUnit<LLWire, Unchanged<2>, 1, 1>(unit, {});
    } else {
      moveUnit<LLWire, Unchanged<2>, 1, 4>(unit, {});
    }
  } else if (task.isReduction) {
    reduceUnit<SimpleWire>(unit);
  } else {
    moveUnit<SimpleWire, Unchanged<4>, 1, 8>(unit, {});
  }
  if (task.isRagged && task.output != nullptr) copyRagged(task.output + unit.start, bounce, unit.bytes);
}

TUTTI_OUTLINE void moveTasks(u32 count) {
  u32 next = port::thread() / port::WarpSize;
  TUTTI_ROLLED
  for (const Task* task = block().tasks; count > 0; task++, count--) {
    u32 units = task->units;
    TUTTI_ROLLED
    for (; next < units; next += port::threads() / port::WarpSize) moveUnitOf(*task, next);
    next -= units;
  }
}

// Moves the data of a step whose tasks all threads can see, and signals. It signals nothing, and
// returns false, if the communicator was aborted.
TUTTI_INLINE bool finishStep(u32 tasks, const Signal& signal) {
  moveTasks(tasks);
  if (port::barrierAny(block().isAborted)) return false;
  signal.send();
  return true;
}

}  // namespace tutti
