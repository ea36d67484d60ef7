// Kernels for the simulated driver's own tests. `mode` plants a fault in those that can have one.
#include "port.h"

using namespace tutti;

struct Arguments {
  char* data;
  u64* flag;
  u32* result;
  u32 mode;
};

#define KERNEL(name) TUTTI_KERNEL(name, 512, 1, Arguments, arguments)

namespace {

// Enough that a delay which strikes half the stores is never missed.
constexpr u32 Rounds = 32;

Pack<4>* packOf(const Arguments& arguments, u32 round = 0) {
  return reinterpret_cast<Pack<4>*>(arguments.data) + round * port::threads() + port::thread();
}

void awaitFlag(const u64* flag, u64 value) {
  while (port::loadAcquire(flag) < value) port::pause();
}

}  // namespace

KERNEL(store) { port::storeOnce(packOf(arguments), Pack<4>{{arguments.mode, 0, 0, 0}}); }

KERNEL(load) {
  Pack<4> pack;
  port::loadOnce(pack, packOf(arguments));
  *arguments.result = pack.word[0];
}

KERNEL(loadPlain) { *arguments.result = *reinterpret_cast<u32*>(arguments.data); }

KERNEL(increment) { port::countLocal(arguments.result); }

KERNEL(trap) { port::trap(); }

KERNEL(awaitThenIncrement) {
  port::awaitPredecessor();
  port::countLocal(arguments.result);
}

KERNEL(splitWarp) { port::thread() % 2 ? port::barrier() : port::warpBarrier(); }

// Each block waits until `mode` blocks, of any launch, have arrived.
KERNEL(meet) {
  if (port::thread() == 0) port::countLocal(reinterpret_cast<u32*>(arguments.flag));
  awaitFlag(arguments.flag, arguments.mode);
}

enum Ordering { Released, Fenced, NoRelease, NoBarrier };

// Writes each round's data, and then its number to the flag.
KERNEL(publish) {
  for (u32 round = 1; round <= Rounds; round++) {
    port::storeSlot(packOf(arguments, round), {{round, round, round, round}});
    if (arguments.mode != NoBarrier) port::barrier();
    if (port::thread() == 0) {
      if (arguments.mode == Fenced) port::fence();
      bool releases = arguments.mode == Released || arguments.mode == NoBarrier;
      releases ? port::storeRelease(arguments.flag, round) : port::storeRelaxed(arguments.flag, round);
    }
    port::pause();
    port::barrier();
  }
}

// Counts the packs that were late for their flag.
KERNEL(consume) {
  for (u32 round = 1; round <= Rounds; round++) {
    awaitFlag(arguments.flag, round);
    Pack<4> pack;
    port::loadSlot(pack, packOf(arguments, round));
    if (pack.word[0] != round || pack.word[3] != round) port::countLocal(arguments.result);
  }
}

KERNEL(writeLines) {
  for (u64 round = 1; round <= Rounds; round++) {
    port::storeRelaxed(reinterpret_cast<Pair*>(packOf(arguments, round)), {round << 32 | round, round << 32 | round});
    port::pause();
  }
}

// Takes the last word of each 128 bytes as their flag. Counts the torn lines, then the torn words.
KERNEL(readLines) {
  for (u64 round = 1; round <= Rounds; round++) {
    u64 expected = round << 32 | round;
    Pair pair;
    for (;; port::pause()) {
      pair = port::loadRelaxed(reinterpret_cast<Pair*>(packOf(arguments, round)));
      if (pair.first != 0 && pair.first != expected) port::countLocal(arguments.result + 1);
      if (!port::warpAny(port::thread() % 8 == 7 && pair.second != expected)) break;
    }
    if (pair.first != expected) port::countLocal(arguments.result);
  }
}

// Replaces every member's data by the sum, for the type that `mode` picks.
KERNEL(sumMulticast) {
  Pack<4> sum;
  (arguments.mode == 0   ? port::loadSumFloat
   : arguments.mode == 1 ? port::loadSumHalf
                         : port::loadSumBfloat)(sum, packOf(arguments));
  port::storeMulticast(packOf(arguments), sum);
}

// Gives four results for each of `mode` floats: as half, bfloat, e4m3 and e5m2.
KERNEL(narrow) {
  for (u32 i = port::thread(); i < arguments.mode; i += port::threads()) {
    float value = reinterpret_cast<float*>(arguments.data)[i];
    u32* results = arguments.result + 4 * i;
    results[0] = port::toHalves(value, 0);
    results[1] = port::toBfloats(value, 0);
    results[2] = port::toE4m3s(value, 0);
    results[3] = port::toE5m2s(value, 0);
  }
}

// Gives two results for each 16 bits: as a half, and their low byte as an e4m3.
KERNEL(widen) {
  for (u32 bits = port::thread(); bits < 1 << 16; bits += port::threads()) {
    arguments.result[2 * bits] = port::fromFloat(port::halfToFloat(bits));
    arguments.result[2 * bits + 1] = port::fromFloat(port::e4m3ToFloat(bits));
  }
}
