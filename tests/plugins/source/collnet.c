// A CollNet plugin. Every member sends its data to all, and reduces what it gets in the members' order.
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin.h"

#if NET_VERSION

enum { int32 = 2, float16 = 6, float32 = 7, bfloat16 = 9 };
enum { sum = 0, maximum = 2, minimum = 3 };

typedef struct team team;

typedef struct {
  // This is NULL while the request is free.
  team* owner;
  bool is_flush;
  uint64_t turn;
  const region *source, *target;
  char *from, *to;
  size_t bytes;
  int type, op;
  held* flushed;
  unsigned tests;
} request;

typedef struct {
  int out_fd, in_fd;
  // These belong to the request whose turn it is. The outgoing ones share their data.
  message out, in;
} member;

struct team {
  int device, size;
  char device_name[64];
  unsigned calls;
  uint64_t turns_given, turn;
  held* held;
  request requests[max_requests];
  member members[];
};

static result init(SINCE_11(void** context, uint64_t comm_id, ) logger log) {
  log_line = log;
  SINCE_11(*context = malloc(1); record("opened", "collnet", comm_id, "");)
  return success;
}

static result finalize(void* context) {
  record("finalized", "collnet", 0, "");
  free(context);
  return success;
}

// Like SHARP's, this blocks until all members have come.
static result join(void** handles, int size, int index, listener* l, void** out) {
  properties p;
  TRY(describe_device(l->device, &p));
  team* t = calloc(1, sizeof *t + size * sizeof(member));
  t->device = l->device;
  t->size = size;
  strcpy(t->device_name, p.name);
  for (int i = 0; i < size; i++) {
    TRY(wire_connect(handles[i], &t->members[i].out_fd));
    REQUIRE(send(t->members[i].out_fd, &index, sizeof index, MSG_NOSIGNAL) > 0, remote_error, "cannot greet: %m");
  }
  for (int accepted = 0, other; accepted < size;) {
    poll(&(struct pollfd){.fd = l->fd, .events = POLLIN}, 1, -1);
    int fd = accept4(l->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) continue;
    REQUIRE(recv(fd, &other, sizeof other, MSG_WAITALL) == sizeof other && other >= 0 && other < size, remote_error,
            "a member has no index");
    t->members[other].in_fd = fd;
    accepted++;
  }
  record("joined", t->device_name, size, "");
  *out = t;
  return success;
}

static size_t size_of(int type) {
  return type == int32 || type == float32 ? 4 : type == float16 || type == bfloat16 ? 2 : 0;
}

static result can_reduce(int type, int op, int* answer) {
  *answer = size_of(type) != 0 && (op == sum || op == maximum || op == minimum);
  return success;
}

static double from_half(unsigned bits, int fraction_bits) {
  int all_ones = 0x7fff >> fraction_bits, exponent = (bits & 0x7fff) >> fraction_bits;
  unsigned one = 1u << fraction_bits, fraction = bits % one;
  double size = ldexp(exponent > 0 ? one + fraction : 2 * fraction, exponent - all_ones / 2 - fraction_bits);
  if (exponent == all_ones) size = fraction == 0 ? INFINITY : NAN;
  return bits & 0x8000 ? -size : size;
}

static uint16_t to_half(double value, int fraction_bits) {
  int all_ones = 0x7fff >> fraction_bits, lowest = 1 - all_ones / 2;
  if (isnan(value)) return 0x7fff;
  double infinity = all_ones << fraction_bits, bits = infinity;
  if (!isinf(value)) {
    int exponent = value != 0 && ilogb(value) > lowest ? ilogb(value) : lowest;
    bits = ((exponent - lowest) << fraction_bits) + rint(ldexp(fabs(value), fraction_bits - exponent));
  }
  return (uint16_t)fmin(bits, infinity) | (signbit(value) ? 0x8000 : 0);
}

static double load(int type, const void* data, size_t i) {
  if (type == int32) return ((const int32_t*)data)[i];
  if (type == float32) return ((const float*)data)[i];
  return from_half(((const uint16_t*)data)[i], type == float16 ? 10 : 7);
}

static void store(int type, void* data, size_t i, double value) {
  if (type == int32) {
    ((uint32_t*)data)[i] = (uint32_t)(int64_t)value;
  } else if (type == float32) {
    ((float*)data)[i] = value;
  } else {
    ((uint16_t*)data)[i] = to_half(value, type == float16 ? 10 : 7);
  }
}

static void reduce(const team* t, const request* r, void* into) {
  for (size_t i = 0; i < r->bytes / size_of(r->type); i++) {
    double all = load(r->type, t->members[0].in.data, i);
    for (int m = 1; m < t->size; m++) {
      double one = load(r->type, t->members[m].in.data, i);
      all = r->op == sum ? all + one : r->op == maximum ? fmax(all, one) : fmin(all, one);
    }
    store(r->type, into, i, all);
  }
}

