// Runs a large all-pairs plan as a stream of bursts. Each warp goes on alone from slice to slice, with no fence,
// barrier or credit, through slots that stay in the cache. It needs links that keep 128 bytes whole: seven threads put
// a pack in each line, and the eighth its flags.
//
// A warp sends all its lines in every round of its lane, even past the end of the data. Only by hearing them does
// its counterpart know that the round before has been read.
#pragma once

#include "direct.h"
#include "rows.h"
#include "stages.h"

namespace tutti {

// The last 16 bytes of a line, for a thread that reads nothing else of it.
struct StreamFlags : LL128Wire {
  static TUTTI_INLINE bool hasArrived(const Pair& loaded, const Port& from) { return loaded.second == flags(from); }
};

// Streams have code of their own for the sums of 8-bit floats too.
template <class Visitor, class Fallback>
TUTTI_INLINE auto withStreamSum(const Call& call, Visitor visit, Fallback fallback) {
  return withCommonSum(call.type, call.fold, visit, [&] {
    if (call.fold == Sum && call.type == E4m3) return visit(Quarter<true>{});
    if (call.fold == Sum && call.type == E5m2) return visit(Quarter<false>{});
    return fallback();
  });
}

// One warp's rows of a slice of each chunk. With fewer peers it takes more rows, and keeps as many bytes in flight. A
// stream is bound by its count of instructions, so with fixed Stages it leaves out what few calls need: buffers
// must consist of whole, aligned packs, only the last chunk may be short, and a reduction must be a common sum.
template <int Fan, u32 Stages>
struct Stream : Roles<Stages> {
  using Roles<Stages>::comm, Roles<Stages>::call, Roles<Stages>::hasTwoRounds, Roles<Stages>::chunks;
  static constexpr int Rows = MaxBurstRanks / Fan, Bytes = Rows * StreamRowBytes;

  struct Packed {
    Pack<4> rows[Rows];
  };

  struct Round {
    u32 number, signature;
  };

  const StreamLaunch& launch;
  u32 inSlot;    // of this thread's first line
  u64 position;  // of the first row within its chunk

  template <class Body>
  static TUTTI_INLINE void eachRow(Body body) {
    TUTTI_UNROLL
    for (int row = 0; row < Rows; row++) body(row);
  }

  // The bytes that a chunk has from here on, as far as they matter.
  TUTTI_INLINE int left(u32 chunk) const {
    int64_t inChunk = call.chunkBytes - position, inBuffer = call.bytes - position;
    if (hasTwoRounds()) inBuffer -= chunk * call.chunkBytes;
    int64_t least = inChunk < inBuffer ? inChunk : inBuffer;
    return least < 0 ? 0 : least < 2 * Bytes ? least : 2 * Bytes;
  }

  // Calls body with each row of a chunk, and with where this thread's pack lies if the chunk has it.
  template <class Body>
  TUTTI_INLINE void eachPack(char* buffer, u32 chunk, Body body) const {
    int bytes = hasTwoRounds() && chunk == chunks() - 1 ? left(chunks() - 1) : left(0);
    char* first = buffer + position + placeInStream() + chunk * call.chunkBytes;
    eachRow([&](int row) {
      if (placeInStream() + row * StreamRowBytes < bytes) body(row, first + row * StreamRowBytes);
    });
  }

  // Calls body with each row of a chunk, its start, and its bytes, which may be less than one.
  template <class Body>
  TUTTI_INLINE void eachRaggedRow(char* buffer, u32 chunk, Body body) const {
    char* start = buffer + (chunk * call.chunkBytes + position);
    int bytes = left(chunk);
    eachRow([&](int row) {
      int rest = bytes - row * StreamRowBytes;
      body(row, start + row * StreamRowBytes, rest < StreamRowBytes ? rest : StreamRowBytes);
    });
  }

  TUTTI_INLINE bool isFarFromEnds() const { return position > 0 && left(chunks() - 1) >= Bytes + 16; }

