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

// The twin of status.Words.Signature. An unwritten half would pass for one of call 0.
TUTTI_INLINE bool isWhole(Note note) {
  return note.second != 0 && (note.first != 0 || numberOf(note) != 0) && note.first >> 48 == (numberOf(note) & 0xffff);
}

// Tells a rank, which may be this one, what a collective is.
template <class Boxes>
TUTTI_INLINE void postNoteTo(u32 peer, const Communicator& comm, const Call& call, u32 number, Boxes boxes) {
  if (peer >= comm.ranks) return;
  Note* notes = peer == comm.rank ? comm.state->calls : reinterpret_cast<Header*>(boxes.outbox(peer))->calls;
  port::storeRelaxed(notes + number % NoteDepth, makeNote(number, call.what, call.count));
}

// The last threads of the first block tell every rank.
template <class Boxes>
TUTTI_INLINE void postNote(const Communicator& comm, const Call& call, u32 number, Boxes boxes) {
  if (port::block() == 0) postNoteTo(port::threads() - 1 - port::thread(), comm, call, number, boxes);
}

TUTTI_INLINE bool disagree(Note a, Note b) {
  return numberOf(a) == numberOf(b) && isWhole(a) && isWhole(b) && (a.first != b.first || a.second != b.second);
}

TUTTI_INLINE void showMismatch(Mismatch* report, Note mine, Note theirs) {
  port::storeRelaxed(&report->mine, mine);
  port::storeRelaxed(&report->theirs, theirs);
}

// Ranks that disagree on a root may all send and none wait. So after a rooted call each looks at the
// notes that have come, and the later of two such ranks finds the other's.
template <class Boxes>
TUTTI_INLINE void checkNotes(const Communicator& comm, const Call& call, u32 number, Boxes boxes) {
  u32 peer = port::threads() - 1 - port::thread();
  if (port::block() != 0 || peer >= comm.ranks || peer == comm.rank) return;
  Note mine = makeNote(number, call.what, call.count);
  Note theirs = port::loadRelaxed(reinterpret_cast<const Header*>(boxes.inbox(peer))->calls + number % NoteDepth);
  if (disagree(mine, theirs)) showMismatch(&comm.state->status->mismatches[peer], mine, theirs);
}

// Shows the host the oldest call on which two ranks' notes disagree.
TUTTI_INLINE void compareNotes(const Note* mine, const Note* theirs, Mismatch* report) {
  u32 oldest = ~0u;
  TUTTI_ROLLED
  for (u32 i = 0; i < NoteDepth; i++) {
    Note a = port::loadRelaxed(mine + i), b = port::loadRelaxed(theirs + i);
    if (!disagree(a, b) || numberOf(a) > oldest) continue;
    oldest = numberOf(a);
    showMismatch(report, a, b);
  }
}

// Shows the host this rank's notes, and the newest that each rank of the node has left.
TUTTI_OUTLINE void showNotes(State* state) {
  for (u32 seat = 0; seat < state->ranks; seat++) {
    bool isOwn = seat == state->rank;
    const Note* notes = isOwn ? state->calls : reinterpret_cast<Header*>(state->lanes[0].peers[seat].inbox)->calls;
    Note newest{};
    TUTTI_ROLLED
    for (u32 i = 0; i < NoteDepth; i++) {
      Note note = port::loadRelaxed(notes + i);
      if (isOwn) port::storeRelaxed(state->status->calls + i, note);
      bool isNewer = newest.second == 0 || static_cast<int32_t>(numberOf(note) - numberOf(newest)) > 0;
      if (isWhole(note) && isNewer) newest = note;
    }
    port::storeRelaxed(state->status->latest + seat, newest);
  }
}

// Whom a thread waits for. The inbox is the first lane's, or null where another thread or the host compares the notes.
struct Culprit {
  const char* inbox;
  u16 seat;
  bool isTransfer;
};

// Called after each failed poll of a stalled wait; false ends the wait. A report echoes the count
// of departures read before that poll, which proves that a departed peer did not send the message.
TUTTI_INLINE bool report(Stall& stall, State* state, Culprit awaited) {
  u64 now = port::nanoseconds();
  if (stall.since == 0) stall = {now, now, 0};
  if (now - stall.reported < ReportNanoseconds) return true;
  // Showing the notes takes long enough to delay a call, so it is done once in 134 ms.
  if ((now - stall.since) >> 27 != (stall.reported - stall.since) >> 27) showNotes(state);
  stall.reported = now;
  Status* status = state->status;
  u32 seat = awaited.seat, time = u32{awaited.isTransfer} << 31 | ((now - stall.since) >> 20 & 0x7fffffff);
  port::storeRelaxed(&status->waits[seat % MaxRanks], stall.departures << 48 | u64{seat} << 32 | time);
  if (awaited.inbox != nullptr) {
    const Header* header = reinterpret_cast<const Header*>(awaited.inbox);
    if (awaited.isTransfer) compareNotes(state->receives[seat], header->sends, &status->mismatches[seat]);
    compareNotes(state->calls, header->calls, &status->mismatches[seat]);
  }
  stall.departures = port::loadAcquire(&status->departures);
  u64 command = port::loadRelaxed(&status->command);
  if (command == Trap) port::trap();
  return command == Proceed;
}

// report for a block that runs steps. One thread's release ends the waits of all.
TUTTI_INLINE bool persist(Stall& stall, u32 seat) {
  Block& shared = block();
  const char* inbox = isRemote(seat) || port::block() != 0 ? nullptr : shared.lane.peers[seat].inbox;
  if (!shared.isAborted && !report(stall, shared.state, {inbox, static_cast<u16>(seat), shared.isExchange}))
    shared.isAborted = true;
  return !shared.isAborted;
}

}  // namespace tutti
