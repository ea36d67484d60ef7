// Runs consecutive tiny bursts at once: 32 threads take each row. They count as calls of the first lane,
// whichever block runs them.
#pragma once

#include "burst.h"

namespace tutti {

struct WaveBoxes {
  const Wave& wave;
  TUTTI_INLINE u32 lane() const { return 0; }
  TUTTI_INLINE u32 laneOffset() const { return 0; }
  TUTTI_INLINE char* inbox(u32 peer) const { return wave.inboxes[peer]; }
  TUTTI_INLINE char* outbox(u32 peer) const { return wave.outboxes[peer]; }
};

TUTTI_INLINE Call expand(const TinyCall& tiny, const Wave& wave) {
  Call call{};
  call.input = tiny.input;
  call.output = tiny.output;
  call.bytes = call.chunkBytes = tiny.bytes;
  call.scalar = wave.factors[tiny.type == Float64];
  call.count = tiny.count;
  call.what = tiny.what;
  call.signature = tiny.signature;
  call.type = tiny.type;
  call.fold = tiny.fold;
  call.scaling = tiny.scaling;
  call.isMisaligned =
      (reinterpret_cast<uintptr_t>(tiny.input) | reinterpret_cast<uintptr_t>(tiny.output) | tiny.bytes) % 8 != 0;
  call.burst = tiny.burst;
  call.rows = 1;
  return call;
}

// The counts are those from before the wave. False means aborted.
TUTTI_INLINE bool runRow(const Wave& wave, Counts counts, bool wasAborted) {
  u32 position = 8 * (port::block() * port::threads() + port::thread()), row = position / TinyRowBytes;
  if (row >= wave.rows) return true;
  u32 index = wave.callOf[row], at = position - wave.firstRow[index] * TinyRowBytes;
  Call call = expand(wave.calls[index], wave);
  counts.calls += index;
  counts.rows += wave.firstRow[index];
  postNoteTo(at / 8, wave.comm, call, counts.calls + 1, WaveBoxes{wave});
  return Burst<MaxBurstRanks, AnyBurst, WaveBoxes>{{wave.comm, call}, {wave}, at}.run(counts, wasAborted);
}

// One thread of each block calls it when that is done. The first block moves the counts on, once no
// other can still read them. All are resident, and none waits for it.
TUTTI_INLINE void leaveWave(const Wave& wave, Counts counts) {
  State* state = wave.comm.state;
  if (port::block() != 0) return port::countLocal(reinterpret_cast<u32*>(&state->waveBlocks));
  while (port::loadRelaxed(&state->waveBlocks) != wave.blocks - 1) port::pause();
  port::storeRelaxed(&state->waveBlocks, 0);
  counts.calls += wave.count;
  counts.rows += wave.rows;
  state->lanes[0].counts = counts;
}

}  // namespace tutti
