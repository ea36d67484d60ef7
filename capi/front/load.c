// Loads the Go core at the first call that needs it. Until then the library has no thread, and the
// program may fork: a Go runtime does not survive that.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"
#include "nccl.h"

__asm__(
    ".section .rodata\n"
    ".hidden core_image, core_image_end\n"
    "core_image: .incbin \"libtutti.so\"\n"
    "core_image_end:\n"
    ".previous");
extern const char core_image[], core_image_end[];

struct tutti_process process;
__thread struct tutti_thread this_thread;

static struct core core;
static int is_loaded;  // released after core is filled in
static int is_orphaned;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

// Runs in a forked child, which has none of the core's threads.
static void forget_core(void) {
  const uint64_t* words = (const uint64_t*)process.descriptors;
  for (uint32_t word = 0; word < process.descriptor_words; word++) {
    for (uint64_t bits = words[word]; bits; bits &= bits - 1) close(64 * word + __builtin_ctzll(bits));
  }
  process.descriptor_words = 0;
  is_orphaned = process.has_device;
  is_loaded = 0;
  this_thread.depth = 0;
  pthread_mutex_init(&loading, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_core); }

// Returns a descriptor for a copy of the core, or -1.
static int write_image(void) {
  int fd = memfd_create("libtutti.so", MFD_CLOEXEC);
  for (const char* at = core_image; fd >= 0 && at < core_image_end;) {
    ssize_t written = write(fd, at, core_image_end - at);
    if (written >= 0) {
      at += written;
    } else if (errno != EINTR) {
      close(fd);
      return -1;
    }
  }
  return fd;
}

// Returns NULL, or why the core could not be loaded.
static const char* load_core(void) {
  // The descriptor stays open: the loader knows a library by its path, which must not come to mean another.
  int fd = write_image();
  if (fd < 0) return strerror(errno);
  // Debuggers can follow a path with the process's number, as /proc knows it, but not one with "self".
  char number[16] = {0}, path[64];
  if (readlink("/proc/self", number, sizeof number - 1) < 0) {
    close(fd);
    return "/proc is not mounted";
  }
  snprintf(path, sizeof path, "/proc/%s/fd/%d", number, fd);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    close(fd);
    return dlerror();
  }
#define CALL(name, ...) core.name = dlsym(library, "tutti" #name);
#define DATA(...)
#define REFUSED(...)
#include "calls.h"
  CALL(Start) CALL(MoveData) CALL(Refuse) CALL(ResetDebugInit) core.Start((uintptr_t)&process);
  __atomic_store_n(&is_loaded, 1, __ATOMIC_RELEASE);
  return NULL;
}

const struct core* enter_core(const char* call, int* result) {
  if (__atomic_load_n(&is_loaded, __ATOMIC_ACQUIRE)) return &core;
  if (is_orphaned) {
    snprintf(process.last_error, sizeof process.last_error,
             "%s: this process was forked after its parent had made a communicator or allocated memory, so it cannot "
             "use Tutti; fork earlier, or start it with exec (in Python, the \"spawn\" method)",
             call);
    *result = ncclInvalidUsage;
    return NULL;
  }
  pthread_mutex_lock(&loading);
  const char* failure = is_loaded ? NULL : load_core();
  pthread_mutex_unlock(&loading);
  if (!failure) return &core;
  snprintf(process.last_error, sizeof process.last_error, "%s: Tutti could not load its core: %s%s", call, failure,
           strstr(failure, "static TLS") ? "; set GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384" : "");
  *result = ncclSystemError;
  return NULL;
}
