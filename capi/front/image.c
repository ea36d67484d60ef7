#define _GNU_SOURCE
#include "image.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

__asm__(
    ".section .rodata\n"
    ".hidden core_image, core_image_end\n"
    "core_image: .incbin \"libtutti.so\"\n"
    "core_image_end:\n"
    ".previous");
// Through arm64's table of global addresses, two local symbols of one section come out the same.
extern __attribute__((visibility("hidden"))) const char core_image[], core_image_end[];

// What each attempt ran into.
static char failures[768];

static void* fail(const char* place, const char* cause) {
  size_t used = strlen(failures);
  snprintf(failures + used, sizeof failures - used, "%s%s: %s", used ? "; " : "", place, cause);
  return NULL;
}

static void* write_and_open(int fd, const char* path, const char* place) {
  for (const char* at = core_image; at < core_image_end;) {
    ssize_t written = write(fd, at, core_image_end - at);
    if (written < 0 && errno != EINTR) return fail(place, strerror(errno));
    if (written > 0) at += written;
  }
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return library ? library : fail(place, dlerror());
}

static void* open_from_memory(void) {
  // Debuggers can follow a path with the process's number, as /proc knows it, but not one with "self".
  char number[16] = {0}, path[64];
  if (readlink("/proc/self", number, sizeof number - 1) < 0) return fail("/proc/self", strerror(errno));
  int fd = memfd_create("libtutti.so", MFD_CLOEXEC);
  if (fd < 0) return fail("memfd_create", strerror(errno));
  snprintf(path, sizeof path, "/proc/%s/fd/%d", number, fd);
  // The descriptor stays open: the loader knows a library by its path, which must not come to mean another.
  void* library = write_and_open(fd, path, "memfd");
  if (!library) close(fd);
  return library;
}

// The file has a name only while it is being loaded.
static void* open_from_folder(const char* folder) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/libtutti-XXXXXX", folder);
  int fd = mkostemp(path, O_CLOEXEC);
  if (fd < 0) return fail(folder, strerror(errno));
  void* library = write_and_open(fd, path, folder);
  unlink(path);
  close(fd);
  return library;
}

// The installed file is shared by all processes, and loads in a fraction of the time. Its name is a hash of its
// content. A core serves one front of one process, so a forked child, or a second front, needs a copy.
static void* open_installed(void) {
  void* library = dlopen("$ORIGIN/tutti/" TUTTI_CORE_NAME, RTLD_NOW | RTLD_LOCAL);
  int* is_taken = library ? dlsym(library, "tutti_is_taken") : NULL;
  dlerror();
  return is_taken && !__atomic_exchange_n(is_taken, 1, __ATOMIC_RELAXED) ? library : NULL;
}

void* open_image(const char** failure) {
  const char* folders[] = {secure_getenv("TMPDIR"), "/tmp", "/dev/shm", secure_getenv("HOME")};
  failures[0] = 0;
  *failure = failures;
  void* library = open_installed();
  if (!library) library = open_from_memory();
  for (size_t i = 0; !library && i < sizeof folders / sizeof *folders; i++) {
    if (folders[i] && *folders[i]) library = open_from_folder(folders[i]);
  }
  return library;
}
