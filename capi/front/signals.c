#define _GNU_SOURCE
#include "signals.h"

#include <pthread.h>
#include <stddef.h>

#include "shared.h"

sigset_t block_signals(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  return before;
}

void call_blocked(void (*call)(void)) {
  pthread_sigqueue(pthread_self(), SIGURG, (union sigval){.sival_int = tutti_block_again});
  call();
  // If Go knew the thread, that is still pending, and must not arrive later.
  sigset_t urgent;
  sigemptyset(&urgent);
  sigaddset(&urgent, SIGURG);
  pthread_sigmask(SIG_UNBLOCK, &urgent, NULL);
}

void unblock_for_go(sigset_t* mask) {
  for (int signal = 1; signal < NSIG; signal++) {
    if (tutti_go_needs(signal)) sigdelset(mask, signal);
  }
  pthread_sigmask(SIG_SETMASK, mask, NULL);
}

void save_handlers(struct handlers* saved) {
  for (int signal = 1; signal < NSIG; signal++) sigaction(signal, NULL, &saved->of[signal]);
}

// Go moves every handler to its signal stacks of 32 KiB, which only those that can run on its threads need.
// It also catches SIGPIPE where the host ignores it, and programs that the host starts would then not.
void restore_handlers(const struct handlers* saved) {
  for (int signal = 1; signal < NSIG; signal++) {
    const struct sigaction* before = &saved->of[signal];
    struct sigaction now;
    if (tutti_go_needs(signal) || sigaction(signal, NULL, &now) != 0) continue;
    int was_moved = now.sa_handler == before->sa_handler && (now.sa_flags & ~before->sa_flags & SA_ONSTACK);
    if (was_moved || (signal == SIGPIPE && before->sa_handler == SIG_IGN)) sigaction(signal, before, NULL);
  }
}
