// Moving a step's data. Warps take the tasks' bytes in units, in turn. A unit is sized so that each
// thread has many loads in flight, whatever the number of sources.
#pragma once

#include "element.h"
#include "ragged.h"
#include "wire.h"

namespace tutti {

// One thread's share of a unit, from its first pack on. The local buffers hold whole, aligned packs.
template <class Wire>
struct Share {
  using Packed = Pack<Wire::Words>;

  const Task& task;
  const char* input;
  char* output;
  u32 at;    // within each slot
  int left;  // what the wire makes of the unit's bytes from this row on

  TUTTI_INLINE Port locate(u32 index) const {
    Port port = block().ports[task.firstPort + index];
    return {port.slot + at, port.firstFlag, port.secondFlag};
  }

  template <int Rows, class Body>
  TUTTI_INLINE void eachRow(Body body) const {
    TUTTI_UNROLL
    for (int row = 0; row < Rows; row++) {
      if (row * Wire::RowBytes < left) body(row);
    }
  }

  // Calls body with this share. Where all its rows exist, the compiler gets to know that.
  template <int Rows, class Body>
  TUTTI_INLINE void withRows(Body body) const {
    if (Rows > 1 && !Wire::IsPolled && left > (Rows - 1) * Wire::RowBytes) {
      body(Share{task, input, output, at, Rows * Wire::RowBytes});
    } else if (left > 0) {
      body(*this);
    }
  }

  TUTTI_INLINE void nextRow() {
    input += Wire::RowBytes;
    output += Wire::RowBytes;
    at += SlotRowBytes;
    left -= Wire::RowBytes;
  }

  template <int Rows>
  TUTTI_INLINE void loadLocal(Packed (&packs)[Rows]) const {
    eachRow<Rows>(
        [&](int row) { Wire::loadLocal(packs[row], input + row * Wire::RowBytes, left - row * Wire::RowBytes); });
  }

  template <int Rows>
  TUTTI_INLINE void storeLocal(const Packed (&packs)[Rows]) const {
    if (task.output == nullptr) return;
    eachRow<Rows>(
        [&](int row) { Wire::storeLocal(output + row * Wire::RowBytes, packs[row], left - row * Wire::RowBytes); });
  }

  // Loads up to Fan of the task's messages, from number `first` on, and issues every load before it
  // looks at any. False means that the communicator was aborted.
  template <int Fan, int Rows>
  TUTTI_INLINE bool receive(typename Wire::Loaded (&loaded)[Fan][Rows], u32 first) const;

