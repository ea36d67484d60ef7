// The kernels. Each runs a batch of one communicator's calls; block b serves lane b, and talks only to
// block b of each peer. All sequence state is in device memory, so a replay is like a call.
#include "burst.h"
#include "collective.h"
#include "exchange.h"
#include "stream.h"
#include "swap.h"
#include "turnstile.h"
#include "wave.h"

namespace tutti {

TUTTI_INLINE void copyParameters(char* to, const char* from, u32 bytes) {
  TUTTI_ROLLED
  for (u32 at = 16 * port::thread(); at < bytes; at += 16 * port::threads()) {
    Pack<4> pack;
    port::loadParameter(pack, from + at);
    *reinterpret_cast<Pack<4>*>(to + at) = pack;
  }
}

TUTTI_INLINE void copyPacks(void* to, const void* from, u32 bytes) {
  TUTTI_ROLLED
  for (u32 i = port::thread(); i < bytes / 16; i += port::threads()) {
    static_cast<Pack<4>*>(to)[i] = static_cast<const Pack<4>*>(from)[i];
  }
}

// A burst that is part of a group, or has more packs than a block may have threads.
TUTTI_INLINE bool runBurstInBatch(const Communicator& comm, const Call& call, Counts& counts) {
  postNote(comm, call, counts.calls + 1, LaneBoxes{});
  if (hasOwnScale(call) && !shareScales(comm, call)) return false;
  Burst<MaxBurstRanks, AnyBurst, LaneBoxes> burst{{comm, call}, {}, 8 * port::thread()};
  TUTTI_ROLLED
  while (burst.exists() && burst.run(counts, false)) burst.at += 8 * port::threads();
  counts = afterBurst(counts, call);
  return !port::barrierAny(burst.exists());
}

// Returns false if the communicator was aborted.
TUTTI_INLINE bool runCalls(const Launch& launch, Counts& counts) {
  char* batch = block().batch;
  if (launch.batchBytes > InlineBytes) {
    copyPacks(batch, launch.comm.state->table, launch.batchBytes);
    port::barrier();
  }
  TUTTI_ROLLED
  for (u32 i = 0; i < launch.count; i++) {
    Call& call = reinterpret_cast<Call*>(batch)[i];
    if (port::block() >= call.lanes) continue;
    if (call.burst != 0 && call.directAt == 0) {
      if (!runBurstInBatch(launch.comm, call, counts)) return false;
    } else if (!runCall(launch, batch, call, counts.calls += isNew(call))) {
      return false;
    }
  }
  return true;
}

TUTTI_OUTLINE void markAborted(State* state) {
  for (u32 lane = 0; lane < state->laneCount; lane++) state->lanes[lane].isAborted = true;
}

// One thread stores the counts, once all are done.
template <class Store>
TUTTI_INLINE void finishWith(const Communicator& comm, bool isDone, Store storeCounts) {
  if (!isDone) markAborted(comm.state);
  port::barrier();
  // Any one thread admits the successor for its block. That must wait until the peers' blocks are
  // known to be resident, or the successor could take the room that they need.
  port::admitSuccessor();
  if (port::thread() != 0) return;
  storeCounts();
  if (comm.isCounted) port::countLocal(&comm.state->finishedBlocks);
}

TUTTI_INLINE void finish(const Communicator& comm, Counts counts, bool isDone) {
  finishWith(comm, isDone, [&] { comm.state->lanes[port::block()].counts = counts; });
}

TUTTI_INLINE void runWave(const Wave& wave) {
  port::awaitPredecessor();
  const Lane& first = wave.comm.state->lanes[0];
  Counts counts = first.counts;
  finishWith(wave.comm, runRow(wave, counts, first.isAborted), [&] { leaveWave(wave, counts); });
}

TUTTI_INLINE void serveSwap(const Swap& swap) {
  Courier me{swap, swap.parcels[port::thread() / swap.couriers], port::thread() % swap.couriers};
  port::awaitPredecessor();
  finishWith(swap.comm, runSwap(swap, me), [] {});
}

// Loads the lane, and the batch if that is in the parameters. Then it runs the batch and stores the lane.
template <bool IsCollective>
TUTTI_INLINE void serveLane(const Launch& launch) {
  Block& shared = block();
  State* state = launch.comm.state;
  Lane* lane = state->lanes + port::block();
  if (launch.batchBytes <= InlineBytes) copyParameters(shared.batch, launch.batch, launch.batchBytes);
  if (port::thread() == 0) {
    shared.state = state;
    shared.isAborted = false;
    shared.rank = launch.comm.rank;
    shared.nodeRanks = launch.comm.ranks;
    shared.readsFar = launch.comm.readsFar;
    shared.isExchange = !IsCollective;
  }

  port::awaitPredecessor();
  Counts counts = lane->counts;
  // After an abort, this batch's input may be the output of a call that never finished.
  u32 wasAborted = lane->isAborted;
  if (launch.remoteStatus != nullptr && port::thread() == 0) shared.lane.remoteSends = lane->remoteSends;
  copyPacks(shared.lane.peers, lane->peers, launch.seats * sizeof(Peer));
  bool isDone = !port::barrierAny(wasAborted);
  if constexpr (IsCollective) {
    isDone = isDone && runCalls(launch, counts);
  } else {
    isDone = isDone && runExchange(launch, launch.batchBytes <= InlineBytes ? shared.batch : state->table);
  }
  copyPacks(lane->peers, shared.lane.peers, launch.seats * sizeof(Peer));
  if (launch.remoteStatus != nullptr && isDone && port::thread() == 0) {
    lane->remoteSends = shared.lane.remoteSends;
    awaitProxy(launch.remoteStatus);
    isDone = !shared.isAborted;
  }
  finish(launch.comm, counts, isDone);
}

struct ParameterBoxes {
  const BurstLaunch& launch;

