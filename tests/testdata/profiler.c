// A profiler plugin of VERSION 4 or 5 that prints the collectives and transfers which it hears of.
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { Collective = 2, Transfer = 4 };

struct event {
  uint64_t type;
  void* parent;
  int rank;
  union {
    struct {
      uint64_t sequence;
      const char* function;
      const void *send, *receive;
      size_t count;
      int root;
      const char* datatype;
      uint8_t channels, warps;
      const char *algorithm, *protocol;
    } collective;
    struct {
      const char* function;
      void* buffer;
      const char* datatype;
      size_t count;
      int peer;
    } transfer;
  };
};

static int open_events;

#if VERSION == 5
static int init(void** context, uint64_t id, int* mask, const char* name, int nodes, int ranks, int rank) {
#else
static int init(void** context, int* mask, const char* name, uint64_t id, int nodes, int ranks, int rank) {
#endif
  (void)name, (void)id, (void)nodes;
  *context = &open_events;
  *mask = Collective | Transfer;
  printf("profiler: rank %d of %d\n", rank, ranks);
  return 0;
}

static int start(int* context, void** handle, const struct event* e) {
  *handle = context;
  ++*context;
  if (e->type == Collective) {
    printf("profiler: %s %d of %zu %s by %s\n", e->collective.function, (int)e->collective.sequence,
           e->collective.count, e->collective.datatype, e->collective.algorithm);
  } else if (e->type == Transfer) {
    printf("profiler: %s of %zu %s, peer %d\n", e->transfer.function, e->transfer.count, e->transfer.datatype,
           e->transfer.peer);
  }
  return 0;
}

static int stop(int* handle) {
  --*handle;
  return 0;
}

static int record(void) { return 0; }

static int finalize(int* context) {
  printf("profiler: ends with %d events open\n", *context);
  return fflush(stdout);
}

#define NAMED(version) TABLE(version)
#define TABLE(version) ncclProfiler_v##version
const void* const NAMED(VERSION)[] = {"printing", init, start, stop, record, finalize};
