// The stages of an all-pairs plan, for one thread's part of every chunk. Bursts and streams both run them, each with
// a Way that says where its packs lie and how they travel. Every rank hears from every peer in each round, so
// two slots in turn need no credits.
#pragma once

#include "element.h"
#include "wire.h"

namespace tutti {

template <int Fan, class Body>
TUTTI_INLINE void eachPeer(const Communicator& comm, Body body) {
  TUTTI_UNROLL
  for (u32 peer = 0; peer < Fan; peer++) {
    if ((peer < 2 || peer < comm.ranks) && peer != comm.rank) body(peer);
  }
}

// Waits for one line in the slow path.
template <class Wire>
TUTTI_OUTLINE bool awaitLine(State* state, Culprit awaited, Port line) {
  Pair loaded;
  for (Stall stall{}; Wire::load(loaded, line, 0), !Wire::hasArrived(loaded, line); port::pause()) {
    if (!report(stall, state, awaited)) return false;
  }
  return true;
}

// One pack of each rank's input.
template <int Fan, int Words>
struct Inputs {
  Pack<Words> packs[Fan];
  u32 ranks;
  Arithmetic arithmetic;
  bool isDivided;
  u64 scale;

  template <class PackOf>
  TUTTI_INLINE Inputs(const Communicator& comm, const Call& call, Pack<Words> own, PackOf packOf)
      : ranks(comm.ranks),
        arithmetic{call.type, call.fold, call.scaling == ByFactor},
        isDivided(call.scaling == Divided),
        scale(call.scalar) {
    TUTTI_UNROLL
    for (u32 i = 0; i < Fan * Words; i++) {
      u32 rank = i / Words, word = i % Words;
      packs[rank].word[word] = rank == comm.rank ? own.word[word] : packOf(rank).word[word];
    }
  }

  template <class Element, bool OnlySum>
  TUTTI_INLINE Pack<Words> foldAs() const {
    Accumulators<Element, Words, OnlySum> folder(arithmetic.fold, packs[0]);
    TUTTI_UNROLL
    for (u32 rank = 0; rank < Fan; rank++) {
      if (rank >= 2 && rank >= ranks) break;
      folder.add(packs[rank], arithmetic.isScaled, &scale);
    }
    return folder.finish(isDivided ? ranks : 0);
  }
};

template <int Fan>
TUTTI_OUTLINE Pack<2> foldAny(Inputs<Fan, 2> inputs) {
  return withElement(inputs.arithmetic.type,
                     [&](auto element) { return inputs.template foldAs<decltype(element), false>(); });
}

// Makes a Way take its stages from the call, and allow ragged buffers.
constexpr u32 AnyBurst = 0;

// wasAborted and the first round are first used after the input has been asked for, so that the caller's loads of
// them overlap that. False means aborted.
template <int Fan, class Way, class FirstRound>
TUTTI_INLINE bool passStages(const Way& way, bool wasAborted, FirstRound firstRound) {
  const Communicator& comm = way.comm;
  typename Way::Packed own, packs[Fan]{};
  way.withLoader([&](auto load) {
    own = load(way.does(Scatters) ? comm.rank : 0);
    if (way.does(Scatters)) eachPeer<Fan>(comm, [&](u32 peer) { packs[peer] = load(peer); });
  });
  if (wasAborted) return false;
  auto round = firstRound();
  if (way.does(Scatters)) {
    eachPeer<Fan>(comm, [&](u32 peer) { way.send(peer, round, packs[peer]); });
  } else {
    eachPeer<Fan>(comm, [&](u32 peer) { way.send(peer, round, own); });
  }
  way.endSending(round);
  if (way.does(Reduces)) {
    if (!way.receive(packs, round)) return false;
    own = way.fold(packs, own);
    if (way.does(Gathers)) {
      round = way.after(round);
      eachPeer<Fan>(comm, [&](u32 peer) { way.send(peer, round, own); });
      way.endSending(round);
    }
  }
  way.withStorer([&](auto store) { store(comm.rank, own); });
  if (!way.does(Gathers)) return true;
  if (!way.receive(packs, round)) return false;
  way.withStorer([&](auto store) { eachPeer<Fan>(comm, [&](u32 peer) { store(peer, packs[peer]); }); });
  return true;
}

TUTTI_INLINE u32 roundsOf(const Call& call) { return 1 + ((call.burst & Reduces) != 0 && (call.burst & Gathers) != 0); }

}  // namespace tutti
