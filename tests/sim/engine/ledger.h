// What the processes of one machine share: byte counts, and the use of multiprocessors.
#pragma once

#include "engine/machine.h"

namespace sim::ledger {

// How bytes came to cross a link. Polled bytes are those of relaxed and acquiring loads, and Signalled
// bytes those of relaxed and releasing stores of one word.
enum Cause { Stored, Loaded, Polled, Copied, Signalled, Causes };

void count(Cause cause, int from, int to, u64 bytes);

// A block takes Multiprocessor / (blocks that fit on one) of its GPU.
constexpr u32 Multiprocessor = 720720;

// Makes a block resident if there is room. Only under MPS do other processes' blocks take room.
bool claimRoom(int gpu, u32 share);
void returnRoom(int gpu, u32 share);

// A number that changes whenever a block anywhere moves data or ends.
u64 activity();
void noteActivity();

}  // namespace sim::ledger
