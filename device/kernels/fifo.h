// One message on one FIFO: where it lies, when it may be touched, and how it is signalled.
// transport/fifo describes the protocols.
#pragma once

#include "stall.h"

namespace tutti {

// An LL flag holds the low 15 bits of the message's number. Slots are wiped twice as often as
// those wrap, so that an old line never passes for a new one.
constexpr u32 LLWipePeriod = 1 << 14;

// The slots of shorter slices are not worth the fence that discarding them takes.
constexpr u32 MinDiscardBytes = 12 << 10;

TUTTI_INLINE u32 depthOf(Protocol protocol) { return protocol == LL ? LLDepth : SimpleDepth; }

// Makes a call's signature unique among the calls that a lane has served.
TUTTI_INLINE u32 numberedSignature(u32 signature, u32 number) { return signature + number * 0x9e3779b1u; }

// Whether a message's slot is free, by the count of those that the peer has consumed.
TUTTI_INLINE bool isCovered(u32 number, u32 credit, Protocol protocol) {
  return static_cast<int32_t>(number - credit) < static_cast<int32_t>(depthOf(protocol));
}

TUTTI_INLINE bool isWipeDue(u32 number, u32 depth) { return number % LLWipePeriod >= LLWipePeriod - depth; }

TUTTI_INLINE Port llPort(char* slot, u32 number, u32 signature) {
  u32 sequence = (number | 0x8000) << 16;
  return {slot, sequence | (signature & 0xffff), sequence | signature >> 16};
}

TUTTI_INLINE Pair lineOf(const Pack<2>& pack, const Port& to) {
  return {u64{to.firstFlag} << 32 | pack.word[0], u64{to.secondFlag} << 32 | pack.word[1]};
}

TUTTI_INLINE Pair loadLine(const Port& from) { return port::loadRelaxed(reinterpret_cast<const Pair*>(from.slot)); }

TUTTI_INLINE Pack<2> dataOf(Pair line) { return {{static_cast<u32>(line.first), static_cast<u32>(line.second)}}; }

TUTTI_INLINE bool carriesFlags(Pair line, const Port& port) {
  return static_cast<u32>(line.first >> 32) == port.firstFlag && static_cast<u32>(line.second >> 32) == port.secondFlag;
}

// Call after the barrier that ends the step: the release then covers every thread's stores. A credit
// needs one only after discards, since the loads from its slot have all delivered their values.
TUTTI_INLINE void send(const Signal& signal) {
  if (signal.at == 0) return;
  u64* at = reinterpret_cast<u64*>(signal.at & ~uintptr_t{7});
  if (signal.at & Signal::IsAliased) port::fenceAlias();
  if (signal.at & Signal::IsRelease) {
    port::storeRelease(at, signal.value);
  } else {
    port::storeRelaxed(at, signal.value);
  }
}

// The twin of fifo.Label.
TUTTI_INLINE u64 makeLabel(const Task& task, Type type, Fold fold, u32 nextLane) {
  return task.bytes | u64{task.protocol} << 32 | u64{type} << 36 | u64{fold} << 40 | u64{nextLane} << 48;
}

TUTTI_INLINE void announce(u64* at, u64 label) {
  port::storeRelaxed(at, label);
  port::countShared(&block().lane.remoteSends);
}

// Waits until the network has taken all of the lane's messages, so that they arrive even if the process
// ends with the kernel. One thread calls it.
TUTTI_OUTLINE void awaitProxy(const Status* status) {
  const u64* sent = &status->sent[port::block()];
  Stall stall{};
  for (u32 polls = 0; static_cast<u32>(port::loadRelaxed(sent)) != block().lane.remoteSends; port::pause()) {
    if (++polls > EagerPolls && !persist(stall, ProxySeat)) return;
  }
}

struct Message {
  u32 seat, fifoClass;
  Protocol protocol;
  bool isSend;
  u32 number, signature;

  // The next message of a FIFO. A remote seat has only Simple's, whatever lies in its slots.
  static TUTTI_INLINE Message next(u32 seat, u32 fifoClass, Protocol protocol, bool isSend, u32 signature) {
    Message message{seat, fifoClass, protocol, isSend, 0, signature};
    if (isRemote(seat)) {
      message.fifoClass = CollectiveSimple;
      message.protocol = Simple;
    }
    message.number = message.counter();
    return message;
  }

