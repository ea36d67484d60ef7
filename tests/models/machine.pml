// What the models share: memory that stores reach out of order, counters that wrap, and the abort.
// A model defines CELLS, WRITER(cell) as 0 or 1, and WRAP before it includes this.

#define NEXT(number) ((number + 1) % WRAP)
// The signed difference of two counters, as in int32(a - b).
#define AHEAD(a, b) ((a + WRAP + WRAP / 2 - (b)) % WRAP - WRAP / 2)

// Data is its message's number plus one. The model alone adds SPENT once it has been read, so that old
// data never equals new, however often the counters have wrapped.
#define DATA(number) (number + 1)
#define SPENT 64

byte memory[CELLS];
chan onWay[CELLS] = [2] of { byte };
byte unlanded[2];

// Stores to one cell keep their order, and no others do. These must be the first processes.
active [CELLS] proctype Cell() {
end:
  do
  :: d_step { onWay[_pid]?memory[_pid]; unlanded[WRITER(_pid)]-- }
  od
}

inline store(cell, value) { atomic { onWay[cell]!value; unlanded[WRITER(cell)]++ } }

// As a statement, this is a fence.
#define FENCED(writer) (unlanded[writer] == 0)

inline consume(cell, number) {
  assert(memory[cell] == DATA(number));
  memory[cell] = memory[cell] | SPENT
}

// The monitor's command, which may come at any time or never. From then on any wait may end, so either
// end may stop while the other goes on. Without it the ends run for ever, and to block is a deadlock.
bool isReleased;

active proctype Monitor() {
  if
  :: isReleased = true
  :: skip
  fi
}