  template <int Rows>
  TUTTI_INLINE void write(const Packed (&packs)[Rows]) const {
    TUTTI_ROLLED
    for (u32 i = 0; i < task.sends; i++) {
      Port to = locate(task.receives + i);
      eachRow<Rows>([&](int row) { Wire::store(to, row, packs[row]); });
    }
    storeLocal(packs);
  }
};

// Waits in the slow path for a thread's lines of some messages.
template <class Wire>
TUTTI_OUTLINE bool awaitLines(u32 firstPort, u32 ports, u32 at, int left) {
  for (u32 i = firstPort; i < firstPort + ports; i++) {
    for (int row = 0; row * Wire::RowBytes < left; row++) {
      Port from = block().ports[i];
      from.slot += at;
      typename Wire::Loaded loaded;
      for (Stall stall{}; Wire::load(loaded, from, row), !Wire::hasArrived(loaded, from); port::pause()) {
        if (!persist(stall, block().portSeats[i])) return false;
      }
    }
  }
  return true;
}

template <class Wire>
template <int Fan, int Rows>
TUTTI_INLINE bool Share<Wire>::receive(typename Wire::Loaded (&loaded)[Fan][Rows], u32 first) const {
  auto eachMessage = [&](auto body) {
    TUTTI_UNROLL
    for (int i = 0; i < Fan; i++) {
      if (first + i >= task.receives) break;
      Port from = locate(first + i);
      eachRow<Rows>([&](int row) { body(loaded[i][row], from, row); });
    }
  };
  TUTTI_ROLLED
  for (u32 polls = 1;; polls++) {
    eachMessage([](auto& to, const Port& from, int row) { Wire::load(to, from, row); });
    if constexpr (Wire::IsPolled) {
      bool hasArrived = true;
      eachMessage([&](auto& line, const Port& from, int) { hasArrived &= Wire::hasArrived(line, from); });
      if (Wire::forAllInLine(hasArrived)) return true;
      port::pause();
      if (polls % EagerPolls != 0) continue;
      if (!Wire::forAllInLine(awaitLines<Wire>(task.firstPort, task.receives, at, left))) return false;
    } else {
      return true;
    }
  }
}

template <int Rows, class Wire>
TUTTI_INLINE void copyRows(const Share<Wire>& share) {
  Pack<Wire::Words> packs[Rows]{};
  if (share.task.receives == 0) {
    share.loadLocal(packs);
  } else {
    typename Wire::Loaded loaded[1][Rows]{};
    if (!share.receive(loaded, 0)) return;
    TUTTI_UNROLL
    for (int row = 0; row < Rows; row++) packs[row] = Wire::unpack(loaded[0][row]);
  }
  share.write(packs);
}

// Folds the messages in order, and the local source at its place among them. With several rows there
// must be no more than Fan messages.
template <class Folder, int Fan, int Rows, class Wire>
TUTTI_INLINE void reduceRows(const Share<Wire>& share, Arithmetic arithmetic) {
  const Task& task = share.task;
  const u64* scales = block().scales + task.firstPort;
  Pack<Wire::Words> packs[Rows]{};
  share.loadLocal(packs);
  Folder folder(arithmetic.fold, packs[0]);
  u32 first = 0;
  TUTTI_ROLLED
  do {
    typename Wire::Loaded loaded[Fan][Rows]{};
    if (!share.receive(loaded, first)) return;
    bool isLast = Rows > 1 || Fan == 1 || first + Fan >= task.receives;
    TUTTI_UNROLL
    for (int row = 0; row < Rows; row++) {
      if (row > 0) folder = Folder(arithmetic.fold, packs[row]);
      TUTTI_UNROLL
      for (int i = 0; i < Fan; i++) {
        if (first + i >= task.receives) break;
        // Two sources give the same bits in either order.
        if (Fan > 1 && first + i == task.localPlace) folder.add(packs[row], arithmetic.isScaled, &task.localScale);
        folder.add(Wire::unpack(loaded[i][row]), arithmetic.isScaled, scales + first + i);
      }
      if (!isLast) continue;
      if (Fan == 1 || task.localPlace == task.receives) folder.add(packs[row], arithmetic.isScaled, &task.localScale);
      packs[row] = folder.finish(task.divisor);
    }
    if (isLast) break;
    first += Fan;
  } while (true);
  share.write(packs);
}

// One load gets the sum of all the task's messages, and one store delivers all its sends.
template <int Rows>
TUTTI_INLINE void multicastRows(const Share<SimpleWire>& share) {
  Pack<4> packs[Rows]{};
  Port first = share.locate(0);
  if (share.task.receives == 0) {
    share.loadLocal(packs);
  } else if (block().arithmetic.type == Float32) {
    share.eachRow<Rows>([&](int row) { port::loadSumFloat(packs[row], pairAt(first, row)); });
  } else if (block().arithmetic.type == Float16) {
    share.eachRow<Rows>([&](int row) { port::loadSumHalf(packs[row], pairAt(first, row)); });
  } else {
    share.eachRow<Rows>([&](int row) { port::loadSumBfloat(packs[row], pairAt(first, row)); });
  }
  if (share.task.sends > 0) {
    Port to = share.locate(share.task.receives);
    share.eachRow<Rows>([&](int row) { port::storeMulticast(pairAt(to, row), packs[row]); });
  }
  share.storeLocal(packs);
}

template <class Element, class Wire>
TUTTI_INLINE void sumShare(const Share<Wire>& share, Arithmetic arithmetic) {
  using Folder = Accumulators<Element, Wire::Words, true>;
  if (share.task.receives <= 1) {
    constexpr int Rows = Wire::Words == 2 ? 1 : 4;
    share.template withRows<Rows>([&](const Share<Wire>& rows) { reduceRows<Folder, 1, Rows>(rows, arithmetic); });
  } else if (share.task.receives <= 3) {
    constexpr int Rows = Wire::Words == 2 ? 1 : 2;
    share.template withRows<Rows>([&](const Share<Wire>& rows) { reduceRows<Folder, 3, Rows>(rows, arithmetic); });
  } else if (share.left > 0) {
    reduceRows<Folder, 7, 1>(share, arithmetic);
  }
}

template <class Element, class Wire>
TUTTI_APART void foldShare(Share<Wire> share, Arithmetic arithmetic) {
  using Folder = Accumulators<Element, Wire::Words, false>;
  TUTTI_ROLLED
  for (; share.left > 0; share.nextRow()) reduceRows<Folder, 3, 1>(share, arithmetic);
}

template <class Wire>
TUTTI_INLINE void reduceShare(Share<Wire> share) {
  Arithmetic arithmetic = block().arithmetic;
  auto anyReduction = [&](auto element) { foldShare<decltype(element)>(share, arithmetic); };
  withCommonSum(
      arithmetic.type, arithmetic.fold, [&](auto element) { sumShare<decltype(element)>(share, arithmetic); },
      [&] { withElement(arithmetic.type, anyReduction); });
}

// Whether the task only copies between a buffer and one Simple slot. A ragged copy loads its source
// twice, so that must not lie across a link.
TUTTI_INLINE bool isPlainCopy(const Task& task) {
  return task.protocol == Simple && !task.isReduction && !task.multicasts && task.receives + task.sends == 1 &&
         (task.receives == 1 ? !block().readsFar : task.output == nullptr);
}

template <class Wire>
TUTTI_INLINE u32 cutRows(Task& task, bool isMisaligned) {
  task.isRagged = isMisaligned || task.bytes % Wire::Alignment != 0;
  if (task.multicasts) {
    task.rowShift = 2;
  } else if (Wire::Words == 2) {
    task.rowShift = task.isReduction || task.sends > 1 ? 0 : 2;
  } else {
    task.rowShift = (task.receives <= 3) + (task.receives <= 1) +
                    (!Wire::IsPolled && !task.isReduction && (!task.isRagged || isPlainCopy(task)));
  }
  return ((task.bytes + Wire::RowBytes - 1) / Wire::RowBytes + (1u << task.rowShift) - 1) >> task.rowShift;
}

// Sets the fields of a task that follow from the others, and returns its number of units. The rows are those of the
// movers above.
TUTTI_INLINE u32 cutIntoUnits(Task& task, bool isMisaligned) {
  if (task.protocol == Simple) return cutRows<SimpleWire>(task, isMisaligned);
  if (task.protocol == LL) return cutRows<LLWire>(task, isMisaligned);
  return cutRows<LL128Wire>(task, isMisaligned);
}

template <bool IsCollective, class Wire>
TUTTI_INLINE void moveShare(const Share<Wire>& share) {
  if constexpr (IsCollective && !Wire::IsPolled) {
    if (share.task.multicasts) return multicastRows<4>(share);
  }
  if (IsCollective && share.task.isReduction) {
    reduceShare(share);
  } else if (Wire::Words == 2 && share.task.rowShift == 0) {
    if (share.left > 0) copyRows<1>(share);
  } else {
    constexpr int Rows = Wire::IsPolled ? 4 : 8;
    share.template withRows<Rows>([](const Share<Wire>& rows) { copyRows<Rows>(rows); });
  }
}

// Follows a warp barrier. Left alone, the lines of a unit's messages would crowd the cache and then be written to
// memory.
TUTTI_INLINE void discardMessages(const Task& task, u32 start, u32 bytes) {
  constexpr u32 LineBytes = 128;
  u32 lineShift = task.rowShift + 2;
  TUTTI_ROLLED
  for (u32 i = port::thread() % port::WarpSize; i < u32{task.receives} << lineShift; i += port::WarpSize) {
    const Port& from = block().ports[task.firstPort + (i >> lineShift)];
    u32 at = (i & ((1 << lineShift) - 1)) * LineBytes;
    if (from.firstFlag != 0 && at < bytes) port::discardLine(from.slot + start + at);
  }
}

template <bool IsCollective, class Wire>
TUTTI_INLINE void moveUnitOn(const Task& task, u32 index, u32 warp) {
  u32 row = index << task.rowShift, start = row * Wire::RowBytes, size = Wire::RowBytes << task.rowShift;
  u32 bytes = task.bytes - start < size ? task.bytes - start : size;
  const char* input = task.input + start;
  char* output = task.output + start;
  uintptr_t edges = reinterpret_cast<uintptr_t>(input) | reinterpret_cast<uintptr_t>(output) | bytes;
  bool isRagged = task.isRagged && edges % Wire::Alignment != 0;
  if (isRagged) {
    if (!Wire::IsPolled && isPlainCopy(task)) {
      char* slot = block().ports[task.firstPort].slot + start;
      if (task.receives == 0) return copyRagged<true, false>(slot, input, bytes);
      copyRagged<false, true>(output, slot, bytes);
      if constexpr (port::HasDiscard) discardMessages(task, start, bytes);
      return;
    }
    if (task.localPlace != NoSource) copyRagged(block().bounce[warp], input, bytes);
    input = output = block().bounce[warp];
  }
  u32 at = row * SlotRowBytes + port::thread() % port::WarpSize * 16;
  moveShare<IsCollective>(Share<Wire>{task, input + Wire::place(), output + Wire::place(), at, Wire::reach(bytes)});
  if (isRagged && task.output != nullptr) copyRagged(task.output + start, output, bytes);
  port::warpBarrier();
  if constexpr (port::HasDiscard && !Wire::IsPolled) discardMessages(task, start, bytes);
}

template <bool IsCollective>
TUTTI_INLINE void moveUnit(const Task& task, u32 index, u32 warp) {
  if (task.protocol == Simple) return moveUnitOn<IsCollective, SimpleWire>(task, index, warp);
  if constexpr (IsCollective && port::HasLL128) {
    if (task.protocol == LL128) return moveUnitOn<true, LL128Wire>(task, index, warp);
  }
  moveUnitOn<IsCollective, LLWire>(task, index, warp);
}

// The link of a step that this thread signals for. Where it can, that is not the thread that waits
// for the link, which can then prepare the next step while the fence drains.
TUTTI_INLINE u32 signalledLink() { return port::thread() - (port::threads() >= 3 * MaxPorts ? MaxPorts : 0); }

// Moves the data of a step that all threads can see, and signals. It signals nothing, and returns
// false, if the communicator was aborted.
template <bool IsCollective>
TUTTI_INLINE bool finishStep(u32 tasks, u32 links) {
  Block& shared = block();
  Signal signal = signalledLink() < links ? shared.signals[signalledLink()] : Signal{};
  u32 warp = port::warp();
  TUTTI_ROLLED
  for (u32 task = 0, unit = warp;; unit += port::threads() / port::WarpSize) {
    TUTTI_ROLLED
    while (task < tasks && unit >= shared.units[task]) unit -= shared.units[task++];
    if (task == tasks) break;
    moveUnit<IsCollective>(shared.tasks[task], unit, warp);
  }
  if (port::barrierAny(shared.isAborted)) return false;
  send(signal);
  return true;
}

}  // namespace tutti