  TUTTI_INLINE Peer& link() const { return peerAt(seat); }
  TUTTI_INLINE Header* inbox() const { return reinterpret_cast<Header*>(link().inbox); }
  TUTTI_INLINE Header* outbox() const { return reinterpret_cast<Header*>(link().outbox); }
  TUTTI_INLINE u32& counter() const { return isSend ? link().sent[fifoClass] : link().received[fifoClass]; }
  TUTTI_INLINE Ready* ready(Header* header) const { return &header->ready[fifoClass][number % SimpleDepth]; }
  TUTTI_INLINE u64 flag() const { return u64{number + 1} << 32 | signature; }

  TUTTI_INLINE bool isMulticast() const { return fifoClass >= Summed; }

  // Multicast slots belong to the rank that sums or spreads them. It uses the view of all members'
  // memory, and each other end its own.
  TUTTI_INLINE char* multicastSlots(const Launch& launch, Shape shape) const {
    bool isOwner = isSend == (fifoClass == Spread);
    u32 owner = isOwner ? launch.comm.rank : seat;
    return (isOwner ? launch.allView : launch.ownView) +
           (port::block() * launch.comm.ranks + owner) * SimpleDepth * shape.slotBytes;
  }

  TUTTI_INLINE Port port(const Launch& launch) const {
    Shape shape = launch.shapes[fifoClass];
    bool isOut = isSend != (protocol == Simple && link().pulls);
    char* box = isOut ? link().outgoing : link().incoming;
    if (fifoClass == ExchangeLL) box = isOut ? link().outbox : link().inbox;
    if (isMulticast()) box = multicastSlots(launch, shape);
    if (isRemote(seat)) shape.offset = 0;
    return llPort(box + (shape.offset + (number & (depthOf(protocol) - 1)) * shape.slotBytes), number, signature);
  }

  // Where the proxy looks for the label of a send, or null. The flag's release covers a store to it.
  TUTTI_INLINE u64* label() const {
    return isSend && isRemote(seat) ? &outbox()->labels[number % SimpleDepth] : nullptr;
  }

  // Whether a send has a free slot, or a Simple message has arrived. One load serves both, so that
  // the threads of a warp wait side by side.
  TUTTI_INLINE bool poll() const {
    u32& credit = link().credit[fifoClass];
    if (isSend && isCovered(number, credit, protocol)) return true;
    u64 seen = port::loadAcquire(isSend ? &inbox()->consumed[fifoClass] : &ready(inbox())->flag);
    if (isSend) credit = seen;
    return isSend ? isCovered(number, seen, protocol) : seen == flag();
  }

  // Call once the slot is this rank's to touch, and before the barrier that starts the step.
  TUTTI_INLINE Signal open(const Launch& launch, u32 portIndex, bool isLast, u32 sliceBytes) const;
};

TUTTI_OUTLINE void wipe(char* slot, u32 bytes) {
  TUTTI_ROLLED
  for (u32 at = 0; at < bytes; at += sizeof(Pair)) port::storeRelaxed(reinterpret_cast<Pair*>(slot + at), {0, 0});
  port::fence();
}

TUTTI_INLINE Signal Message::open(const Launch& launch, u32 portIndex, bool isLast, u32 sliceBytes) const {
  Port opened = port(launch);
  bool discards = port::HasDiscard && protocol == Simple && !isMulticast() && !launch.comm.readsFar &&
                  sliceBytes >= MinDiscardBytes;
  if (protocol == Simple) opened.firstFlag = discards;
  block().ports[portIndex] = opened;
  block().portSeats[portIndex] = seat;
  if (isMulticast()) port::fenceAlias();
  if (!isSend) {
    uintptr_t credit = reinterpret_cast<uintptr_t>(&outbox()->consumed[fifoClass]) | discards * Signal::IsRelease;
    return {isLast ? credit : 0, number + 1};
  }
  if (protocol == Simple) {
    return {reinterpret_cast<uintptr_t>(&ready(outbox())->flag) | Signal::IsRelease | isMulticast() * Signal::IsAliased,
            flag()};
  }
  if (isWipeDue(number, depthOf(protocol))) wipe(opened.slot, launch.shapes[fifoClass].slotBytes);
  return {};
}

TUTTI_OUTLINE bool awaitStalled(Message message) {
  for (Stall stall{}; !message.poll(); port::pause()) {
    if (!persist(stall, message.seat)) return false;
  }
  return true;
}

// Waits until message.poll() holds, or returns false once the communicator is aborted.
TUTTI_INLINE bool await(const Message& message) {
  TUTTI_ROLLED
  for (u32 polls = 0; !message.poll(); port::pause()) {
    if (++polls == EagerPolls) return awaitStalled(message);
  }
  return true;
}

}  // namespace tutti
