// One Simple FIFO: Message::open and send in device/kernels/fifo.h, and finishStep in move.h.
// Receivers get each message whole, once and in order. No slot is written before it has been read.

#define DEPTH 2
#define WRAP 8
#define PACKS 2

#define PACK(number, i) (number % DEPTH * PACKS + i)
#define READY(number) (DEPTH * PACKS + number % DEPTH)
#define CONSUMED (DEPTH * PACKS + DEPTH)
#define CELLS (CONSUMED + 1)
#define WRITER(cell) (cell == CONSUMED)

// The low half of a flag is its call's signature, which is the same throughout one long call.
#define FLAG(number) (NEXT(number) << 1 | 1)

#include "machine.pml"
#include "credit.pml"

active proctype Sender() {
  byte number, credit;
  do
  :: awaitCredit(number, credit, memory[CONSUMED]);
    atomic { store(PACK(number, 0), DATA(number)); store(PACK(number, 1), DATA(number)) };
    // The step's other links may abort it while its data moves.
    if
    :: isReleased -> goto aborted
    :: atomic { FENCED(0) -> store(READY(number), FLAG(number)); number = NEXT(number) }
    fi
  od;
aborted:
}

active proctype Receiver() {
  byte number;
  do
  :: memory[READY(number)] == FLAG(number) ->
    d_step { consume(PACK(number, 0), number) };
    d_step { consume(PACK(number, 1), number) };
    atomic { store(CONSUMED, NEXT(number)); number = NEXT(number) }
  :: isReleased -> break
  od
}
