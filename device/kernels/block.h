// What the threads of a block share. A block serves one lane, one step at a time: a few threads
// wait for the step's messages and describe its work here, all threads move the data, and a few
// others signal.
#pragma once

#include "layout.h"

namespace tutti {

constexpr int MaxPorts = 4 * MaxRanks;
constexpr int MaxTasks = 2 * MaxRanks;
// The largest unit that is not a plain copy: four rows.
constexpr u32 BounceBytes = 4 * 16 * port::WarpSize;

// The slot of one message. With LL, its lines must carry these two flags. With Simple, the first says
// whether to discard the lines that have been read.
struct alignas(16) Port {
  char* slot;
  u32 firstFlag, secondFlag;
};

// One operation on one slice. Its receives, then its sends, are consecutive ports.
struct alignas(8) Task {
  const char* input;  // the local source
  char* output;       // the local destination, or null
  u32 bytes;
  u8 firstPort, receives, sends, localPlace;
  u8 rowShift;  // a warp takes 1 << rowShift rows at a time
  Protocol protocol;
  bool isRagged;  // the local buffers cannot be accessed in whole, aligned packs
  bool isReduction;
  bool multicasts;  // its messages are summed, and spread, by the switch
  u16 divisor;      // for integer averages, else 0
  u64 localScale;
};

// A store to a peer that is due once the step's data has moved.
struct alignas(16) Signal {
  static constexpr uintptr_t IsRelease = 1, IsAliased = 2;

  uintptr_t at;  // with the bits above, or 0 for none
  u64 value;
};

// The arithmetic of the current call.
struct alignas(4) Arithmetic {
  Type type;
  Fold fold;
  bool isScaled;
};

// How long a thread has waited for a peer.
struct Stall {
  u64 since, reported, departures;
};

// How far a queue of sends or receives has got.
struct Cursor {
  u64 position;
  u32 transfer, idleTurns;
  bool isStarted;
  Stall stall;
};

struct Block {
  Lane lane;
  State* state;
  volatile u32 isAborted;
  u8 rank, nodeRanks;
  bool readsFar, isExchange;
  Arithmetic arithmetic;
  Task tasks[MaxTasks];
  u16 units[MaxTasks];
  Port ports[MaxPorts];
  Signal signals[MaxPorts];
  u64 scales[MaxPorts];
  u16 portSeats[MaxPorts];
  union {
    alignas(16) char batch[MaxCallBytes];
    struct {
      alignas(16) char inlineBatch[InlineBytes];
      Cursor cursors[MaxTasks];
    };
  };
  alignas(16) char bounce[MaxThreads / port::WarpSize][BounceBytes];
};

TUTTI_INLINE Block& block() { return port::shared<Block>(); }

// The first seats are loaded with the lane. The others stay in the state's pages.
TUTTI_INLINE Peer& peerAt(u32 seat) {
  if (seat < MaxRanks) return block().lane.peers[seat];
  return block().state->pages[seat / PageSeats][port::block() * PageSeats + seat % PageSeats];
}

// Whether the proxy stands at the other end of a seat's link.
TUTTI_INLINE bool isRemote(u32 seat) { return seat >= block().nodeRanks; }

}  // namespace tutti
