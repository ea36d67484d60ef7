// The kernels. tuttiRun runs a batch of one communicator's calls; block b serves lane b, and talks
// only to block b of each peer. All sequence state is in device memory, so a replay is like a call.
#include "collective.h"
#include "exchange.h"

namespace tutti {

TUTTI_INLINE void copyParameters(char* to, const char* from, u32 bytes) {
  TUTTI_ROLLED
  for (u32 at = 16 * port::thread(); at < bytes; at += 16 * port::threads()) {
    Pack<4> pack;
    port::loadParameter(pack, from + at);
    *reinterpret_cast<Pack<4>*>(to + at) = pack;
  }
}

TUTTI_INLINE void copyLane(Lane* to, const Lane* from, u32 ranks) {
  TUTTI_ROLLED
  for (u32 i = port::thread(); i < 1 + ranks * (sizeof(Peer) / 16); i += port::threads()) {
    reinterpret_cast<Pack<4>*>(to)[i] = reinterpret_cast<const Pack<4>*>(from)[i];
  }
}

// Returns false if the communicator was aborted.
TUTTI_INLINE bool runBatch(const Launch& launch, const char* batch, u32 number) {
  TUTTI_ROLLED
  for (u32 i = 0; i < launch.calls; i++) {
    const Call& call = reinterpret_cast<const Call*>(batch)[i];
    if (port::block() >= call.lanes) continue;
    number += !call.isLocal;
    if (!runCall(launch, batch, call, number)) return false;
  }
  return launch.queues == 0 || runExchange(launch, batch);
}

}  // namespace tutti

// Two blocks fit on a multiprocessor, so that two communicators can always run side by side.
TUTTI_KERNEL(tuttiRun, tutti::MaxThreads, tutti::BlocksPerMultiprocessor, tutti::Launch, launch) {
  using namespace tutti;
  Block& shared = block();
  State* state = launch.state;
  Lane* lane = state->lanes + port::block();
  bool isInline = launch.batchBytes <= InlineBytes;
  if (isInline) copyParameters(shared.batch, launch.batch, launch.batchBytes);

  port::awaitPredecessor();
  u32 number = lane->calls;
  // After an abort, this batch's input may be the output of a call that never finished.
  bool wasAborted = state->isAborted;
  copyLane(&shared.lane, lane, launch.ranks);
  if (port::thread() == 0) {
    shared.state = state;
    shared.isAborted = false;
  }
  bool isDone = !port::barrierAny(wasAborted) && runBatch(launch, isInline ? shared.batch : state->table, number);

  // Not earlier: a successor that waited on a multiprocessor could keep a peer's kernel off it.
  port::admitSuccessor();
  if (isDone) {
    copyLane(lane, &shared.lane, launch.ranks);
  } else {
    state->isAborted = true;
  }
  if (launch.isCounted) {
    port::barrier();
    if (port::thread() == 0) port::countLocal(&state->finishedBlocks);
  }
}

// Copies a piece of a batch that is too large for tuttiRun's parameters to the state's table.
TUTTI_KERNEL(tuttiUpload, tutti::MaxThreads, 1, tutti::Upload, upload) {
  tutti::copyParameters(upload.to, upload.data, upload.bytes);
}
