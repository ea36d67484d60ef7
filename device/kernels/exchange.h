// Runs a batch's sends and receives on one lane. Each peer and direction has a queue, and a thread
// to mind it. Every turn moves one slice of each queue that is ready, so none holds up another.
#pragma once

#include "move.h"

namespace tutti {

// Moves a cursor to the first transfer from `index` on that uses this lane.
TUTTI_INLINE void seekTransfer(Cursor& cursor, const Transfer* transfers, Queue queue, u32 index) {
  while (index < queue.transfers && port::block() >= transfers[index].lanes) index++;
  cursor.transfer = index;
  cursor.isStarted = false;
}

TUTTI_INLINE void noteTransfer(Note* notes, u32 number, const Transfer& transfer) {
  port::storeRelaxed(notes + number % NoteDepth, makeNote(number, transfer.what, transfer.bytes));
}

// Numbers a transfer. The first lane also notes its size, for a receiver that stalls.
TUTTI_INLINE void startTransfer(Cursor& cursor, const Transfer& transfer, Queue queue) {
  Peer& link = peerAt(queue.seat);
  u32 number = queue.isSend ? ++link.sends : ++link.receives;
  cursor = {u64{port::block()} * transfer.sliceBytes, cursor.transfer, 0, true, {}};
  if (port::block() != 0) return;
  Header* outbox = reinterpret_cast<Header*>(link.outbox);
  Note* notes = queue.isSend           ? outbox->sends
                : isRemote(queue.seat) ? outbox->calls
                                       : block().state->receives[queue.seat];
  noteTransfer(notes, number, transfer);
}

TUTTI_OUTLINE void persistInQueue(Cursor& cursor, u32 seat) { persist(cursor.stall, seat); }

// Describes the queue's next slice as a task, if its slot is ready.
TUTTI_INLINE Signal offerSlice(const Launch& launch, const Transfer* transfers, Queue queue) {
  u32 me = port::thread();
  Cursor& cursor = block().cursors[me];
  const Transfer& transfer = transfers[cursor.transfer];
  if (!cursor.isStarted) startTransfer(cursor, transfer, queue);
  const Peer& link = peerAt(queue.seat);
  Message message = Message::next(queue.seat, u32{ExchangeLL} + transfer.protocol, transfer.protocol, queue.isSend,
                                  numberedSignature(transfer.signature, queue.isSend ? link.sends : link.receives));

  // Once the first line of an LL message is here, its sender needs nobody to write the rest.
  Port slot = message.port(launch);
  bool isLLReceive = message.protocol == LL && !message.isSend;
  if (!(isLLReceive ? carriesFlags(loadLine(slot), slot) : message.poll())) {
    if (++cursor.idleTurns >= EagerPolls) persistInQueue(cursor, queue.seat);
    port::pause();
    return {};
  }
  cursor.idleTurns = 0;
  cursor.stall.since = 0;
  message.counter()++;

  u64 left = transfer.bytes - cursor.position;
  Task task{};
  task.input = transfer.buffer + cursor.position;
  task.output = message.isSend ? nullptr : transfer.buffer + cursor.position;
  task.bytes = left < transfer.sliceBytes ? left : transfer.sliceBytes;
  task.firstPort = me;
  task.receives = !message.isSend;
  task.sends = message.isSend;
  task.localPlace = message.isSend ? 0 : NoSource;
  task.protocol = transfer.protocol;
  block().units[me] = cutIntoUnits(task, reinterpret_cast<uintptr_t>(transfer.buffer) % 16 != 0);
  block().tasks[me] = task;
  if (u64* label = message.label()) announce(label, makeLabel(task, Int8, Sum, 0));

  cursor.position += u64{transfer.lanes} * transfer.sliceBytes;
  if (cursor.position >= transfer.bytes) seekTransfer(cursor, transfers, queue, cursor.transfer + 1);
  return message.open(launch, me, true, transfer.sliceBytes);
}

TUTTI_INLINE bool runExchange(const Launch& launch, const char* batch) {
  u32 me = port::thread();
  const Queue* queues = reinterpret_cast<const Queue*>(batch);
  auto transfers = [&] { return reinterpret_cast<const Transfer*>(batch + queues[me].transfersAt); };
  if (me < launch.count) seekTransfer(block().cursors[me], transfers(), queues[me], 0);
  for (;;) {
    bool isPending = false;
    if (me < launch.count) {
      block().units[me] = 0;
      isPending = block().cursors[me].transfer < queues[me].transfers;
      block().signals[me] = isPending ? offerSlice(launch, transfers(), queues[me]) : Signal{};
    }
    if (!port::barrierAny(isPending)) return true;
    if (!finishStep<false>(launch.count, launch.count)) return false;
  }
}

}  // namespace tutti
