// A few sends and receives side by side, each of a few LL messages a lane. Each has whole warps of its own, so none
// holds up another. The messages are those of exchange.h, so the two ends need not run the same kernel.
#pragma once

#include "exchange.h"

namespace tutti {

// One thread's part in one lane's message.
struct Courier {
  const Swap& swap;
  const Parcel& parcel;
  u32 place;
  u32 turn = 0;  // the lane's earlier messages of this parcel

  TUTTI_INLINE Header* header(char* box) const {
    return reinterpret_cast<Header*>(box + port::block() * swap.comm.laneBytes);
  }

  TUTTI_INLINE Peer& link() const { return swap.comm.state->lanes[port::block()].peers[parcel.seat]; }
  TUTTI_INLINE u32& messages() const { return (parcel.isSend ? link().sent : link().received)[ExchangeLL]; }
  TUTTI_INLINE u32& transfers() const { return parcel.isSend ? link().sends : link().receives; }
  TUTTI_INLINE u32 start() const { return (turn * parcel.transfer.lanes + port::block()) * parcel.transfer.sliceBytes; }
  TUTTI_INLINE u32 loadCredit() const { return port::loadAcquire(&header(parcel.inbox)->consumed[ExchangeLL]); }

  TUTTI_INLINE u32 packs() const {
    u32 left = static_cast<u32>(parcel.transfer.bytes) - start();
    return (left < parcel.transfer.sliceBytes ? left : parcel.transfer.sliceBytes) / 8;
  }

  TUTTI_INLINE char* packAt(u32 index) const { return parcel.transfer.buffer + start() + 8 * index; }

  TUTTI_INLINE Port line(u32 index, u32 message, u32 transfer) const {
    char* slot = reinterpret_cast<char*>(header(parcel.isSend ? parcel.outbox : parcel.inbox)) + swap.slots.offset +
                 message % LLDepth * swap.slots.slotBytes;
    return llPort(slot + sizeof(Pair) * index, message, numberedSignature(parcel.transfer.signature, transfer));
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

// `pack` is this thread's first of the parcel.
TUTTI_INLINE bool sendSlice(const Courier& me, Pack<2> pack, u32 message, u32 transfer, u32 credit) {
  const u64* consumed = &me.header(me.parcel.inbox)->consumed[ExchangeLL];
  if (!isCovered(message, credit, LL) && !awaitCredit(me.swap.comm.state, me.peer(), consumed, message)) return false;
  TUTTI_ROLLED
  for (u32 i = me.place; i < me.packs(); i += me.swap.couriers) {
    if (i != me.place || me.turn != 0) port::loadOnce(pack, me.packAt(i));
    LLWire::store(me.line(i, message, transfer), 0, pack);
  }
  if (me.place == 0 && isWipeDue(message, LLDepth))
    wipe(me.line(me.packs(), message, 0).slot, me.swap.slots.slotBytes - sizeof(Pair) * me.packs());
  return true;
}

TUTTI_INLINE bool receiveSlice(const Courier& me, u32 message, u32 transfer) {
  TUTTI_ROLLED
  for (u32 i = me.place; i < me.packs(); i += me.swap.couriers) {
    Pair line;
    if (!pollLine(line, me.swap.comm.state, me.peer(), me.line(i, message, transfer))) return false;
    port::storeOnce(me.packAt(i), dataOf(line));
  }
  return true;
}

// Follows the wait for the predecessor. False means aborted.
TUTTI_INLINE bool runSwap(const Swap& swap, Courier me) {
  const Parcel& parcel = me.parcel;
  bool takesPart = port::block() < parcel.transfer.lanes, isFirst = takesPart && me.place == 0;
  Pack<2> pack{};
  if (takesPart && parcel.isSend && me.place < me.packs()) port::loadOnce(pack, me.packAt(me.place));
  u32 message = me.messages(), transfer = me.transfers() + 1, credit = me.link().credit[ExchangeLL];
  bool isDone = !swap.comm.state->lanes[port::block()].isAborted;
  if (isDone && takesPart) {
    if (isFirst && port::block() == 0) {
      Note* notes = parcel.isSend ? me.header(parcel.outbox)->sends : swap.comm.state->receives[parcel.seat];
      noteTransfer(notes, transfer, parcel.transfer);
    }
    // All the messages fit in the slots, so the credit for them can wait until the end.
    TUTTI_ROLLED
    do {
      isDone = parcel.isSend ? sendSlice(me, pack, message, transfer, credit) : receiveSlice(me, message, transfer);
      message++, me.turn++;
    } while (isDone && me.start() < parcel.transfer.bytes);
    // While the data is under way, so that later sends find their credit at hand.
    if (isFirst && parcel.isSend) credit = me.loadCredit();
  }
  if (port::barrierAny(!isDone)) return false;
  if (!isFirst) return true;
  me.messages() = message, me.transfers() = transfer;
  if (parcel.isSend) {
    me.link().credit[ExchangeLL] = credit;
  } else {
    port::storeRelaxed(&me.header(parcel.outbox)->consumed[ExchangeLL], message);
  }
  return true;
}

}  // namespace tutti
