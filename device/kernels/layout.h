// Memory that the kernels share with Go. The Go twins, which carry the field comments, are in
// transport/fifo, core/status, device/program and device/gpu; a test compares the two sides.
#pragma once

#include "port.h"

namespace tutti {

constexpr int MaxRanks = 32;
constexpr int MaxThreads = 512;

// transport/fifo

enum Protocol : u8 { LL, Simple, LL128 };

// The first classes of each kind of traffic are in the order of their protocols.
enum Class : u8 {
  CollectiveLL,
  CollectiveSimple,
  CollectiveLL128,
  ExchangeLL,
  ExchangeSimple,
  Summed,
  Spread,
  Classes
};

constexpr u32 SimpleDepth = 4;
constexpr u32 LLDepth = 8;
constexpr u32 BurstDepth = 2;
constexpr u32 NoteDepth = 128;
constexpr u32 TinyRowBytes = 256, RingRows = 256;
constexpr int StreamRowBytes = 448;

using Note = Pair;

struct Ready {
  u64 flag, scale;
};

struct Offer {
  u64 flag, input, output, done;
};

struct Header {
  u64 consumed[Classes];
  Ready ready[Classes][SimpleDepth];
  u64 labels[SimpleDepth];
  alignas(16) Offer offer;
  Pair scale;
  Note calls[NoteDepth];
  Note sends[NoteDepth];
};

struct Shape {
  u32 offset, slotBytes;
};

struct alignas(16) Peer {
  char* inbox;
  char* outbox;
  u32 sent[Classes];
  u32 received[Classes];
  u32 credit[Classes];
  u32 sends, receives;
  u16 pulls, offers;
  char* incoming;
  char* outgoing;
};

// core/status

constexpr u32 MaxLanes = 256, ProxySeat = 0xffff;

enum Command : u64 { Proceed, Release, Trap };

struct Mismatch {
  Note mine, theirs;
};

struct Status {
  u64 command;
  u64 departures;
  u64 waits[MaxRanks];
  Mismatch mismatches[MaxRanks];
  Note calls[NoteDepth];
  Note latest[MaxRanks];
  u64 sent[MaxLanes];
};

struct Turnstile {
  u64 arrivals[MaxRanks], gates[MaxRanks];
};

// device/program

constexpr u8 NoSource = 0xff;
constexpr u8 Held = Classes, DirectLink = Held + 1;

struct alignas(4) Op {
  enum Flag : u8 { ReadsOutput = 1, WritesOutput = 2, Final = 4, Multicasts = 8 };
  enum Extra : u8 { ReadsScratch = 1, WritesScratch = 2, Scales = 4 };
  static constexpr int LagShift = 4;

  u8 firstLink, receives, sends, localPlace;
  u8 flags, extras;
  u16 sourceChunk, outputChunk, extentChunk;
};

struct alignas(8) Link {
  u16 seat;
  u8 isSend, isRaw, lags;
  u8 multicast;
  u16 earlier;
};

struct alignas(16) Entry {
  u32 stepsAt, steps, maxLag, rotates;
};

struct alignas(16) Scratch {
  u64 at;
  u32 laneBytes, cellBytes;
};

struct alignas(8) Step {
  u32 linksAt;
  u8 ops, links;
};

// device/gpu

enum Type : u8 { Int8, Uint8, Int32, Uint32, Int64, Uint64, Float16, Float32, Float64, Bfloat16, E4m3, E5m2 };
enum Fold : u8 { Sum, Prod, Max, Min };
enum Scaling : u8 { Unscaled, ByFactor, ByElement, ByElementAt, Divided };

enum Stage : u8 { Spreads = 1, Scatters = 2, Reduces = 4, Gathers = 8, FromRoot = 16, ToRoot = 32 };

struct alignas(16) Call {
  char* input;
  char* output;
  u64 bytes, chunkBytes;
  u64 scalar, count;
  u32 what, signature, sliceBytes;
  u16 codeAt, directAt, lanes;
  u8 programs;
  Protocol protocol;
  Type type;
  Fold fold;
  Scaling scaling;
  u8 isLocal, isMisaligned, burst, rows, isResident;
  u32 onlyTick;
};

constexpr u16 Declines = 1;

struct alignas(16) Direct {
  char* base;
  u64 stride, inputAt, outputAt, chunkBytes;
  u32 sliceBytes, codeAt;
};

struct alignas(16) Transfer {
  char* buffer;
  u64 bytes;
  u32 what, signature, sliceBytes;
  u16 lanes;
  Protocol protocol;
};

struct alignas(16) Queue {
  u32 transfersAt, transfers, seat, isSend;
};

struct alignas(8) Counts {
  u32 calls;
  u16 bursts, rows;
};

struct alignas(16) Lane {
  Counts counts;
  u32 isAborted, streamRounds;
  u32 remoteSends, hasRunDirect, scaledCalls;
  Peer peers[MaxRanks];
};

constexpr u32 TableBytes = 513 << 10;
constexpr u32 PageSeats = 512, Pages = 128;

struct State {
  u32 finishedBlocks, laneCount;
  u64 waveBlocks;
  u32 rank, ranks;
  Status* status;
  Peer* pages[Pages];
  Note calls[NoteDepth];
  Note receives[MaxRanks][NoteDepth];
  alignas(16) char table[TableBytes];
  Lane lanes[1];
};

struct Communicator {
  State* state;
  Shape burst;
  u32 rank, ranks, laneBytes;
  u8 isCounted, readsFar;
  u16 peers;
};

constexpr u32 InlineBytes = 896;
constexpr u32 MaxCallBytes = 4096;

struct Launch {
  Communicator comm;
  char* ownView;
  char* allView;
  Shape shapes[Classes];
  u32 batchBytes, count;
  u32 seats, jobRanks;
  Status* remoteStatus;
  alignas(16) char batch[InlineBytes];
};

constexpr int MaxBurstRanks = 8;

struct BurstLaunch {
  Communicator comm;
  Call call;
  char* inboxes[MaxBurstRanks];
  char* outboxes[MaxBurstRanks];
};

struct StreamLaunch {
  BurstLaunch burst;
  char* incoming[MaxBurstRanks];
  char* outgoing[MaxBurstRanks];
  Shape slots;
  u32 laneBytes;
};

struct alignas(16) TinyCall {
  char* input;
  char* output;
  u32 what, signature;
  u16 bytes, count;
  u8 burst;
  Type type;
  Fold fold;
  Scaling scaling;
};

constexpr u32 WaveCalls = 112, WaveRows = RingRows / 2;

struct Wave {
  Communicator comm;
  char* inboxes[MaxBurstRanks];
  char* outboxes[MaxBurstRanks];
  u64 factors[2];
  u32 count, rows, blocks;
  alignas(16) u8 callOf[WaveRows];
  u8 firstRow[WaveCalls];
  TinyCall calls[WaveCalls];
};

constexpr u32 SwapParcels = 8;

struct Parcel {
  Transfer transfer;
  char* inbox;
  char* outbox;
  u32 seat, isSend;
};

struct Swap {
  Communicator comm;
  Shape slots;
  u32 couriers;
  Parcel parcels[SwapParcels];
};

struct Arrival {
  Communicator comm;
  Turnstile* turnstile;
};

constexpr u32 UploadBytes = 4064;

struct Upload {
  char* to;
  u32 bytes;
  alignas(16) char data[UploadBytes];
};

}  // namespace tutti
