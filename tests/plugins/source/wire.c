// Messages over abstract Unix sockets. A handle is the address of one.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "plugin.h"

typedef struct {
  socklen_t bytes;
  struct sockaddr_un name;
} address;

_Static_assert(sizeof(address) <= 128, "a handle has 128 bytes");

result wire_listen(SINCE_11(void* context, ) int device, void* handle, void** out) {
  properties p;
  SINCE_11(REQUIRE(context != NULL, invalid_argument, "listen has no context");)
  TRY(describe_device(device, &p));
  address a = {sizeof a.name, {.sun_family = AF_UNIX}};
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  // Given no name, the kernel picks one.
  REQUIRE(bind(fd, (struct sockaddr*)&a.name, sizeof(sa_family_t)) == 0 && listen(fd, 1024) == 0 &&
              getsockname(fd, (struct sockaddr*)&a.name, &a.bytes) == 0,
          system_error, "cannot listen: %m");
  memcpy(handle, &a, sizeof a);
  listener* l = *out = malloc(sizeof *l);
  *l = (listener){fd, device, 0};
  return success;
}

result wire_close_listener(void* l) {
  close(((listener*)l)->fd);
  free(l);
  return success;
}

result wire_connect(const void* handle, int* fd) {
  address a;
  memcpy(&a, handle, sizeof a);
  *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  bool is_connected = connect(*fd, (struct sockaddr*)&a.name, a.bytes) == 0;
  if (!is_connected) close(*fd);
  REQUIRE(is_connected, remote_error, "cannot connect: %m");
  return success;
}

bool is_whole(const message* m) { return m->moved == sizeof m->bytes + m->bytes; }

static result move(int fd, message* m, bool is_sending, size_t room) {
  while (!is_whole(m)) {
    bool is_length = m->moved < sizeof m->bytes;
    if (!is_length && m->data == NULL) {
      REQUIRE(m->bytes <= room, invalid_usage, "%zu bytes have come for a receive of %zu", (size_t)m->bytes, room);
      m->data = malloc(m->bytes);
    }
    char* at = is_length ? (char*)&m->bytes + m->moved : m->data + (m->moved - sizeof m->bytes);
    size_t left = sizeof m->bytes + (is_length ? 0 : m->bytes) - m->moved;
    ssize_t moved = is_sending ? send(fd, at, left, MSG_DONTWAIT | MSG_NOSIGNAL) : recv(fd, at, left, MSG_DONTWAIT);
    if (moved < 0 && (errno == EAGAIN || errno == EINTR)) break;
    REQUIRE(moved > 0, remote_error, "the peer has closed the connection");
    m->moved += moved;
  }
  return success;
}

result wire_send(int fd, message* m) { return move(fd, m, true, 0); }
result wire_receive(int fd, message* m, size_t room) { return move(fd, m, false, room); }
