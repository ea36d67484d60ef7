// The stages of an all-pairs plan, for one thread's part of every chunk. Bursts and streams both run them, each with
// a Way that says where its packs lie and how they travel. Every rank hears from every peer in each round, if only
// by a flag, so two slots in turn need no credits.
#pragma once

#include "scales.h"

namespace tutti {

// Calls body with each rank whose bit is set.
template <int Fan, class Body>
TUTTI_INLINE void eachOf(u32 ranks, Body body) {
  TUTTI_UNROLL
  for (u32 rank = 0; rank < Fan; rank++) {
    if (ranks >> rank & 1) body(rank);
  }
}

// Makes a Way take its stages from the call, and allow ragged buffers.
constexpr u32 AnyBurst = 0;

template <u32 Stages>
struct Fixed {
  static constexpr u32 Value = Stages;
};

// The stages that have code of their own. Only streams run a rooted call in two rounds.
template <u32... Stages>
struct StageList {};

constexpr u32 TwoShot = Scatters | Reduces | Gathers;

template <u32... More>
using CommonStages = StageList<Spreads | Reduces, TwoShot, Scatters | Reduces, Spreads | Gathers, Scatters | Gathers,
                               Spreads | Gathers | FromRoot, Scatters | Gathers | FromRoot, Spreads | Reduces | ToRoot,
                               Spreads | Gathers | ToRoot, More...>;
using BurstStages = CommonStages<>;
using StreamStages = CommonStages<TwoShot | FromRoot, TwoShot | ToRoot>;

// Calls visit with these stages as a Fixed if they are listed, and otherwise with AnyBurst.
template <class Visitor>
TUTTI_INLINE auto withStages(StageList<>, u32, Visitor visit) {
  return visit(Fixed<AnyBurst>{});
}

template <u32 First, u32... Rest, class Visitor>
TUTTI_INLINE auto withStages(StageList<First, Rest...>, u32 stages, Visitor visit) {
  if (stages != First) return withStages(StageList<Rest...>{}, stages, visit);
  return visit(Fixed<First>{});
}

// Who does what in a call, as sets of ranks. The twin of algo.direct.
template <u32 Stages>
struct Roles {
  const Communicator& comm;
  const Call& call;

  TUTTI_INLINE bool does(u32 stages) const { return ((Stages == AnyBurst ? call.burst : Stages) & stages) != 0; }
  TUTTI_INLINE bool hasTwoRounds() const { return does(Reduces) && does(Gathers); }
  TUTTI_INLINE u32 root() const { return call.what & 0xfffff; }

  TUTTI_INLINE u32 givers() const { return does(FromRoot) ? 1 << root() : ~0u; }
  TUTTI_INLINE u32 takers() const { return does(ToRoot) ? 1 << root() : ~0u; }
  // The ranks that have a chunk of their own between two rounds.
  TUTTI_INLINE u32 owners() const { return hasTwoRounds() && does(FromRoot | ToRoot) ? ~(1 << root()) : ~0u; }
  TUTTI_INLINE u32 chunks() const { return comm.ranks - (hasTwoRounds() && does(FromRoot | ToRoot)); }
  TUTTI_INLINE bool isAmong(u32 ranks) const { return ranks >> comm.rank & 1; }

  // The chunk of the input that a rank gets.
  TUTTI_INLINE u32 inputOf(u32 rank) const {
    if (!hasTwoRounds() || !does(FromRoot | ToRoot)) return does(Scatters) ? rank : 0;
    return rank > root() ? rank - root() - 1 : rank - root() - 1 + comm.ranks;
  }

  // The chunk of the output that it gives.
  TUTTI_INLINE u32 outputOf(u32 rank) const {
    return hasTwoRounds() ? inputOf(rank) : does(Gathers) && !does(FromRoot) ? rank : 0;
  }

  // The peers that this rank sends data to in a round, and those that it gets data from.
  struct Flow {
    u32 to, from;
  };

  TUTTI_INLINE Flow flowOf(u32 senders, u32 receivers) const {
    return {isAmong(senders) ? receivers & comm.peers : 0, isAmong(receivers) ? senders & comm.peers : 0};
  }

