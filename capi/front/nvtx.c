// The application's side of NVTX 3. A tool asks for tables of slots, and puts its functions in them.
#include "nvtx.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { version = 3, modules = 7, most_slots = 16 };
// The module that has domains, and three of its slots.
enum { domains = 5, slot_push = 4, slot_pop = 5, slot_create = 12 };

typedef void (*function)(void);
static function slots[modules][most_slots];
static function* tables[modules][most_slots + 1];

// nvtxEventAttributes_t.
struct attributes {
  uint16_t version, size;
  uint32_t category, color_type, color, payload_type, reserved;
  uint64_t payload;
  uint32_t message_type;
  const char* message;
};

int has_ranges;
static void* domain;

static int get_table(unsigned module, function*** table, unsigned* size) {
  static const unsigned sizes[modules] = {0, 16, 9, 15, 7, 16, 7};
  if (module == 0 || module >= modules) return 0;
  for (unsigned slot = 1; slot < sizes[module]; slot++) tables[module][slot] = &slots[module][slot];
  if (table) *table = tables[module];
  if (size) *size = sizes[module];
  return 1;
}

static void take_tool_version(uint32_t tool_version) { (void)tool_version; }

static const void* get_export(uint32_t id) {
  enum { callbacks_id = 1, versions_id = 3 };
  static const struct {
    size_t size;
    __typeof__(get_table)* get_table;
  } callbacks = {sizeof callbacks, get_table};
  static const struct {
    size_t size;
    uint32_t version, reserved;
    __typeof__(take_tool_version)* take_tool_version;
  } versions = {sizeof versions, version, 0, take_tool_version};
  return id == callbacks_id ? (const void*)&callbacks : id == versions_id ? (const void*)&versions : NULL;
}

const char* attach_nvtx_tool(const char* path) {
  static char warning[512];
  void* tool = dlopen(path, RTLD_LAZY);
  int (*initialize)(__typeof__(get_export)*) = tool ? dlsym(tool, "InitializeInjectionNvtx2") : NULL;
  if (!initialize || !initialize(get_export)) {
    snprintf(warning, sizeof warning, "NVTX_INJECTION64_PATH=%s is ignored: %s", path,
             initialize ? "the tool failed to start" : dlerror());
    return warning;
  }
  const function* given = slots[domains];
  if (given[slot_create]) domain = ((void* (*)(const char*))given[slot_create])("NCCL");
  has_ranges = given[slot_push] && given[slot_pop];
  return NULL;
}

void push_range(const char* name) {
  enum { ascii = 1 };
  struct attributes attributes = {
      .version = version, .size = sizeof attributes, .message_type = ascii, .message = name};
  ((int (*)(void*, const struct attributes*))slots[domains][slot_push])(domain, &attributes);
}

void pop_range(void) { ((int (*)(void*))slots[domains][slot_pop])(domain); }
