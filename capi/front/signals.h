// Undoes what a Go runtime does to its host's signals, as far as Go can do without.
#pragma once

#include <signal.h>

struct handlers {
  struct sigaction of[NSIG];
};

// These go around the loading of the core.
void save_handlers(struct handlers* saved);
void restore_handlers(const struct handlers* saved);
