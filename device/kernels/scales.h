// The factors by which a call scales its inputs. The rank that sums applies them, so that it rounds once.
#pragma once

#include "element.h"
#include "wire.h"

namespace tutti {

TUTTI_INLINE bool isScaled(const Call& call) { return call.scaling != Unscaled && call.scaling != Divided; }

// Whether the factor may differ by rank.
TUTTI_INLINE bool hasOwnScale(const Call& call) { return call.scaling == ByElement || call.scaling == ByElementAt; }

TUTTI_INLINE u64 ownScale(const Call& call) {
  if (call.scaling == ByFactor) return call.scalar;
  return scaleAt(call.type, reinterpret_cast<const u8*>(
                                call.scaling == ByElement ? reinterpret_cast<uintptr_t>(&call.scalar) : call.scalar));
}

struct SharedScales {
  u64 ofRank[MaxBurstRanks];
};

// The whole block calls it ahead of a burst or stream, and gets every rank's factor. One line a peer is enough: the
// peer cannot finish this call before it has heard from this block, which has then read the line. False means aborted.
TUTTI_OUTLINE bool shareScales(const Communicator& comm, const Call& call) {
  Lane& lane = comm.state->lanes[port::block()];
  u32 peer = port::thread(), number = lane.scaledCalls + 1;
  bool isAlive = !lane.isAborted;
  if (isAlive && peer < comm.ranks) {
    auto lineIn = [&](char* box) {
      return Port{reinterpret_cast<char*>(&reinterpret_cast<Header*>(box)->scale), number, number};
    };
    char* inbox = lane.peers[peer].inbox;
    Port from = lineIn(inbox), to = lineIn(lane.peers[peer].outbox);
    LLWire::store(to, 0, packOf(ownScale(call)));
    Pair line;
    isAlive = pollLine(line, comm.state, {port::block() == 0 ? inbox : nullptr, static_cast<u16>(peer), false}, from);
    port::shared<SharedScales>().ofRank[peer] = static_cast<u32>(line.first) | line.second << 32;
  }
  isAlive = !port::barrierAny(!isAlive);
  if (port::thread() == 0) lane.scaledCalls = number;
  return isAlive;
}

}  // namespace tutti
