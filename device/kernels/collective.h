// Runs one call's program on one lane. The lane takes every call.lanes-th slice of each chunk. In
// each tick it runs all the steps; an operation with lag k works on the slice begun k ticks ago.
#pragma once

#include "direct.h"
#include "move.h"
#include "scales.h"

namespace tutti {

// The place of the current tick.
struct Tick {
  u64 position;    // of the newest slice within its chunk
  u32 activeLags;  // bit k: a slice was begun k ticks ago
};

// Lets the input come in from memory while the step waits for its links.
TUTTI_INLINE void prefetchInput(const Task& task) {
  constexpr u32 MinBytes = 4096, MaxBytes = 64 << 10;
  if (task.localPlace == NoSource || task.bytes < MinBytes) return;
  u32 head = -reinterpret_cast<uintptr_t>(task.input) & 15, bytes = (task.bytes - head) & ~15u;
  port::prefetch(task.input + head, bytes < MaxBytes ? bytes : MaxBytes);
}

// A cell of this lane's scratch. Only this block touches it, so the barriers between steps order its use.
TUTTI_INLINE char* cellAt(const Call& call, const char* code, u32 cell) {
  Scratch scratch = *reinterpret_cast<const Scratch*>(code + call.programs * sizeof(Entry));
  return reinterpret_cast<char*>(scratch.at + u64{port::block()} * scratch.laneBytes + cell * scratch.cellBytes);
}

TUTTI_INLINE void describeTask(const Launch& launch, const Call& call, const char* code, Op op, Tick tick, u32 index) {
  u32 lag = op.flags >> Op::LagShift;
  u64 position = tick.position - u64{lag * call.lanes} * call.sliceBytes;
  int64_t inChunk = call.chunkBytes - position;
  int64_t inBuffer = call.bytes - op.extentChunk * call.chunkBytes - position;
  int64_t left = inChunk < inBuffer ? inChunk : inBuffer;

  Task task;
  task.bytes = !(tick.activeLags >> lag & 1) || left < 0 ? 0 : left < call.sliceBytes ? left : call.sliceBytes;
  task.input = (op.flags & Op::ReadsOutput ? call.output : call.input) + op.sourceChunk * call.chunkBytes + position;
  task.output = op.flags & Op::WritesOutput ? call.output + op.outputChunk * call.chunkBytes + position : nullptr;
  task.firstPort = op.firstLink;
  task.receives = op.receives;
  task.sends = op.sends;
  task.localPlace = op.localPlace;
  task.protocol = call.protocol;
  task.multicasts = op.flags & Op::Multicasts;
  task.isReduction = op.localPlace != NoSource && (op.receives > 0 || (call.isLocal && isScaled(call)));
  if (op.extras != 0) {
    if (op.extras & Op::ReadsScratch) task.input = cellAt(call, code, op.sourceChunk);
    if (op.extras & Op::WritesScratch) task.output = cellAt(call, code, op.outputChunk);
    if (op.extras & Op::Scales) task.isReduction = isScaled(call);
  }
  if (task.output == task.input && op.localPlace != NoSource && !task.isReduction) task.output = nullptr;
  if (task.output == nullptr && task.sends == 0) task.bytes = 0;
  prefetchInput(task);
  task.divisor = call.scaling == Divided && op.flags & Op::Final ? launch.jobRanks : 0;
  block().units[index] = cutIntoUnits(task, call.isMisaligned);
  task.localScale = !isScaled(call) || op.flags & Op::ReadsOutput ? unitScale(call.type) : ownScale(call);
  block().tasks[index] = task;
  block().arithmetic = {call.type, call.fold, isScaled(call)};
}

// A rank's scale travels with its Simple messages, so that the rank which sums them rounds once.
// The other protocols serve only scales that are the same on every rank.
TUTTI_INLINE void shareScale(const Call& call, const Message& message, Link link) {
  if (message.isSend) {
    if (call.protocol == Simple) port::storeRelaxed(&message.ready(message.outbox())->scale, ownScale(call));
  } else if (!link.isRaw) {
    block().scales[port::thread()] = unitScale(call.type);
  } else {
    block().scales[port::thread()] =
        call.protocol != Simple ? call.scalar : port::loadRelaxed(&message.ready(message.inbox())->scale);
  }
}

// The messages of a step that go before a link's in this tick: the sum of the active lags' counts.
TUTTI_INLINE u32 messagesBefore(Link link, Tick tick) {
  u32 activeCounts = (((tick.activeLags & 7) * 0x49 & 0x111) | (tick.activeLags & 8) << 9) * 15;
  return (link.earlier & activeCounts) * 0x1111 >> 12 & 15;
}

// Describes this thread's send to the proxy, once the step's tasks are there.
TUTTI_INLINE u64 labelOf(const Call& call, Link link, Tick tick) {
  const Task* task = block().tasks;
  TUTTI_ROLLED
  while (port::thread() >= u32{task->firstPort} + task->receives + task->sends) task++;
  u64 position = tick.position - u64{(link.lags >> Op::LagShift) * u32{call.lanes}} * call.sliceBytes;
  // The next lane that runs the same program.
  u32 next = port::block() + call.programs;
  bool isLast = next >= call.lanes || position + u64{call.programs} * call.sliceBytes >= call.chunkBytes;
  return makeLabel(*task, call.type, call.fold, isLast ? port::block() % call.programs : next);
}

// The first threads take a link each, and the last ones an operation.
TUTTI_INLINE bool runStep(const Launch& launch, const Call& call, const char* code, Step step, Tick tick, u32 number) {
  u32 me = port::thread(), fromEnd = port::threads() - 1 - me;
  const Link* links = reinterpret_cast<const Link*>(code + step.linksAt);
  if (fromEnd < step.ops) {
    describeTask(launch, call, code, reinterpret_cast<const Op*>(links + step.links)[fromEnd], tick, fromEnd);
  }
  u64* label = nullptr;
  u32* counter = nullptr;
  u32 counted = 0;
  if (me < step.links) {
    Signal& signal = block().signals[me];
    signal.at = 0;
    Link link = links[me];
    if (link.multicast >= Held) {
      char* slice = link.multicast == Held ? cellAt(call, code, link.seat) : directSlice(call, link, tick.position);
      block().ports[me] = {slice, 0, 0};
      block().scales[me] = link.isRaw ? call.scalar : unitScale(call.type);
    } else if (tick.activeLags >> (link.lags >> Op::LagShift) & 1) {
      u32 fifoClass = link.multicast != 0 ? link.multicast : CollectiveLL + call.protocol;
      Message message =
          Message::next(link.seat, fifoClass, call.protocol, link.isSend, numberedSignature(call.signature, number));
      message.number += messagesBefore(link, tick);
      bool isLast = (link.lags & tick.activeLags) == 0;
      if ((message.protocol != Simple && !message.isSend) || await(message)) {
        signal = message.open(launch, me, isLast, call.sliceBytes);
        label = message.label();
        if (isScaled(call)) shareScale(call, message, link);
      }
      if (isLast) counter = &message.counter();
      counted = message.number + 1;
    }
  }
  if (port::barrierAny(block().isAborted)) return false;
  if (counter != nullptr) *counter = counted;
  if (label != nullptr) announce(label, labelOf(call, links[me], tick));
  return finishStep<true>(step.ops, step.links);
}

// The boxes of a lane that has been loaded.
struct LaneBoxes {
  TUTTI_INLINE u32 lane() const { return port::block(); }
  TUTTI_INLINE u32 laneOffset() const { return 0; }
  TUTTI_INLINE char* inbox(u32 peer) const { return block().lane.peers[peer].inbox; }
  TUTTI_INLINE char* outbox(u32 peer) const { return block().lane.peers[peer].outbox; }
};

// Reduce, Broadcast, Gather and Scatter, by their numbers in coll.Kind.
TUTTI_INLINE bool isRooted(const Call& call) { return 0b1101010 >> (call.what >> 28) & 1; }

// Whether the call takes a number: it has peers, and has not begun in an earlier launch.
TUTTI_INLINE bool isNew(const Call& call) { return !call.isLocal && call.onlyTick <= 1; }

TUTTI_INLINE Tick nextTick(const Call& call, Entry entry, Tick tick) {
  u64 position = tick.position + u64{call.lanes} * call.sliceBytes;
  return {position, (tick.activeLags << 1 | (position < call.chunkBytes)) & ((2 << entry.maxLag) - 1)};
}

// `number` counts the calls that this lane has served, this one included.
TUTTI_INLINE bool runCall(const Launch& launch, const char* batch, Call& call, u32 number) {
  if (isNew(call)) postNote(launch.comm, call, number, LaneBoxes{});
  if (isNew(call) && launch.remoteStatus != nullptr && port::block() == 0 && port::thread() == port::threads() - 1) {
    port::storeRelaxed(launch.remoteStatus->calls + number % NoteDepth, makeNote(number, call.what, call.count));
  }
  if (call.directAt != 0 && !negotiate(call, number)) return false;
  if (call.burst != 0) {
    // A stream follows in a launch of its own.
    if (port::thread() == 0) block().state->lanes[port::block()].hasRunDirect = call.directAt != Declines;
    if (call.directAt == Declines) return true;
  }
  const char* code = batch + call.codeAt;
  if (call.isResident) code = *reinterpret_cast<const char* const*>(code);
  Entry entry = reinterpret_cast<const Entry*>(code)[call.programs == 1 ? 0 : port::block() % call.programs];
  Tick tick{u64{port::block()} * call.sliceBytes, 1};
  TUTTI_ROLLED
  for (u32 earlier = 1; earlier < call.onlyTick; earlier++) tick = nextTick(call, entry, tick);
  do {
    TUTTI_ROLLED
    for (u32 step = 0; step < entry.steps; step++) {
      if (!runStep(launch, call, code, reinterpret_cast<const Step*>(code + entry.stepsAt)[step], tick, number))
        return false;
    }
    tick = nextTick(call, entry, tick);
    // This is read anew, since a register that lasts through the steps would spill another.
    if (call.programs > 1 && reinterpret_cast<const Entry*>(code)->rotates) {
      entry = reinterpret_cast<const Entry*>(code)[tick.position / call.sliceBytes % call.programs];
    }
  } while (tick.activeLags != 0 && call.onlyTick == 0);
  if (call.directAt > Declines) return conclude();
  if (!call.isLocal && isRooted(call)) checkNotes(launch.comm, call, number, LaneBoxes{});
  return true;
}

}  // namespace tutti
