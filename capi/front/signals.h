// Undoes what a Go runtime does to its host's signals, as far as Go can do without.
#pragma once

#include <signal.h>

// Blocks all signals on this thread, and returns the mask that it had.
sigset_t block_signals(void);
// Makes what may be this thread's first call into Go, and keeps the signals blocked that Go then unblocks.
void call_blocked(void (*call)(void));
// Gives this thread a mask again, less the signals that Go code needs.
void unblock_for_go(sigset_t* mask);

struct handlers {
  struct sigaction of[NSIG];
};

// These go around the loading of the core.
void save_handlers(struct handlers* saved);
void restore_handlers(const struct handlers* saved);
