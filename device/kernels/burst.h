// Runs a small all-pairs plan in one burst. It is the path of least latency: a thread keeps the same
// 8 bytes of every chunk through all stages, so there is no barrier and nothing to decode. A tiny call takes rows
// of the ring in place of a slot, and fills them, so that no old line is ever left.
#pragma once

#include "stages.h"

namespace tutti {

TUTTI_OUTLINE Pack<2> loadBytes(const char* at, int bytes) {
  u64 bits = 0;
  TUTTI_UNROLL
  for (int i = 0; i < 8; i++) bits |= i < bytes ? u64{static_cast<u8>(at[i])} << 8 * i : 0;
  return packOf(bits);
}

TUTTI_OUTLINE void storeBytes(char* at, Pack<2> pack, int bytes) {
  TUTTI_UNROLL
  for (int i = 0; i < 8; i++) {
    if (i < bytes) at[i] = pack.word[i / 4] >> i % 4 * 8;
  }
}

// One thread's 8 bytes of each chunk, in a call among at most Fan ranks. With fixed Stages, the
// buffers must consist of whole, aligned packs. Boxes gives each peer's inbox and outbox, the lane, and
// its offset from them.
template <int Fan, u32 Stages, class Boxes>
struct Burst : Roles<Stages> {
  using Roles<Stages>::comm, Roles<Stages>::call, Roles<Stages>::hasTwoRounds;
  using Packed = Pack<2>;

  Boxes boxes;
  u32 at;  // within the lane's slice

  TUTTI_INLINE bool isTiny() const { return !hasTwoRounds() && call.rows != 0; }

  // Where no data flows, the first line still does.
  TUTTI_INLINE u32 withLines(u32 withData) const {
    return !this->does(FromRoot | ToRoot) || at == 0 || isTiny() ? comm.peers : withData;
  }

  TUTTI_INLINE u32 inChunk() const { return boxes.lane() * call.sliceBytes + at; }
  TUTTI_INLINE u32 offset(u32 chunk) const { return chunk * static_cast<u32>(call.chunkBytes) + inChunk(); }

  // The bytes that a chunk has from here on. Past the end of a short chunk, lines carry zeros.
  TUTTI_INLINE int left(u32 chunk) const {
    return static_cast<u32>(call.bytes) - (hasTwoRounds() ? offset(chunk) : inChunk());
  }

  TUTTI_INLINE bool isRagged(u32 chunk) const { return Stages == AnyBurst && (call.isMisaligned || left(chunk) < 8); }

  template <class Body>
  TUTTI_INLINE void withLoader(Body body) const {
    body([&](Packed& pack, u32 chunk) {
      if (left(chunk) <= 0) return;
      if (isRagged(chunk)) {
        pack = loadBytes(call.input + offset(chunk), left(chunk));
      } else {
        port::loadOnce(pack, call.input + offset(chunk));
      }
    });
  }

  template <class Body>
  TUTTI_INLINE void withStorer(Body body) const {
    body([&](u32 chunk, Pack<2> pack) {
      if (left(chunk) <= 0) return;
      if (isRagged(chunk)) return storeBytes(call.output + offset(chunk), pack, left(chunk));
      port::storeOnce(call.output + offset(chunk), pack);
    });
  }

  // A message has the same number, and so the same place and flags, in every pair's FIFO.
  struct Round {
    u32 number, signature;
    int place;
  };

  TUTTI_INLINE Round slotRound(u32 number, u32 signature) const {
    u32 slot = comm.burst.offset + number % BurstDepth * comm.burst.slotBytes;
    return {number, signature, static_cast<int>(boxes.laneOffset() + slot + 2 * at)};
  }

  // The ring ends where the first lane starts.
  TUTTI_INLINE Round ringRound(u32 firstRow, u32 signature) const {
    constexpr u32 RingBytes = RingRows * TinyRowBytes;
    u32 position = firstRow * TinyRowBytes + at;
    return {position / RingBytes % 256, signature, 2 * static_cast<int>(position % RingBytes - RingBytes)};
  }

  TUTTI_INLINE Port line(char* box, Round round) const {
    return llPort(box + round.place, round.number, round.signature);
  }