static result register_memory(team* t, void* start, size_t bytes, int kind, void** out) {
  return register_region(t->device, start, bytes, kind, false, out);
}

static result register_dma_buf(team* t, void* start, size_t bytes, int kind, uint64_t offset, int fd, void** out) {
  return register_region(t->device, start, bytes, kind, true, out);
}

static result add(team* t, request wanted, request** out) {
  TRY(check_inside(wanted.target, wanted.to, wanted.bytes));
  request* r = t->requests;
  while (r < t->requests + max_requests && r->owner != NULL) r++;
  REQUIRE(r < t->requests + max_requests, internal_error, "more than %d requests are in flight", max_requests);
  if (!wanted.is_flush) {
    if (should_stall(&t->calls)) return success;
    wanted.turn = t->turns_given++;
  }
  wanted.owner = t;
  *r = wanted;
  *out = r;
  return success;
}

static result iallreduce(team* t, void* from, void* to, length count, int type, int op, region* source, region* target,
                         request** out) {
  int is_known;
  can_reduce(type, op, &is_known);
  REQUIRE(is_known && count > 0, invalid_argument, "cannot reduce %zu of type %d by %d", (size_t)count, type, op);
  size_t bytes = count * size_of(type);
  TRY(check_inside(source, from, bytes));
  return add(
      t, (request){.source = source, .target = target, .from = from, .to = to, .bytes = bytes, .type = type, .op = op},
      out);
}

static result iflush(team* t, void* at, int bytes, region* r, request** out) {
  REQUIRE(r->is_on_gpu, invalid_argument, "host memory is flushed");
  TRY(add(t, (request){.is_flush = true, .target = r, .to = at, .bytes = bytes, .flushed = t->held}, out));
  t->held = NULL;
  record("flushed", t->device_name, bytes, "");
  return success;
}

static void forget_messages(team* t) {
  for (member* m = t->members; m < t->members + t->size; m++) {
    free(m->in.data);
    m->in = m->out = (message){0};
  }
}

// Works on the request whose turn it is, and tells whether the next may follow.
static result move(team* t, request* r, bool* is_through) {
  char* mine = t->members[0].out.data;
  if (mine == NULL) {
    mine = malloc(r->bytes);
    for (int m = 0; m < t->size; m++) t->members[m].out = (message){r->bytes, mine, 0};
    TRY(copy_with(r->source, mine, r->from, r->bytes));
    record("reduced", t->device_name, r->bytes, r->source->is_on_gpu ? "gpu" : "host");
  }
  *is_through = true;
  for (member* m = t->members; m < t->members + t->size; m++) {
    TRY(wire_send(m->out_fd, &m->out));
    TRY(wire_receive(m->in_fd, &m->in, r->bytes));
    REQUIRE(!is_whole(&m->in) || m->in.bytes == r->bytes, invalid_usage, "the members' sizes differ");
    *is_through &= is_whole(&m->out) && is_whole(&m->in);
  }
  if (!*is_through) return success;
  reduce(t, r, mine);
  forget_messages(t);
  t->turn++;
  return deliver(&t->held, r->target, r->to, mine, r->bytes);
}

static result test(request* r, int* is_done, int* bytes) {
  team* t = r->owner;
  REQUIRE(t != NULL, invalid_usage, "a request is tested after it was done");
  if (r->is_flush) {
    if ((*is_done = r->tests++ > 0)) TRY(release_held(&r->flushed, true));
  } else {
    for (bool is_through = true; is_through && t->turn <= r->turn;) {
      request* next = t->requests;
      while (next->owner == NULL || next->is_flush || next->turn != t->turn) next++;
      TRY(move(t, next, &is_through));
    }
    *is_done = t->turn > r->turn;
  }
  if (*is_done) {
    if (bytes != NULL) *bytes = r->bytes;
    r->owner = NULL;
  }
  return success;
}

static result leave(team* t) {
  free(t->members[0].out.data);
  forget_messages(t);
  for (member* m = t->members; m < t->members + t->size; m++) close(m->out_fd), close(m->in_fd);
  for (request* r = t->requests; r < t->requests + max_requests; r++) release_held(&r->flushed, false);
  release_held(&t->held, false);
  free(t);
  return success;
}

EXPORTED const void* const VERSIONED(ncclCollNetPlugin_v, NET_VERSION)[] = {"TestSwitch",
                                                                            init,
                                                                            count_devices,
                                                                            describe_device,
                                                                            wire_listen,
                                                                            join,
                                                                            can_reduce,
                                                                            register_memory,
                                                                            register_dma_buf,
                                                                            release_region,
                                                                            iallreduce,
                                                                            NULL,  // iallgather
                                                                            NULL,  // ireducescatter
                                                                            iflush,
                                                                            test,
                                                                            leave,
                                                                            wire_close_listener,
                                                                            SINCE_9(NULL, )  // makeVDevice
                                                                            SINCE_11(finalize, )};

#endif
