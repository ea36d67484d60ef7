// The settings, the list of devices, and the ledger.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin.h"

logger log_line;

static const char* variable(const char* name) {
  char whole[64];
  snprintf(whole, sizeof whole, "TUTTI_TEST_PLUGIN_%s", name);
  const char* value = getenv(whole);
  return value != NULL && *value != 0 ? value : NULL;
}

long setting(const char* name, long fallback) { return variable(name) != NULL ? atol(variable(name)) : fallback; }

void record(const char* event, const char* device, uint64_t amount, const char* detail) {
  if (variable("LEDGER") == NULL) return;
  char path[4096];
  snprintf(path, sizeof path, "%s/%d", variable("LEDGER"), getpid());
  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  dprintf(fd, "%s %s %" PRIu64 " %s\n", event, device, amount, detail);
  close(fd);
}

// The devices are NAME,MEGABITS,PCI_PATH with semicolons between them. The path may be empty.
static const char* devices(void) { return variable("DEVICES") != NULL ? variable("DEVICES") : "test0,100000,"; }

result count_devices(int* count) {
  *count = strcmp(devices(), "none") != 0;
  for (const char* at = devices(); *at != 0; at++) *count += *at == ';';
  return success;
}

result describe_device(int index, properties* out) {
  static __thread char name[64], path[4096];
  int count, megabits;
  count_devices(&count);
  REQUIRE(index >= 0 && index < count, invalid_argument, "there is no device %d", index);
  const char* at = devices();
  for (int i = 0; i < index; i++) at = strchr(at, ';') + 1;
  path[0] = 0;
  REQUIRE(sscanf(at, "%63[^,],%d,%4095[^;]", name, &megabits, path) >= 2, invalid_usage, "cannot read %s", at);
  *out = (properties){
      .name = name,
      .pci_path = path[0] != 0 ? path : NULL,
      .guid = 0xa0 + index,
      .memory_kinds = setting("MEMORY", host_memory),
      .megabits = megabits,
      .port = 1,
      .latency = 2.5f,
      .max_comms = setting("MAX_COMMS", 65536),
      .max_receives = 1,
      .device_type = setting("DEVICE_TYPE", 0),
  };
  SINCE_9(out->parts = 1; out->part[0] = index;
          out->max_bytes = out->max_reduced_bytes = setting("MAX_BYTES", 1 << 30);)
  return success;
}

bool should_stall(unsigned* calls) { return (*calls)++ % 7 == 0; }
