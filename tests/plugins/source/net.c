// A net plugin. It is strict about what NCCL promises, and often asks to be tried again.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin.h"

#if NET_VERSION

typedef struct {
  int traffic_class;
} config;

typedef struct comm comm;

typedef struct {
  // This is NULL while the request is free.
  comm* owner;
  enum { sending, receiving, flushing } purpose;
  uint64_t turn;
  const region* region;
  char* at;
  size_t room;
  message message;
  held* flushed;
  unsigned tests;
} request;

struct comm {
  int fd, device;
  char device_name[64];
  unsigned calls;
  // Messages take turns on the socket.
  uint64_t turns_given, turn;
  held* held;
  request requests[max_requests];
};

static result init(SINCE_11(void** context, uint64_t comm_id, config* c, ) logger log SINCE_10(, void* profiler)) {
  static int inits;
  log_line = log;
  REQUIRE(NET_VERSION >= 11 || inits++ == 0, invalid_usage, "init is called again");
  REQUIRE(!setting("FAIL_INIT", 0), system_error, "told to fail with %d%% certainty", 100);
  SINCE_10(REQUIRE(profiler != NULL, invalid_argument, "there is no profiler callback");)
  SINCE_11(*context = memcpy(malloc(sizeof *c), c, sizeof *c); record("opened", "net", comm_id, "");)
  const char* assignment = getenv("TUTTI_TEST_PLUGIN_SET");
  if (assignment != NULL) putenv(strdup(assignment));
  INFO(about_net, "NET/Test: version %d, latency %.1f", NET_VERSION, 2.5);
  return success;
}

static result finalize(void* context) {
  record("finalized", "net", 0, "");
  free(context);
  return success;
}

static result new_comm(int fd, int device, void** out) {
  properties p;
  TRY(describe_device(device, &p));
  comm* c = *out = calloc(1, sizeof *c);
  c->fd = fd;
  c->device = device;
  strcpy(c->device_name, p.name);
  return success;
}

static result connect_to(SINCE_11(config* c, ) int device, ONLY_10(config* c, ) void* handle, void** out,
                         void** offload) {
  REQUIRE(*offload == NULL, invalid_argument, "offload is asked for");
  // Like others, it keeps its state in the handle.
  if (((char*)handle)[127]++ < 2) return success;
  int fd;
  TRY(wire_connect(handle, &fd));
  SINCE_10(record("classed", "net", (unsigned)c->traffic_class, "");)
  return new_comm(fd, device, out);
}

static result accept_from(listener* l, void** out, void** offload) {
  REQUIRE(*offload == NULL, invalid_argument, "offload is asked for");
  if (should_stall(&l->calls) || setting("NEVER_ACCEPT", 0)) return success;
  int fd = accept4(l->fd, NULL, NULL, SOCK_CLOEXEC);
  REQUIRE(fd >= 0 || errno == EAGAIN, system_error, "cannot accept: %m");
  return fd < 0 ? success : new_comm(fd, l->device, out);
}

static result register_memory(comm* c, void* start, size_t bytes, int kind, void** out) {
  return register_region(c->device, start, bytes, kind, false, out);
}

static result register_dma_buf(comm* c, void* start, size_t bytes, int kind, uint64_t offset, int fd, void** out) {
  REQUIRE(offset == 0 && fd > 2, invalid_argument, "the DMA-BUF is %d at %zu", fd, (size_t)offset);
  return register_region(c->device, start, bytes, kind, true, out);
}

static result add(comm* c, request wanted, request** out) {
  TRY(check_inside(wanted.region, wanted.at, wanted.room));
  request* r = c->requests;
  while (r < c->requests + max_requests && r->owner != NULL) r++;
  REQUIRE(r < c->requests + max_requests, internal_error, "more than %d requests are in flight", max_requests);
  REQUIRE(*out == NULL, invalid_argument, "the request is not NULL");
  if (wanted.purpose != flushing) {
    if (should_stall(&c->calls)) return success;
    wanted.turn = c->turns_given++;
  }
  wanted.owner = c;
  *r = wanted;
  *out = r;
  return success;
}

