// A few sends and receives side by side, each of no more LL messages than a lane has slots. Each has whole warps of its
// own, so none holds up another. The messages are those of exchange.h, so the two ends need not run the same kernel.
#pragma once

#include "exchange.h"

namespace tutti {

// One thread's part in one lane's messages.
struct Courier {
  const Swap& swap;
  const Parcel& parcel;
  u32 place;

  TUTTI_INLINE Header* header(char* box) const {
    return reinterpret_cast<Header*>(box + port::block() * swap.comm.laneBytes);
  }

  TUTTI_INLINE Peer& link() const { return swap.comm.state->lanes[port::block()].peers[parcel.seat]; }
  TUTTI_INLINE u32& messages() const { return (parcel.isSend ? link().sent : link().received)[ExchangeLL]; }
  TUTTI_INLINE u32& transfers() const { return parcel.isSend ? link().sends : link().receives; }
  TUTTI_INLINE u32 loadCredit() const { return port::loadAcquire(&header(parcel.inbox)->consumed[ExchangeLL]); }

  TUTTI_INLINE u32 bytes() const { return parcel.transfer.bytes; }
  TUTTI_INLINE u32 sliceBytes() const { return parcel.transfer.sliceBytes; }

  // A place among the lane's messages.
  struct Spot {
    u32 turn, inSlice;
  };

  TUTTI_INLINE Spot spotOf(u32 pack) const { return {8 * pack / sliceBytes(), 8 * pack % sliceBytes()}; }

  TUTTI_INLINE u32 inBuffer(Spot spot) const {
    return (spot.turn * parcel.transfer.lanes + port::block()) * sliceBytes() + spot.inSlice;
  }

  TUTTI_INLINE bool exists(Spot spot) const { return inBuffer(spot) < bytes(); }
  TUTTI_INLINE char* packAt(Spot spot) const { return parcel.transfer.buffer + inBuffer(spot); }
  TUTTI_INLINE u32 turns() const { return (bytes() - 1 - inBuffer({})) / (parcel.transfer.lanes * sliceBytes()) + 1; }

  TUTTI_INLINE Port line(Spot spot, u32 firstMessage, u32 transfer) const {
    u32 message = firstMessage + spot.turn;
    char* slot = reinterpret_cast<char*>(header(parcel.isSend ? parcel.outbox : parcel.inbox)) + swap.slots.offset +
                 message % LLDepth * swap.slots.slotBytes;
    return llPort(slot + 2 * spot.inSlice, message, numberedSignature(parcel.transfer.signature, transfer));
  }

  TUTTI_INLINE Culprit peer() const {
    return {port::block() == 0 ? parcel.inbox : nullptr, static_cast<u16>(parcel.seat), true};
  }
};

// Waits until the peer has emptied a message's slot. False means aborted.
TUTTI_OUTLINE bool awaitCredit(State* state, Culprit awaited, const u64* consumed, u32 message) {
  Stall stall{};
  for (u32 polls = 0; !isCovered(message, port::loadAcquire(consumed), LL); port::pause()) {
    if (++polls > EagerPolls && !report(stall, state, awaited)) return false;
  }
  return true;
}

// Each of the first threads clears what one message leaves of its slot.
TUTTI_INLINE void wipeRest(const Courier& me, u32 firstMessage) {
  if (!isWipeDue(firstMessage + me.place, LLDepth) || !me.exists({me.place, 0})) return;
  u32 left = me.bytes() - me.inBuffer({me.place, 0}), used = left < me.sliceBytes() ? left : me.sliceBytes();
  wipe(me.line({me.place, used}, firstMessage, 0).slot, me.swap.slots.slotBytes - 2 * used);
}

// `pack` is this thread's first.
TUTTI_INLINE bool sendParcel(const Courier& me, Pack<2> pack, u32 message, u32 transfer, u32 credit) {
  const u64* consumed = &me.header(me.parcel.inbox)->consumed[ExchangeLL];
  u32 last = message + me.turns() - 1;
  if (!isCovered(last, credit, LL) && !awaitCredit(me.swap.comm.state, me.peer(), consumed, last)) return false;
  TUTTI_ROLLED
  for (u32 i = me.place; me.exists(me.spotOf(i)); i += me.swap.couriers) {
    if (i != me.place) port::loadOnce(pack, me.packAt(me.spotOf(i)));
    LLWire::store(me.line(me.spotOf(i), message, transfer), 0, pack);
  }
  wipeRest(me, message);
  return true;
}

TUTTI_INLINE bool receiveParcel(const Courier& me, u32 message, u32 transfer) {
  TUTTI_ROLLED
  for (u32 i = me.place; me.exists(me.spotOf(i)); i += me.swap.couriers) {
    Pair line;
    if (!pollLine(line, me.swap.comm.state, me.peer(), me.line(me.spotOf(i), message, transfer))) return false;
    port::storeOnce(me.packAt(me.spotOf(i)), dataOf(line));
  }
  return true;
}

// Follows the wait for the predecessor. False means aborted.
TUTTI_INLINE bool runSwap(const Swap& swap, const Courier& me) {
  const Parcel& parcel = me.parcel;
  bool takesPart = port::block() < parcel.transfer.lanes, isFirst = takesPart && me.place == 0;
  Pack<2> pack{};
  if (takesPart && parcel.isSend && me.exists(me.spotOf(me.place)))
    port::loadOnce(pack, me.packAt(me.spotOf(me.place)));
  u32 message = me.messages(), transfer = me.transfers() + 1, credit = me.link().credit[ExchangeLL];
  bool isDone = !swap.comm.state->lanes[port::block()].isAborted;
  if (isDone && takesPart) {
    if (isFirst && port::block() == 0) {
      Note* notes = parcel.isSend ? me.header(parcel.outbox)->sends : swap.comm.state->receives[parcel.seat];
      noteTransfer(notes, transfer, parcel.transfer);
    }
    isDone = parcel.isSend ? sendParcel(me, pack, message, transfer, credit) : receiveParcel(me, message, transfer);
    // While the data is under way, so that later sends find their credit at hand.
    if (isFirst && parcel.isSend) credit = me.loadCredit();
  }
  if (port::barrierAny(!isDone)) return false;
  if (!isFirst) return true;
  me.messages() = message += me.turns(), me.transfers() = transfer;
  if (parcel.isSend) {
    me.link().credit[ExchangeLL] = credit;
  } else {
    port::storeRelaxed(&me.header(parcel.outbox)->consumed[ExchangeLL], message);
  }
  return true;
}

}  // namespace tutti
