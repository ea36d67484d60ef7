// What the test plugins share. NET_VERSION and TUNER_VERSION choose the interfaces; 0 leaves one out.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define PASTE(name, version) name##version
#define VERSIONED(name, version) PASTE(name, version)

// Each gives its arguments in some versions of the net interfaces, and nothing in the others.
#if NET_VERSION >= 9
#define SINCE_9(...) __VA_ARGS__
typedef size_t length;
#else
#define SINCE_9(...)
typedef int length;
#endif
#if NET_VERSION >= 10
#define SINCE_10(...) __VA_ARGS__
#else
#define SINCE_10(...)
#endif
#if NET_VERSION == 10
#define ONLY_10(...) __VA_ARGS__
#else
#define ONLY_10(...)
#endif
#if NET_VERSION >= 11
#define SINCE_11(...) __VA_ARGS__
#else
#define SINCE_11(...)
#endif

typedef enum { success, system_error = 2, internal_error, invalid_argument, invalid_usage, remote_error } result;
enum { level_warn = 2, level_info = 3, about_init = 1, about_net = 0x10, about_tuning = 0x40 };
enum { host_memory = 1, gpu_memory = 2, dma_buf_memory = 4 };
enum { max_requests = 32 };

typedef void (*logger)(int level, unsigned long subsystems, const char* file, int line, const char* format, ...);
extern logger log_line;

#define INFO(subsystems, ...) log_line(level_info, subsystems, __FILE__, __LINE__, __VA_ARGS__)
#define REQUIRE(condition, code, ...)                                   \
  do {                                                                  \
    if (!(condition)) {                                                 \
      log_line(level_warn, about_net, __FILE__, __LINE__, __VA_ARGS__); \
      return code;                                                      \
    }                                                                   \
  } while (0)
#define TRY(call)                             \
  do {                                        \
    result outcome_ = (call);                 \
    if (outcome_ != success) return outcome_; \
  } while (0)

// device.c

typedef struct {
  char *name, *pci_path;
  uint64_t guid;
  int memory_kinds, is_registration_global;
  SINCE_9(int forces_flush;)
  int megabits, port;
  float latency;
  int max_comms, max_receives, device_type, device_version;
  SINCE_9(int parts, part[4]; size_t max_bytes, max_reduced_bytes;)
  SINCE_11(int max_multi_request;)
} properties;

// Returns the variable TUTTI_TEST_PLUGIN_<name> as a number.
long setting(const char* name, long fallback);
// Adds a line to the process's ledger, if there is one.
void record(const char* event, const char* device, uint64_t amount, const char* detail);
result count_devices(int* count);
result describe_device(int index, properties* out);
// Is true of every so many calls, by a counter of the caller's.
bool should_stall(unsigned* calls);

// memory.c

typedef struct {
  char* start;
  size_t bytes;
  bool is_on_gpu;
  void* stream;
} region;

result register_region(int device, void* start, size_t bytes, int kind, bool is_dma_buf, void** out);
result release_region(void* comm, void* region);
result check_inside(const region* r, const void* at, size_t bytes);
result copy_with(const region* r, void* to, const void* from, size_t bytes);

// Data for a GPU, which is held back until a flush has been waited for.
typedef struct held {
  struct held* next;
  const region* region;
  char *to, *data;
  size_t bytes;
} held;

// Takes data, which came from malloc, and copies it or adds it to the list.
result deliver(held** list, const region* r, char* to, char* data, size_t bytes);
// Empties a list.
result release_held(held** list, bool should_land);

// wire.c

// A message on its way. Its data comes from malloc.
typedef struct {
  uint64_t bytes;
  char* data;
  // This counts the length too, which travels first.
  size_t moved;
} message;

typedef struct {
  int fd, device;
  unsigned calls;
} listener;

result wire_listen(SINCE_11(void* context, ) int device, void* handle, void** out);
result wire_close_listener(void* l);
result wire_connect(const void* handle, int* fd);
bool is_whole(const message* m);
// These move what they can without waiting.
result wire_send(int fd, message* m);
result wire_receive(int fd, message* m, size_t room);
