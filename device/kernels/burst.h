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
  return {{static_cast<u32>(bits), static_cast<u32>(bits >> 32)}};
}

TUTTI_OUTLINE void storeBytes(char* at, Pack<2> pack, int bytes) {
  TUTTI_UNROLL
  for (int i = 0; i < 8; i++) {
    if (i < bytes) at[i] = pack.word[i / 4] >> i % 4 * 8;
  }
}

TUTTI_INLINE u32 rootOf(const Call& call) { return call.what & 0xfffff; }

// One thread's 8 bytes of each chunk, in a call among at most Fan ranks. With fixed Stages, the
// buffers must consist of whole, aligned packs. Boxes gives each peer's inbox and outbox, the lane, and
// its offset from them.
template <int Fan, u32 Stages, class Boxes>
struct Burst {
  using Packed = Pack<2>;
  using Packs = Packed[Fan];

  const Communicator& comm;
  const Call& call;
  Boxes boxes;
  u32 at;  // within the lane's slice

  TUTTI_INLINE bool does(Stage stage) const { return ((Stages == AnyBurst ? call.burst : Stages) & stage) != 0; }

  TUTTI_INLINE bool isTiny() const { return !(does(Reduces) && does(Gathers)) && call.rows != 0; }
  TUTTI_INLINE bool gives(u32 rank) const { return !does(FromRoot) || rank == rootOf(call); }
  TUTTI_INLINE bool takes(u32 rank) const { return !does(ToRoot) || rank == rootOf(call); }

  // Where no data flows, the first line still does, so that every rank hears from every peer.
  TUTTI_INLINE bool hasLine(u32 from, u32 to) const { return (gives(from) && takes(to)) || at == 0 || isTiny(); }

  TUTTI_INLINE u32 inChunk() const { return boxes.lane() * call.sliceBytes + at; }
  TUTTI_INLINE u32 offset(u32 chunk) const { return chunk * static_cast<u32>(call.chunkBytes) + inChunk(); }

  // The bytes that a chunk has from here on. Past the end of a short chunk, lines carry zeros.
  TUTTI_INLINE int left(u32 chunk) const {
    return static_cast<u32>(call.bytes) - (does(Reduces) && does(Gathers) ? offset(chunk) : inChunk());
  }

  TUTTI_INLINE bool isPastEnd(u32 chunk) const { return left(chunk) <= 0; }
  TUTTI_INLINE bool isRagged(u32 chunk) const { return Stages == AnyBurst && (call.isMisaligned || left(chunk) < 8); }

  TUTTI_INLINE Pack<2> load(u32 chunk) const {
    Pack<2> pack{};
    if (isPastEnd(chunk) || !gives(comm.rank)) return pack;
    if (isRagged(chunk)) return loadBytes(call.input + offset(chunk), left(chunk));
    port::loadOnce(pack, call.input + offset(chunk));
    return pack;
  }

  // Stores what has come from a rank, or with this one's number what it has worked out.
  TUTTI_INLINE void store(u32 rank, Pack<2> pack) const {
    u32 chunk = does(Gathers) && !does(FromRoot) ? rank : 0;
    if (isPastEnd(chunk) || !gives(rank) || !takes(comm.rank)) return;
    if (isRagged(chunk)) return storeBytes(call.output + offset(chunk), pack, left(chunk));
    port::storeOnce(call.output + offset(chunk), pack);
  }

  template <class Body>
  TUTTI_INLINE void withLoader(Body body) const {
    body([&](u32 chunk) { return load(chunk); });
  }

  template <class Body>
  TUTTI_INLINE void withStorer(Body body) const {
    body([&](u32 rank, Pack<2> pack) { store(rank, pack); });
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

  TUTTI_INLINE void send(u32 peer, Round round, Pack<2> pack) const {
    if (!hasLine(comm.rank, peer)) return;
    Port to = line(boxes.outbox(peer), round);
    port::storeRelaxed(reinterpret_cast<Pair*>(to.slot), lineOf(pack, to));
  }

  TUTTI_INLINE bool receive(Packs& packs, Round round) const {
    Pair lines[Fan]{};
    TUTTI_ROLLED
    for (u32 polls = 1;; polls++) {
      eachPeer<Fan>(comm, [&](u32 peer) {
        if (hasLine(peer, comm.rank)) lines[peer] = loadLine(line(boxes.inbox(peer), round));
      });
      bool hasArrived = true;
      eachPeer<Fan>(comm, [&](u32 peer) {
        hasArrived &= !hasLine(peer, comm.rank) | carriesFlags(lines[peer], line(nullptr, round));
      });
      if (hasArrived) break;
      port::pause();
      if (polls % EagerPolls != 0) continue;
      TUTTI_ROLLED
      for (u32 peer = 0; peer < comm.ranks; peer++) {
        if (peer == comm.rank || !hasLine(peer, comm.rank)) continue;
        Culprit awaited{boxes.lane() == 0 ? boxes.inbox(peer) : nullptr, static_cast<u16>(peer), false};
        if (!awaitLine<LLWire>(comm.state, awaited, line(boxes.inbox(peer), round))) return false;
      }
      TUTTI_UNROLL
      for (Pair& stale : lines) stale = {};
    }
    // The first thread has now heard from this lane's block of every peer: see finish.
    if (Stages != AnyBurst && at == 0) port::admitSuccessor();
    TUTTI_UNROLL
    for (int peer = 0; peer < Fan; peer++) packs[peer] = dataOf(lines[peer]);
    return true;
  }

  TUTTI_INLINE Pack<2> fold(const Packs& packs, Pack<2> own) const {
    Inputs<Fan, 2> inputs(comm, call, own, [&](u32 rank) { return packs[rank]; });
    return withCommonSum(
        call.type, call.fold, [&](auto element) { return inputs.template foldAs<decltype(element), true>(); },
        [&] { return foldAny(inputs); });
  }

  TUTTI_INLINE Round after(Round round) const { return slotRound(round.number + 1, round.signature); }

  // The first thread clears what a round leaves of its slots, when that is due.
  TUTTI_INLINE void endSending(Round round) const {
    if (!isWipeDue(round.number, BurstDepth) || at != 0 || isTiny()) return;
    u32 inSlice = call.chunkBytes - inChunk() < call.sliceBytes ? call.chunkBytes - inChunk() : call.sliceBytes;
    TUTTI_ROLLED
    for (u32 peer = 0; peer < comm.ranks; peer++) {
      u32 used = gives(comm.rank) && takes(peer) ? (inSlice + 7) / 8 * 16 : 16;
      if (peer != comm.rank) wipe(line(boxes.outbox(peer), round).slot + used, comm.burst.slotBytes - used);
    }
  }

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