  template <class PackFor>
  TUTTI_INLINE void send(u32 withData, Round round, PackFor packFor) const {
    eachOf<Fan>(withLines(withData), [&](u32 peer) {
      Port to = line(boxes.outbox(peer), round);
      port::storeRelaxed(reinterpret_cast<Pair*>(to.slot), lineOf(packFor(peer), to));
    });
    if (isWipeDue(round.number, BurstDepth) && at == 0 && !isTiny()) wipeRest(withData, round);
  }

  // Clears what a round leaves of its slots.
  TUTTI_INLINE void wipeRest(u32 withData, Round round) const {
    u32 inSlice = call.chunkBytes - inChunk() < call.sliceBytes ? call.chunkBytes - inChunk() : call.sliceBytes;
    TUTTI_ROLLED
    for (u32 peer = 0; peer < comm.ranks; peer++) {
      u32 used = withData >> peer & 1 ? (inSlice + 7) / 8 * 16 : 16;
      if (peer != comm.rank) wipe(line(boxes.outbox(peer), round).slot + used, comm.burst.slotBytes - used);
    }
  }

  // A rank that sends no line seems to have sent this one's own pack.
  TUTTI_INLINE bool receive(u32 withData, Round round, Packed (&packs)[Fan], Packed own) const {
    u32 senders = withLines(withData);
    Pair lines[Fan];
    TUTTI_ROLLED
    for (;;) {
      TUTTI_UNROLL
      for (Pair& unsent : lines) unsent = lineOf(own, line(nullptr, round));
      bool hasArrived = false;
      TUTTI_ROLLED
      for (u32 polls = 0; !hasArrived && polls < EagerPolls; polls++, port::pause()) {
        eachOf<Fan>(senders, [&](u32 peer) { lines[peer] = loadLine(line(boxes.inbox(peer), round)); });
        hasArrived = true;
        TUTTI_UNROLL
        for (Pair loaded : lines) hasArrived &= carriesFlags(loaded, line(nullptr, round));
      }
      if (hasArrived) break;
      TUTTI_ROLLED
      for (u32 peer = 0; peer < comm.ranks; peer++) {
        if (!(senders >> peer & 1)) continue;
        Culprit awaited{boxes.lane() == 0 ? boxes.inbox(peer) : nullptr, static_cast<u16>(peer), false};
        if (!awaitLine<LLWire>(comm.state, awaited, line(boxes.inbox(peer), round))) return false;
      }
    }
    // The first thread has now heard from this lane's block of every peer: see finish.
    if (Stages != AnyBurst && at == 0) port::admitSuccessor();
    TUTTI_UNROLL
    for (int peer = 0; peer < Fan; peer++) packs[peer] = dataOf(lines[peer]);
    return true;
  }

  TUTTI_INLINE Packed fold(const Packed (&packs)[Fan]) const {
    Inputs<Fan, 2> inputs(comm, call, [&](u32 rank) { return packs[rank]; });
    return withCommonSum(
        call.type, call.fold, [&](auto element) { return inputs.template foldAs<decltype(element), true>(); },
        [&] { return foldAny(inputs); });
  }

  TUTTI_INLINE Round after(Round round) const { return slotRound(round.number + 1, round.signature); }

  TUTTI_INLINE bool exists() const {
    if (isTiny()) return at < call.rows * TinyRowBytes;
    return at < call.sliceBytes && inChunk() < static_cast<u32>(call.chunkBytes);
  }

  // The counts are the lane's from before the call. False means aborted.
  TUTTI_INLINE bool run(Counts counts, bool wasAborted) const {
    return passStages<Fan>(*this, wasAborted, [&] {
      u32 signature = numberedSignature(call.signature, counts.calls + 1);
      return isTiny() ? ringRound(counts.rows, signature) : slotRound(counts.bursts, signature);
    });
  }
};

TUTTI_INLINE Counts afterBurst(Counts counts, const Call& call) {
  counts.calls++;
  counts.rows += call.rows;
  if (call.rows == 0) counts.bursts += roundsOf(call);
  return counts;
}

}  // namespace tutti