  // One branch serves all chunks, since each join waits for the loads before it.
  template <class Body>
  TUTTI_INLINE void withLoader(Body body) const {
    auto byRow = [&](auto load) {
      body([&](Packed& packed, u32 chunk) {
        eachRaggedRow(call.input, chunk,
                      [&](int row, char* start, int bytes) { load(packed.rows[row], start, bytes); });
      });
    };
    if (Stages != AnyBurst) {
      body([&](Packed& packed, u32 chunk) {
        eachPack(call.input, chunk, [&](int row, char* at) { port::loadOnce(packed.rows[row], at); });
      });
    } else if (isFarFromEnds()) {
      byRow([](Pack<4>& pack, char* start, int) { loadCoveringRow(pack, start); });
      byRow([](Pack<4>& pack, char* start, int) { alignRow(pack, start); });
    } else {
      byRow([](Pack<4>& pack, char* start, int bytes) { pack = loadRaggedRow(start, bytes); });
    }
  }

  template <class Body>
  TUTTI_INLINE void withStorer(Body body) const {
    auto byRow = [&](auto store) {
      body([&](u32 chunk, const Packed& packed) {
        eachRaggedRow(call.output, chunk,
                      [&](int row, char* start, int bytes) { store(start, bytes, packed.rows[row]); });
      });
    };
    if (Stages != AnyBurst) {
      body([&](u32 chunk, const Packed& packed) {
        eachPack(call.output, chunk, [&](int row, char* at) { port::storeOnce(at, packed.rows[row]); });
      });
    } else if (isFarFromEnds()) {
      byRow([](char* start, int, const Pack<4>& pack) { storeWholeRow(start, pack); });
    } else {
      byRow([](char* start, int bytes, const Pack<4>& pack) { storeRaggedRow(start, bytes, pack); });
    }
  }

  TUTTI_INLINE Round after(Round round) const { return {round.number + 1, round.signature}; }

  TUTTI_INLINE Port lines(char* bulk, Round round) const {
    return {bulk + (inSlot + round.number % BurstDepth * launch.slots.slotBytes), round.number, round.signature};
  }

  // The last 16 bytes of one of this warp's lines.
  TUTTI_INLINE Port flagsOf(char* bulk, u32 line, Round round) const {
    return lines(bulk + 128 * line + 112 - 16 * (port::thread() % port::WarpSize), round);
  }

  // Where no data flows, the flags of the first line still do.
  template <class PackedFor>
  TUTTI_INLINE void send(u32 withData, Round round, PackedFor packedFor) const {
    eachOf<Fan>(withData, [&](u32 peer) {
      eachRow([&](int row) { LL128Wire::store(lines(launch.outgoing[peer], round), row, packedFor(peer).rows[row]); });
    });
    if (u32 peer = port::thread() % port::WarpSize;
        this->does(FromRoot | ToRoot) && (comm.peers & ~withData) >> peer & 1) {
      Port to = flagsOf(launch.outgoing[peer], 0, round);
      port::storeRelaxed(pairAt(to, 0), {0, LL128Wire::flags(to)});
    }
  }

  // A rank that sends no data seems to have sent this one's own, except that the root of a broadcast keeps its input.
  TUTTI_INLINE bool receive(u32 withData, Round round, Packed (&packs)[Fan], const Packed& own) const {
    // Polling for a flag alone spares the cache all the rest. But mostly, the data has come.
    bool mustPoll = this->does(FromRoot) || (this->does(ToRoot) && withData != comm.peers);
    TUTTI_ROLLED
    do {
      if (mustPoll && !awaitFlags(withData, round)) return false;
      Pair loaded[Fan][Rows];
      TUTTI_UNROLL
      for (int i = 0; i < Fan * Rows; i++) {
        Pair kept = pairOf(packs[i / Rows].rows[i % Rows]), mine = pairOf(own.rows[i % Rows]);
        bool keeps = this->does(FromRoot);
        loaded[i / Rows][i % Rows] = {keeps ? kept.first : mine.first, keeps ? kept.second : mine.second};
      }
      eachOf<Fan>(withData, [&](u32 peer) {
        eachRow([&](int row) { LL128Wire::load(loaded[peer][row], lines(launch.incoming[peer], round), row); });
      });
      bool hasArrived = true;
      eachOf<Fan>(withData, [&](u32 peer) {
        eachRow([&](int row) { hasArrived &= LL128Wire::hasArrived(loaded[peer][row], lines(nullptr, round)); });
      });
      TUTTI_UNROLL
      for (int i = 0; i < Fan * Rows; i++)
        packs[i / Rows].rows[i % Rows] = LL128Wire::unpack(loaded[i / Rows][i % Rows]);
      mustPoll = !LL128Wire::forAllInLine(hasArrived);
    } while (mustPoll);
    return true;
  }

