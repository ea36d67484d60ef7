// One LL or LL128 FIFO: Message::open in device/kernels/fifo.h, and Share::receive in move.h.
// Messages differ in length, so a line may stay in its slot while the flags wrap.

#define DEPTH 2
#define WRAP 8
#define LINES 2

#define LINE(number, i) (number % DEPTH * LINES + i)
#define CONSUMED (DEPTH * LINES)
#define CELLS (CONSUMED + 1)
#define WRITER(cell) (cell == CONSUMED)

#include "machine.pml"
#include "agree.pml"
#include "credit.pml"
#include "lines.pml"

// The end of a short chunk gives empty messages, with which the receiver may run ahead. A run of them is
// far shorter than the wipe's period: here it is one.
inline agreeOnLines(me) { agree(me, lines, (lines == 0), LINES) }

active proctype Sender() {
  byte number, credit, lines;
  do
  :: agreeOnLines(0);
    awaitCredit(number, credit, memory[CONSUMED]);
    if
    :: atomic { IS_WIPE_DUE(number) -> store(LINE(number, 0), 0); store(LINE(number, 1), 0) }; FENCED(0)
    :: !IS_WIPE_DUE(number)
    fi;
    atomic {
      if :: lines > 0 -> store(LINE(number, 0), DATA(number)) :: else fi;
      if :: lines > 1 -> store(LINE(number, 1), DATA(number)) :: else fi;
      number = NEXT(number)
    }
  od;
aborted:
}

#define AWAITS(i) (i < lines && !(read >> i & 1))
#define THREAD(i) d_step { AWAITS(i) && CARRIES_FLAG(LINE(number, i), number) -> consume(LINE(number, i), number); read = read | 1 << i }

active proctype Receiver() {
  byte number, lines, read;
  do
  :: agreeOnLines(1);
    do
    :: THREAD(0)
    :: THREAD(1)
    :: isReleased -> goto aborted
    :: atomic { !AWAITS(0) && !AWAITS(1) -> store(CONSUMED, NEXT(number)); number = NEXT(number); read = 0; break }
    od
  od;
aborted:
}
