// Bursts between two ranks: Burst::run in device/kernels/burst.h. There are no credits, and no barrier
// within a call. Each of a rank's threads keeps to one line.
//
// The two directions are alike, so only rank 0's stores are delayed, and only its lines go stale. Rank 1's
// land at once, and are cleared as they are read.

#define DEPTH 2
#define WRAP 8
#define LINES 2

#define LINE(number, i) (number % DEPTH * LINES + i)
#define CELLS (DEPTH * LINES)
#define WRITER(cell) 0

#include "machine.pml"
#include "agree.pml"
#include "lines.pml"

byte answers[CELLS];

// Calls 0 and 1 have one line, and the others two. 1 and 3 have two rounds. In the last two, data flows only
// from rank 0, or only from rank 1.
#define CALLS 6
#define ROOTED 4
#define ROUNDS (1 + (call == 1 || call == 3))
#define EXISTS(i) (i == 0 || call >= 2)
#define HAS_LINE(from, i) (EXISTS(i) && (call < ROOTED || call == ROOTED + from || i == 0))

// A thread sends and then receives in each round.
#define ROUND(i) ((bursts + steps[i] / 2) % WRAP)
#define IS_DONE(i) (!EXISTS(i) || steps[i] == 2 * ROUNDS)
#define WIPES(i) (rank == 0 && i == 0 && IS_WIPE_DUE(ROUND(0)) && !HAS_LINE(0, 1))
#define HAS_ARRIVED(i) (rank == 1 -> CARRIES_FLAG(LINE(ROUND(i), i), ROUND(i)) : answers[LINE(ROUND(i), i)] == DATA(ROUND(i)))

inline send(i) {
  atomic {
    !IS_DONE(i) && steps[i] % 2 == 0;
    if
    :: HAS_LINE(rank, i) && rank == 0 -> store(LINE(ROUND(i), i), DATA(ROUND(i)))
    :: HAS_LINE(rank, i) && rank == 1 -> answers[LINE(ROUND(i), i)] = DATA(ROUND(i))
    :: else
    fi;
    if :: WIPES(i) -> store(LINE(ROUND(0), 1), 0) :: else fi;
    steps[i]++
  }
}

inline receive(i) {
  d_step {
    steps[i] % 2 == 1 && (!WIPES(i) || FENCED(0)) && (!HAS_LINE(1 - rank, i) || HAS_ARRIVED(i));
    if
    :: HAS_LINE(1 - rank, i) && rank == 1 -> consume(LINE(ROUND(i), i), ROUND(i))
    :: HAS_LINE(1 - rank, i) && rank == 0 -> answers[LINE(ROUND(i), i)] = 0
    :: else
    fi;
    steps[i]++
  }
}

active [2] proctype Rank() {
  byte rank = _pid % 2, bursts, call, steps[LINES];
  do
  :: agree(rank, call, 0, CALLS - 1);
    do
    :: send(0)
    :: send(1)
    :: receive(0)
    :: receive(1)
    :: isReleased -> goto aborted
    :: atomic { IS_DONE(0) && IS_DONE(1) -> bursts = (bursts + ROUNDS) % WRAP; call = 0; steps[0] = 0; steps[1] = 0; break }
    od
  od;
aborted:
}