static result isend(comm* c, void* at, length bytes, int tag, region* r, SINCE_10(void* profile, ) request** out) {
  REQUIRE(tag == 0 SINCE_10(&&profile == NULL), invalid_argument, "a send has a tag or a profile");
  return add(c, (request){.purpose = sending, .region = r, .at = at, .room = bytes}, out);
}

static result irecv(comm* c, int count, void** at, length* bytes, int* tags, region** r,
                    SINCE_10(void** profiles, ) request** out) {
  REQUIRE(count == 1 && tags[0] == 0 SINCE_10(&&profiles[0] == NULL), invalid_argument, "receives are grouped");
  return add(c, (request){.purpose = receiving, .region = r[0], .at = at[0], .room = bytes[0]}, out);
}

static result iflush(comm* c, int count, void** at, int* bytes, region** r, request** out) {
  REQUIRE(count == 1 && r[0]->is_on_gpu, invalid_argument, "host memory is flushed");
  TRY(add(c, (request){.purpose = flushing, .region = r[0], .at = at[0], .room = bytes[0], .flushed = c->held}, out));
  c->held = NULL;
  record("flushed", c->device_name, bytes[0], "");
  return success;
}

// Moves the message whose turn it is, and tells whether the next may follow.
static result move(comm* c, request* r, bool* is_through) {
  message* m = &r->message;
  if (r->purpose == receiving) {
    TRY(wire_receive(c->fd, m, r->room));
  } else {
    if (m->data == NULL) {
      *m = (message){r->room, malloc(r->room), 0};
      TRY(copy_with(r->region, m->data, r->at, r->room));
      record("sent", c->device_name, r->room, r->region->is_on_gpu ? "gpu" : "host");
    }
    TRY(wire_send(c->fd, m));
  }
  if (!(*is_through = is_whole(m))) return success;
  c->turn++;
  char* data = m->data;
  m->data = NULL;
  if (r->purpose == receiving) return deliver(&c->held, r->region, r->at, data, m->bytes);
  free(data);
  return success;
}

static result test(request* r, int* is_done, int* bytes) {
  comm* c = r->owner;
  REQUIRE(c != NULL, invalid_usage, "a request is tested after it was done");
  if (r->purpose == flushing) {
    if ((*is_done = r->tests++ > 0)) TRY(release_held(&r->flushed, true));
  } else {
    for (bool is_through = true; is_through && c->turn <= r->turn;) {
      request* next = c->requests;
      while (next->owner == NULL || next->purpose == flushing || next->turn != c->turn) next++;
      TRY(move(c, next, &is_through));
    }
    *is_done = c->turn > r->turn;
  }
  if (*is_done) {
    if (bytes != NULL) *bytes = r->message.bytes;
    r->owner = NULL;
  }
  return success;
}

static result close_comm(comm* c) {
  for (request* r = c->requests; r < c->requests + max_requests; r++) {
    free(r->message.data);
    release_held(&r->flushed, false);
  }
  release_held(&c->held, false);
  close(c->fd);
  free(c);
  return success;
}

EXPORTED const void* const VERSIONED(ncclNetPlugin_v, NET_VERSION)[] = {
    "Test",
    init,
    count_devices,
    describe_device,
    wire_listen,
    connect_to,
    accept_from,
    register_memory,
    register_dma_buf,
    release_region,
    isend,
    irecv,
    iflush,
    test,
    close_comm,
    close_comm,
    wire_close_listener,
    NULL,                       // getDeviceMr
    NULL,                       // irecvConsumed
    SINCE_9(NULL, )             // makeVDevice
    SINCE_11(finalize, NULL, )  // setNetAttr
};

#endif