  TUTTI_INLINE Flow firstFlow() const { return flowOf(givers(), hasTwoRounds() ? owners() : takers()); }
  TUTTI_INLINE Flow secondFlow() const { return flowOf(owners(), does(ToRoot) ? takers() : owners()); }
};

// One pack of each rank's input.
template <int Fan, int Words>
struct Inputs {
  Pack<Words> packs[Fan];
  u32 ranks;
  Arithmetic arithmetic;
  bool isDivided, hasSharedScales;
  u64 scale;

  template <class PackOf>
  TUTTI_INLINE Inputs(const Communicator& comm, const Call& call, PackOf packOf)
      : ranks(comm.ranks),
        arithmetic{call.type, call.fold, isScaled(call)},
        isDivided(call.scaling == Divided),
        hasSharedScales(hasOwnScale(call)),
        scale(call.scalar) {
    TUTTI_UNROLL
    for (u32 rank = 0; rank < Fan; rank++) packs[rank] = packOf(rank);
  }

  template <class Element, bool OnlySum>
  TUTTI_INLINE Pack<Words> foldAs() const {
    Accumulators<Element, Words, OnlySum> folder(arithmetic.fold, packs[0]);
    TUTTI_UNROLL
    for (u32 rank = 0; rank < Fan; rank++) {
      if (rank >= 2 && rank >= ranks) break;
      u64 factor = hasSharedScales ? port::shared<SharedScales>().ofRank[rank] : scale;
      folder.add(packs[rank], arithmetic.isScaled, &factor);
    }
    return folder.finish(isDivided ? ranks : 0);
  }
};

template <int Fan>
TUTTI_OUTLINE Pack<2> foldAny(Inputs<Fan, 2> inputs) {
  return withElement(inputs.arithmetic.type,
                     [&](auto element) { return inputs.template foldAs<decltype(element), false>(); });
}

// wasAborted and the first round are first used after the input has been asked for, so that the caller's loads of
// them overlap that. False means aborted.
template <int Fan, class Way, class FirstRound>
TUTTI_INLINE bool passStages(const Way& way, bool wasAborted, FirstRound firstRound) {
  using Packed = typename Way::Packed;
  const Communicator& comm = way.comm;
  // What is sent to a rank, and then what has come from it.
  Packed own{}, packs[Fan]{};
  auto flow = way.firstFlow();
  way.withLoader([&](auto load) {
    if (way.isAmong(way.givers() & way.owners())) load(own, way.inputOf(comm.rank));
    if (way.does(Scatters)) eachOf<Fan>(flow.to, [&](u32 peer) { load(packs[peer], way.inputOf(peer)); });
  });
  if (wasAborted) return false;
  auto round = firstRound();
  if (way.does(Scatters)) {
    way.send(flow.to, round, [&](u32 peer) { return packs[peer]; });
  } else {
    way.send(flow.to, round, [&](u32) { return own; });
  }
  if (way.does(Reduces)) {
    if (!way.receive(flow.from, round, packs, own)) return false;
    if (flow.from != 0) own = way.fold(packs);
    if (way.does(Gathers)) way.send((flow = way.secondFlow()).to, round = way.after(round), [&](u32) { return own; });
  }
  u32 sources = !way.isAmong(way.takers()) ? 0 : way.hasTwoRounds() ? way.owners() : way.givers();
  way.withStorer([&](auto store) {
    if (way.isAmong(sources)) store(way.outputOf(comm.rank), own);
  });
  if (!way.does(Gathers)) return true;
  if (!way.receive(flow.from, round, packs, own)) return false;
  way.withStorer([&](auto store) {
    eachOf<Fan>(sources & comm.peers, [&](u32 peer) { store(way.outputOf(peer), packs[peer]); });
  });
  return true;
}

TUTTI_INLINE u32 roundsOf(const Call& call) { return 1 + ((call.burst & Reduces) != 0 && (call.burst & Gathers) != 0); }

}  // namespace tutti
