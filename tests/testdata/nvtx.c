// An NVTX tool that prints each range.
#include <stdint.h>
#include <stdio.h>

typedef void (*function)(void);
struct callbacks {
  size_t size;
  int (*get_table)(int module, function*** table, unsigned* size);
};
struct attributes {
  uint16_t version, size;
  char unread[28];
  int32_t message_type;
  const char* message;
};

static const char* create(const char* name) { return name; }

static int push(const char* domain, const struct attributes* range) {
  return printf("push %s:%s\n", domain, range->size == 48 && range->message_type == 1 ? range->message : "?");
}

static int pop(const char* domain) { return printf("pop %s\n", domain); }

int InitializeInjectionNvtx2(const void* (*get_export)(uint32_t)) {
  const struct callbacks* callbacks = get_export(1);
  function** table;
  unsigned size;
  // Real tools fill every slot of every module.
  for (int module = 1; module <= 6; module++) {
    if (!callbacks->get_table(module, &table, &size)) return 0;
    for (unsigned slot = 1; slot < size; slot++) *table[slot] = NULL;
  }
  callbacks->get_table(5, &table, &size);
  *table[4] = (function)push;
  *table[5] = (function)pop;
  *table[12] = (function)create;
  return 1;
}
