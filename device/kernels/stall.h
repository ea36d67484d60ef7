// The slow path of every wait. A stalled thread tells the host whom it waits for, and obeys the
// host's command; the host alone decides that a call has failed.
#pragma once

#include "block.h"

namespace tutti {

// Polls before a wait takes the slow path.
constexpr u32 EagerPolls = 1024;
constexpr u64 ReportNanoseconds = 10'000'000;

// Each half of a note holds the call's number, so that a torn note is never taken for a whole one.
TUTTI_INLINE Note makeNote(u32 number, u32 what, u64 count) {
  return {u64{number} << 48 | count, u64{number} << 32 | what};
}

TUTTI_INLINE u32 numberOf(Note note) { return note.second >> 32; }
TUTTI_INLINE bool isWhole(Note note) { return note.first >> 48 == (numberOf(note) & 0xffff); }

// Shows the host the oldest call on which two ranks' notes disagree.
TUTTI_INLINE void compareNotes(const Note* mine, const Note* theirs, u32 newest, Mismatch* report) {
  TUTTI_ROLLED
  for (u32 age = 1; age <= NoteDepth; age++) {
    u32 index = (newest + age) % NoteDepth;
    Note a = port::loadRelaxed(mine + index), b = port::loadRelaxed(theirs + index);
    if (numberOf(a) != numberOf(b) || !isWhole(a) || !isWhole(b)) continue;
    if (a.first == b.first && a.second == b.second) continue;
    port::storeRelaxed(&report->mine, a);
    port::storeRelaxed(&report->theirs, b);
    return;
  }
}

// Called after each failed poll of a stalled wait; false ends the wait. A report echoes the count
// of departures read before that poll, which proves that a departed peer did not send the message.
TUTTI_INLINE bool persist(Stall& stall, u32 peer) {
  Block& shared = block();
  if (shared.isAborted) return false;
  u64 now = port::nanoseconds();
  if (stall.since == 0) stall = {now, now, 0};
  if (now - stall.reported < ReportNanoseconds) return true;
  stall.reported = now;

  State* state = shared.state;
  Status* status = state->status;
  port::storeRelaxed(&status->waits[peer], stall.departures << 32 | static_cast<u32>((now - stall.since) >> 20));
  if (port::block() == 0) {
    const Peer& link = shared.lane.peers[peer];
    const Header* header = reinterpret_cast<const Header*>(link.inbox);
    compareNotes(state->receives[peer], header->sends, link.receives, &status->mismatches[peer]);
    compareNotes(state->calls, header->calls, shared.lane.calls, &status->mismatches[peer]);
  }
  stall.departures = port::loadAcquire(&status->departures);
  u64 command = port::loadRelaxed(&status->command);
  if (command == Trap) port::trap();
  if (command == Release) shared.isAborted = true;
  return command == Proceed;
}

}  // namespace tutti