  // Each thread waits for one line.
  TUTTI_INLINE bool awaitFlags(u32 withData, Round round) const {
    u32 me = port::thread() % port::WarpSize, peer = me / (4 * Rows), line = me % (4 * Rows);
    bool isAlive = true;
    if ((line == 0 ? comm.peers : withData) >> peer & 1) {
      Culprit awaited{port::block() == 0 ? launch.burst.inboxes[peer] : nullptr, static_cast<u16>(peer), false};
      Pair flags;
      isAlive = pollLine<StreamFlags>(flags, comm.state, awaited, flagsOf(launch.incoming[peer], line, round));
    }
    return LL128Wire::forAllInLine(isAlive);
  }

  TUTTI_INLINE Packed fold(const Packed (&packs)[Fan]) const {
    Packed result{};
    if (this->does(FromRoot)) {
      // All but the root's are zeros.
      TUTTI_UNROLL
      for (int i = 0; i < Fan * Rows * 4; i++)
        result.rows[i / 4 % Rows].word[i % 4] |= packs[i / 4 / Rows].rows[i / 4 % Rows].word[i % 4];
      return result;
    }
    auto sum = [&](auto element) {
      eachRow([&](int row) {
        Inputs<Fan, 4> inputs(comm, call, [&](u32 rank) { return packs[rank].rows[row]; });
        result.rows[row] = inputs.template foldAs<decltype(element), true>();
      });
    };
    withStreamSum(call, sum, [&] {
      TUTTI_UNROLL
      for (int i = 0; i < 2 * Rows && Stages == AnyBurst; i++) {
        int row = i / 2, word = i % 2 * 2;
        auto half = [&](u32 rank) {
          return Pack<2>{{packs[rank].rows[row].word[word], packs[rank].rows[row].word[word + 1]}};
        };
        Pack<2> folded = foldAny(Inputs<Fan, 2>(comm, call, half));
        result.rows[row].word[word] = folded.word[0];
        result.rows[row].word[word + 1] = folded.word[1];
      }
    });
    return result;
  }
};

// Runs a lane's slices, and counts its rounds on. False means aborted.
template <int Fan, u32 Stages>
TUTTI_INLINE bool runSlices(const StreamLaunch& launch, u32 signature, u32& rounds) {
  using Way = Stream<Fan, Stages>;
  const Call& call = launch.burst.call;
  u32 warp = port::warp(),
      slots = port::block() * launch.laneBytes + launch.slots.offset + port::thread() % port::WarpSize * 16;
  TUTTI_ROLLED
  for (u64 start = u64{port::block()} * call.sliceBytes; start < call.chunkBytes;
       start += call.lanes * call.sliceBytes) {
    TUTTI_ROLLED
    for (u32 part = warp; part * Way::Bytes < call.sliceBytes; part += port::threads() / port::WarpSize) {
      Way way{{launch.burst.comm, call}, launch, slots + part * Way::Rows * SlotRowBytes, start + part * Way::Bytes};
      if (!passStages<Fan>(way, false, [&] { return typename Way::Round{rounds + 1, signature}; })) return false;
    }
    rounds += roundsOf(call);
  }
  return true;
}

template <int Fan>
TUTTI_INLINE bool runAllSlices(const StreamLaunch& launch, u32 signature, u32& rounds) {
  const Call& call = launch.burst.call;
  bool isCommon =
      withStreamSum(call, [](auto) { return true; }, [&] { return (call.burst & (Reduces | FromRoot)) != Reduces; });
  bool isPlain = isCommon && !call.isMisaligned && call.bytes % 16 == 0 && call.chunkBytes >= 128 * MaxBurstRanks;
  return withStages(StreamStages{}, isPlain ? call.burst : AnyBurst,
                    [&](auto fixed) { return runSlices<Fan, decltype(fixed)::Value>(launch, signature, rounds); });
}

}  // namespace tutti
