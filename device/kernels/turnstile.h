// Processes that take turns on a GPU wait for each other in their streams, since a kernel that spins
// keeps the GPU for its whole time slice. A stream waits until its rank's gate is open.
//
// The gates only save time. The kernels behind them still wait for each message, so a gate may be
// opened early, as the host does when a rank is late or the communicator ends.
#pragma once

#include "layout.h"

namespace tutti {

// Closes this rank's gate, and counts its arrival. The last rank to arrive opens all the gates.
TUTTI_INLINE void arrive(const Arrival& arrival) {
  const Communicator& comm = arrival.comm;
  Turnstile* turnstile = arrival.turnstile;
  u64 count = port::loadRelaxed(&turnstile->arrivals[comm.rank]) + 1;
  port::storeRelaxed(&turnstile->gates[comm.rank], 0);
  port::storeRelease(&turnstile->arrivals[comm.rank], count);
  // Of two that write and then look, at least one sees the other: another rank, or the host.
  port::fence();
  bool isLast = true;
  for (u32 rank = 0; rank < comm.ranks; rank++) isLast &= port::loadAcquire(&turnstile->arrivals[rank]) >= count;
  bool isOver = port::loadRelaxed(&comm.state->status->command) != Proceed;
  for (u32 rank = 0; rank < comm.ranks; rank++) {
    if (isLast || (isOver && rank == comm.rank)) port::storeRelaxed(&turnstile->gates[rank], 1);
  }
}

}  // namespace tutti