  TUTTI_INLINE u32 lane() const { return port::block(); }
  TUTTI_INLINE u32 laneOffset() const { return port::block() * launch.comm.laneBytes; }
  TUTTI_INLINE char* inbox(u32 peer) const { return launch.inboxes[peer]; }
  TUTTI_INLINE char* outbox(u32 peer) const { return launch.outboxes[peer]; }
};

// The block has a thread for each pack of its slice.
template <int Fan, u32 Stages>
TUTTI_INLINE void runStages(const BurstLaunch& launch) {
  Burst<Fan, Stages, ParameterBoxes> burst{{launch.comm, launch.call}, {launch}, 8 * port::thread()};
  const Lane& lane = launch.comm.state->lanes[port::block()];
  port::awaitPredecessor();
  Counts counts = lane.counts;
  u32 wasAborted = lane.isAborted;
  postNote(launch.comm, launch.call, counts.calls + 1, burst.boxes);
  if (burst.does(Reduces) && hasOwnScale(launch.call)) wasAborted = !shareScales(launch.comm, launch.call);
  bool isDone = !burst.exists() || burst.run(counts, wasAborted);
  finish(launch.comm, afterBurst(counts, launch.call), isDone);
}

template <int Fan>
TUTTI_INLINE void runBurst(const BurstLaunch& launch) {
  const Call& call = launch.call;
  u32 stages = call.isMisaligned || call.bytes % 8 != 0 ? AnyBurst : call.burst;
  withStages(BurstStages{}, stages, [&](auto fixed) { runStages<Fan, decltype(fixed)::Value>(launch); });
}

// A rank that offers its buffers has done so in the launch before, which has numbered the call.
template <int Fan>
TUTTI_INLINE void runStream(const StreamLaunch& launch) {
  const Communicator& comm = launch.burst.comm;
  const Call& call = launch.burst.call;
  Lane& lane = comm.state->lanes[port::block()];
  port::awaitPredecessor();
  bool hasOffered = call.directAt > Declines, isDone = !lane.isAborted;
  u32 number = lane.counts.calls + !hasOffered, rounds = lane.streamRounds, peer = port::threads() - 1 - port::thread();
  if (isDone && !hasOffered) postNote(comm, call, number, ParameterBoxes{launch.burst});
  if (isDone && call.directAt == Declines && peer < comm.ranks && peer != comm.rank) {
    port::storeRelaxed(&reinterpret_cast<Header*>(lane.peers[peer].outbox)->offer.flag,
                       nextOffer(lane.peers[peer], call, number));
  }
  if constexpr (port::HasLL128) {
    if (hasOwnScale(call)) isDone = shareScales(comm, call);
    if (!hasOffered || !lane.hasRunDirect)
      isDone = isDone && runAllSlices<Fan>(launch, numberedSignature(call.signature, number), rounds);
  }
  finishWith(comm, isDone, [&] { lane.counts.calls = number, lane.streamRounds = rounds; });
}

}  // namespace tutti

