// Registered memory. In a process without a CUDA driver, host memory may pose as a GPU's.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin.h"

static void* driver(void) { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD); }

#define CU(name, parameters, ...)                                         \
  do {                                                                    \
    int status = ((int(*) parameters)dlsym(driver(), name))(__VA_ARGS__); \
    REQUIRE(status == 0, system_error, name " returned %d", status);      \
  } while (0)

// Needs a current context. Copies get a stream of their own, so that they wait for no kernel.
static result open_gpu_region(region* r, char* bus_id, int room) {
  enum { attribute_memory_type = 2, attribute_ordinal = 9, type_device = 2, non_blocking = 1 };
  int type, ordinal;
  CU("cuPointerGetAttribute", (int*, int, void*), &type, attribute_memory_type, r->start);
  REQUIRE(type == type_device, invalid_argument, "%p is not GPU memory", r->start);
  CU("cuPointerGetAttribute", (int*, int, void*), &ordinal, attribute_ordinal, r->start);
  if (ordinal >= 0) CU("cuDeviceGetPCIBusId", (char*, int, int), bus_id, room, ordinal);
  CU("cuStreamCreate", (void**, unsigned), &r->stream, non_blocking);
  return success;
}

result register_region(int device, void* start, size_t bytes, int kind, bool is_dma_buf, void** out) {
  properties p;
  TRY(describe_device(device, &p));
  int needed = kind | (is_dma_buf ? dma_buf_memory : 0);
  REQUIRE((kind == host_memory || kind == gpu_memory) && (p.memory_kinds & needed) == needed, invalid_argument,
          "%s cannot register memory of kind %d", p.name, needed);
  region r = {start, bytes, kind == gpu_memory, NULL};
  char bus_id[32] = "-", detail[96];
  if (r.is_on_gpu && driver() != NULL) TRY(open_gpu_region(&r, bus_id, sizeof bus_id));
  snprintf(detail, sizeof detail, "%s %p %s", is_dma_buf ? "dmabuf" : r.is_on_gpu ? "gpu" : "host", start, bus_id);
  record("registered", p.name, bytes, detail);
  *out = memcpy(malloc(sizeof r), &r, sizeof r);
  return success;
}

result release_region(void* comm, void* handle) {
  region* r = handle;
  record("released", "-", r->bytes, "");
  if (r->stream != NULL) CU("cuStreamDestroy_v2", (void*), r->stream);
  free(r);
  return success;
}

result check_inside(const region* r, const void* at, size_t bytes) {
  size_t offset = (const char*)at - r->start;
  REQUIRE(offset <= r->bytes && bytes <= r->bytes - offset, invalid_argument, "%zu bytes at %p are not registered",
          bytes, at);
  return success;
}

result copy_with(const region* r, void* to, const void* from, size_t bytes) {
  if (r->stream == NULL) {
    memcpy(to, from, bytes);
    return success;
  }
  // A NIC takes no notice of another thread's capture.
  int mode = 2;
  void* context;
  CU("cuCtxGetCurrent", (void**), &context);
  REQUIRE(context != NULL, invalid_usage, "the thread that moves GPU memory has no context");
  CU("cuThreadExchangeStreamCaptureMode", (int*), &mode);
  CU("cuMemcpyAsync", (void*, const void*, size_t, void*), to, from, bytes, r->stream);
  CU("cuStreamSynchronize", (void*), r->stream);
  CU("cuThreadExchangeStreamCaptureMode", (int*), &mode);
  return success;
}

result deliver(held** list, const region* r, char* to, char* data, size_t bytes) {
  held* h = malloc(sizeof *h);
  *h = (held){NULL, r, to, data, bytes};
  if (!r->is_on_gpu) return release_held(&h, true);
  while (*list != NULL) list = &(*list)->next;
  *list = h;
  return success;
}

result release_held(held** list, bool should_land) {
  for (held* h; (h = *list) != NULL; free(h->data), free(h)) {
    if (should_land) TRY(copy_with(h->region, h->to, h->data, h->bytes));
    *list = h->next;
  }
  return success;
}
