// Loads the Go core at the first call that needs it. Until then the library has no thread, and the
// program may fork: a Go runtime does not survive that.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core.h"
#include "image.h"
#include "masks.h"
#include "nccl.h"
#include "nvtx.h"
#include "signals.h"

struct tutti_process process = {.is_rccl = TUTTI_IS_RCCL};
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
  this_thread = (struct tutti_thread){0};
  pthread_mutex_init(&loading, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_core); }

static void* tell_core_of_exit(void* unused) {
  call_blocked(core.BeforeExit);
  return unused;
}

// exit may come from a signal handler that has interrupted the core, and that thread cannot enter it
// again. So another does, and is given up on if it needs something that the first one holds.
static void before_exit(void) {
  enum { patience_seconds = 15 };
  if (!__atomic_load_n(&is_loaded, __ATOMIC_ACQUIRE) || !process.has_device) return;
  pthread_t thread;
  sigset_t mask = block_signals();
  int error = pthread_create(&thread, NULL, tell_core_of_exit, NULL);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (!error) pthread_timedjoin_np(thread, NULL, &(struct timespec){.tv_sec = time(NULL) + patience_seconds});
}

// Returns NULL, or why the core could not be loaded.
static const char* load_core(void) {
  static struct handlers handlers;
  const char* failure = NULL;
  // Go's threads start with the mask of this one, and so leave the host's signals to the host's threads.
  sigset_t mask = block_signals();
  save_handlers(&handlers);
  void* library = open_image(&failure);
  if (library) {
    restore_handlers(&handlers);
#define CALL(name, ...) core.name = dlsym(library, "tutti" #name);
#define PREFIXED(prefix, name, target, ...) CALL(target)
#define VIA(...)
#define REFUSED(...)
#include "calls.h"
    OTHER_CALLS
    call_blocked(core.Welcome);
    core.Start((uintptr_t)&process);
  }
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (!library) return failure;
  const char* trouble = process.nvtx_tool ? attach_nvtx_tool((const char*)process.nvtx_tool) : NULL;
  if (trouble) core.Alert((uintptr_t)trouble);
  // A forked child has its parent's exit handlers.
  static int watches_exit;
  if (!watches_exit) watches_exit = atexit(before_exit) == 0;
  __atomic_store_n(&is_loaded, 1, __ATOMIC_RELEASE);
  return NULL;
}

// A thread's first call runs on a stack that is too small for a signal handler, until the core has grown it.
static const struct core* welcome(void) {
  sigset_t mask = block_signals();
  call_blocked(core.Welcome);
  unblock_for_go(&mask);
  this_thread.is_welcome = 1;
  return &core;
}

const struct core* enter_core(const char* call, int* result) {
  if (__builtin_expect(this_thread.is_welcome, 1)) return &core;
  if (__atomic_load_n(&is_loaded, __ATOMIC_ACQUIRE)) return welcome();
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
  if (failure) {
    snprintf(process.last_error, sizeof process.last_error, "%s: Tutti could not load its core: %s%s", call, failure,
             strstr(failure, "static TLS") ? "; set GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384" : "");
    *result = ncclSystemError;
  }
  pthread_mutex_unlock(&loading);
  return failure ? NULL : welcome();
}