// A batch of launch.count collectives, followed by their programs.
TUTTI_KERNEL(tuttiRun, tutti::MaxThreads, 1, tutti::Launch, launch) { tutti::serveLane<true>(launch); }

// A batch of launch.count queues, followed by their transfers.
TUTTI_KERNEL(tuttiExchange, tutti::MaxThreads, 1, tutti::Launch, launch) { tutti::serveLane<false>(launch); }

// A batch of one burst, among up to 2, 4 or 8 ranks.
TUTTI_KERNEL(tuttiBurst2, tutti::MaxThreads, 1, tutti::BurstLaunch, launch) { tutti::runBurst<2>(launch); }
TUTTI_KERNEL(tuttiBurst4, tutti::MaxThreads, 1, tutti::BurstLaunch, launch) { tutti::runBurst<4>(launch); }
TUTTI_KERNEL(tuttiBurst8, tutti::MaxThreads, 1, tutti::BurstLaunch, launch) { tutti::runBurst<8>(launch); }

// A batch of one stream, likewise.
TUTTI_KERNEL(tuttiStream2, tutti::MaxThreads, 1, tutti::StreamLaunch, launch) { tutti::runStream<2>(launch); }
TUTTI_KERNEL(tuttiStream4, tutti::MaxThreads, 1, tutti::StreamLaunch, launch) { tutti::runStream<4>(launch); }
TUTTI_KERNEL(tuttiStream8, tutti::MaxThreads, 1, tutti::StreamLaunch, launch) { tutti::runStream<8>(launch); }

// A batch of tiny bursts.
TUTTI_KERNEL(tuttiWave, tutti::MaxThreads, 1, tutti::Wave, wave) { tutti::runWave(wave); }

// A batch of a few small transfers.
TUTTI_KERNEL(tuttiSwap, tutti::MaxThreads, 1, tutti::Swap, swap) { tutti::serveSwap(swap); }

TUTTI_KERNEL(tuttiArrive, 1, 1, tutti::Arrival, arrival) { tutti::arrive(arrival); }

// Copies a piece of a batch that is too large for the parameters to the state's table.
TUTTI_KERNEL(tuttiUpload, tutti::MaxThreads, 1, tutti::Upload, upload) {
  tutti::copyParameters(upload.to, upload.data, upload.bytes);
}

#ifdef TUTTI_WAITS_IN_KERNEL
// Holds a stream until a counter of this GPU's, which may wrap, has reached a value. CUDA's streams do that themselves.
struct Awaited {
  const tutti::u64* counter;  // in the low half
  tutti::u32 value;
};

TUTTI_KERNEL(tuttiAwait, 1, 1, Awaited, awaited) {
  while (static_cast<int32_t>(tutti::port::loadAcquire(awaited.counter) - awaited.value) < 0) tutti::port::pause();
}
#endif
