// How a thread that Go has not started enters the core. Go unblocks some signals in a thread's first call, while its
// stack is too small for the host's handlers. Needs _GNU_SOURCE.
#pragma once

#include <pthread.h>
#include <signal.h>

// The signals that a thread must take while it runs Go code: those of faults, and of preemption.
static inline int go_needs(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGTRAP ||
         signal == SIGURG;
}

// The value of a SIGURG that makes its thread block all other signals: see capi/threads.c.
enum { block_again = 0x54757474 };

static inline void block_again_once_unblocked(void) {
  pthread_sigqueue(pthread_self(), SIGURG, (union sigval){.sival_int = block_again});
}

// Blocks all signals on this thread, and returns the mask that it had.
static inline sigset_t block_signals(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  return before;
}

// Makes what may be this thread's first call into Go, and keeps the signals blocked that Go then unblocks.
static inline void call_blocked(void (*call)(void)) {
  block_again_once_unblocked();
  call();
  // If Go knew the thread, that is still pending, and must not arrive later.
  sigset_t urgent;
  sigemptyset(&urgent);
  sigaddset(&urgent, SIGURG);
  pthread_sigmask(SIG_UNBLOCK, &urgent, NULL);
}

// Gives this thread a mask, less the signals that Go code needs.
static inline void unblock_for_go(sigset_t* mask) {
  for (int signal = 1; signal < NSIG; signal++) {
    if (go_needs(signal)) sigdelset(mask, signal);
  }
  pthread_sigmask(SIG_SETMASK, mask, NULL);
}
