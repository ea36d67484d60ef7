// One direction of a link between nodes: lane, send, Arrived and grant in transport/proxy/link.go, between
// two kernels that use Simple. Frames overtake each other, and credits travel only when they are due.
//
// The receiving kernel's side of the FIFO is as in simple.pml, and the network keeps its contract: a
// message is in its slot before it is reported. So only the sending kernel's stores are delayed.

#define DEPTH 3
#define WRAP 12

#define SLOT(number) (number % DEPTH)
#define OUTGOING(number) SLOT(number)
#define READY(number) (DEPTH + SLOT(number))
#define CELLS (2 * DEPTH)
#define WRITER(cell) 0
#define FLAG(number) (NEXT(number) << 1 | 1)

#include "machine.pml"
#include "credit.pml"

// The sender's node. Its proxy writes granted to the inbox.
byte written, taken, granted;
// The receiver's node.
byte incoming[DEPTH], ready[DEPTH], consumed, arrived, told;
// The network: the DATA of the message that is on its way to each slot, and a bit for each credit that is.
byte messages[DEPTH];
short credits;

active proctype Sender() {
  byte credit, more;
  do
  // A step may need all slots before it fills the first.
  :: if :: more = 0 :: more = DEPTH - 1 fi;
    awaitCredit((written + more) % WRAP, credit, granted);
    atomic { store(OUTGOING(written), DATA(written)); more = 0 };
    atomic { FENCED(0) -> store(READY(written), FLAG(written)); written = NEXT(written) }
  od;
aborted:
}

active proctype Receiver() {
  do
  :: d_step {
      ready[SLOT(consumed)] == DATA(consumed);
      assert(incoming[SLOT(consumed)] == DATA(consumed));
      incoming[SLOT(consumed)] = 0;
      consumed = NEXT(consumed)
    }
  :: isReleased -> break
  od
}

#define IS_IDLE timeout
#define IS_CREDIT_DUE (IS_IDLE || AHEAD(arrived, told) >= DEPTH - 1)
// No frame is overtaken by half the counters' range, which is 2^31 messages.
#define IS_ON_WAY(credit) (credits >> (credit) % WRAP & 1)
#define HAS_STRAGGLER (IS_ON_WAY(consumed + WRAP / 2) || IS_ON_WAY(consumed + WRAP / 2 - 1) || IS_ON_WAY(consumed + WRAP / 2 - 2))

inline tell() { credits = credits | 1 << consumed; told = consumed }

inline deliver(slot) {
  d_step {
    messages[slot] != 0;
    assert(memory[OUTGOING(slot)] == messages[slot] && incoming[slot] == 0);
    incoming[slot] = messages[slot];
    ready[slot] = messages[slot];
    messages[slot] = 0;
    arrived = NEXT(arrived)
  }
}

inline grant(credit) {
  d_step {
    IS_ON_WAY(credit);
    credits = credits & ~(1 << (credit) % WRAP);
    if :: AHEAD((credit) % WRAP, granted) > 0 -> granted = (credit) % WRAP :: else fi
  }
}

// Both proxies and the network.
active proctype Link() {
  // A credit also rides on each message the other way, and goes at once after a long message. Both may cease.
  bool isQuiet;
end:
  do
  :: d_step { memory[READY(taken)] == FLAG(taken) -> messages[SLOT(taken)] = DATA(taken); taken = NEXT(taken) }
  :: deliver(0)
  :: deliver(1)
  :: deliver(2)
  :: d_step { consumed != told && (IS_CREDIT_DUE || !isQuiet) && !HAS_STRAGGLER -> tell() }
  :: d_step { !isQuiet -> isQuiet = true }
  :: grant(told)
  :: grant(told + WRAP - 1)
  :: grant(told + WRAP - 2)
  :: grant(told + WRAP - 3)
  :: grant(told + WRAP - 4)
  :: grant(told + WRAP - 5)
  od
}
