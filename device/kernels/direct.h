// Lets a call run straight between the ranks' buffers. Each lane offers its rank's to the same lane of
// every peer, and the call is staged as usual unless all can. A thread minds each peer.
#pragma once

#include "fifo.h"

namespace tutti {

TUTTI_INLINE Offer& offerTo(u32 seat) { return reinterpret_cast<Header*>(block().lane.peers[seat].outbox)->offer; }
TUTTI_INLINE Offer& offerFrom(u32 seat) { return reinterpret_cast<Header*>(block().lane.peers[seat].inbox)->offer; }

TUTTI_INLINE const Direct& directOf(const Call& call) {
  return *reinterpret_cast<const Direct*>(block().batch + call.directAt);
}

TUTTI_INLINE bool mindsPeer() { return port::thread() < block().nodeRanks && port::thread() != block().rank; }

// Waits until a peer's word passes a test, or the communicator is aborted, and returns it.
template <class Test>
TUTTI_INLINE u64 awaitWord(const u64* word, Test passes) {
  Stall stall{};
  for (u32 polls = 0;; port::pause()) {
    u64 seen = port::loadAcquire(word);
    if (passes(seen) || (++polls > EagerPolls && !persist(stall, port::thread()))) return seen;
  }
}

// A barrier. After an abort this rank takes its offer back, so that a peer which comes later leaves its buffers alone.
TUTTI_INLINE bool retractIfAborted() {
  if (!port::barrierAny(block().isAborted)) return false;
  if (mindsPeer())
    port::storeRelaxed(&offerTo(port::thread()).flag, u64{block().lane.peers[port::thread()].offers + 1u} << 32);
  return true;
}

// Counts an offer to a peer, and returns its flag.
TUTTI_INLINE u64 nextOffer(Peer& peer, const Call& call, u32 number) {
  return u64{++peer.offers} << 32 | (numberedSignature(call.signature, number) & ~1u) | (call.directAt != Declines);
}

// Turns the block's copy of the call into the direct one if all ranks can run that, and otherwise leaves
// it one that Declines. A rank that declines waits for nobody, so a later offer also stands for a refusal. False means
// aborted.
TUTTI_OUTLINE bool negotiate(Call& call, u32 number) {
  u32 seat = port::thread();
  bool isAble = call.directAt != Declines, isRefused = false;
  if (mindsPeer()) {
    u64 flag = nextOffer(block().lane.peers[seat], call, number);
    if (!isAble) {
      port::storeRelaxed(&offerTo(seat).flag, flag);
    } else {
      port::storeRelaxed(&offerTo(seat).input, directOf(call).inputAt);
      port::storeRelaxed(&offerTo(seat).output, directOf(call).outputAt);
      port::storeRelease(&offerTo(seat).flag, flag);
      isRefused = flag != awaitWord(&offerFrom(seat).flag, [&](u64 seen) {
                    return (seen | 1) == flag || static_cast<int16_t>((seen >> 32) - (flag >> 32)) > 0;
                  });
    }
  }
  if (!isAble) return true;
  isRefused = port::barrierAny(isRefused);
  if (seat == 0 && isRefused) call.directAt = Declines;
  if (seat == 0 && !isRefused) {
    const Direct& direct = directOf(call);
    call.chunkBytes = direct.chunkBytes;
    call.sliceBytes = direct.sliceBytes;
    call.codeAt = direct.codeAt;
    call.programs = 1;
    call.protocol = Simple;
    call.isResident = false;
  }
  return !retractIfAborted();
}

// Where a direct link's slice lies in its peer's buffer.
TUTTI_INLINE char* directSlice(const Call& call, Link link, u64 position) {
  const Direct& direct = directOf(call);
  u64 buffer = port::loadRelaxed(link.isSend ? &offerFrom(link.seat).output : &offerFrom(link.seat).input);
  return direct.base + (link.seat * direct.stride + buffer + link.earlier * call.chunkBytes + position);
}

// Follows the barrier that ends a direct call's last step. No rank goes on while another may still touch
// its buffers. False means aborted.
TUTTI_OUTLINE bool conclude() {
  if (mindsPeer()) {
    u64 count = u64{1} << 32 | block().lane.peers[port::thread()].offers;
    port::storeRelease(&offerTo(port::thread()).done, count);
    awaitWord(&offerFrom(port::thread()).done, [&](u64 seen) { return seen == count; });
    port::storeRelaxed(&offerFrom(port::thread()).done, 0);
  }
  return !retractIfAborted();
}

}  // namespace tutti
