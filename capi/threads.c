// Keeps the host's signals off the threads that Go starts, where a handler would run on a goroutine's small
// stack, and where a signal that the host means to wait for would be lost.
//
// The front loads the core with all signals blocked, and Go's threads inherit that. But as each starts, Go
// unblocks some, SIGCHLD and SIGPROF among them. So each starts with a SIGURG pending, which arrives at that
// very moment, and whose handler blocks them again. The front does likewise for a thread's first call.
// Debuggers do not stop for SIGURG.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "front/masks.h"

static struct sigaction go_action;

static void on_urgent(int signal, siginfo_t* info, void* context) {
  if (info->si_code != SI_QUEUE || info->si_value.sival_int != block_again) {
    go_action.sa_sigaction(signal, info, context);
    return;
  }
  for (int other = 1; other < NSIG; other++) {
    if (!go_needs(other)) sigaddset(&((ucontext_t*)context)->uc_sigmask, other);
  }
}

// Go installs its handlers before it starts its first thread. Without preemption it has none for SIGURG.
static void step_before_go(void) {
  sigaction(SIGURG, NULL, &go_action);
  struct sigaction action = go_action;
  action.sa_sigaction = on_urgent;
  if (go_action.sa_flags & SA_SIGINFO) sigaction(SIGURG, &action, NULL);
}

struct start {
  void* (*run)(void*);
  void* argument;
};

static void* start_thread(void* allocated) {
  struct start start = *(struct start*)allocated;
  free(allocated);
  block_again_once_unblocked();
  return start.run(start.argument);
}

__typeof__(pthread_create) __real_pthread_create;

// The linker sends the core's own calls here. Go makes them with all signals blocked.
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*), void* argument) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, step_before_go);
  struct start* start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  *start = (struct start){run, argument};
  int error = __real_pthread_create(thread, attributes, start_thread, start);
  if (error) free(start);
  return error;
}
