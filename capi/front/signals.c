#define _GNU_SOURCE
#include "signals.h"

#include <stddef.h>

#include "masks.h"

void save_handlers(struct handlers* saved) {
  for (int signal = 1; signal < NSIG; signal++) sigaction(signal, NULL, &saved->of[signal]);
}

// Go moves every handler to its signal stacks of 32 KiB, which only those that can run on its threads need.
// It also catches SIGPIPE where the host ignores it, and programs that the host starts would then not.
void restore_handlers(const struct handlers* saved) {
  for (int signal = 1; signal < NSIG; signal++) {
    const struct sigaction* before = &saved->of[signal];
    struct sigaction now;
    if (go_needs(signal) || sigaction(signal, NULL, &now) != 0) continue;
    int was_moved = now.sa_handler == before->sa_handler && (now.sa_flags & ~before->sa_flags & SA_ONSTACK);
    if (was_moved || (signal == SIGPIPE && before->sa_handler == SIG_IGN)) sigaction(signal, before, NULL);
  }
}
