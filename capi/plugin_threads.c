// Keeps the host's signals away while a plugin logs, which it may do from threads of its own.
#define _GNU_SOURCE
#include "_cgo_export.h"
#include "front/masks.h"

void __real_tuttiPluginLog(int is_warning, unsigned long subsystems, char* file, int line, char* text);

// The linker sends the calls of core/plugin/logger.c here.
void __wrap_tuttiPluginLog(int is_warning, unsigned long subsystems, char* file, int line, char* text) {
  sigset_t before = block_signals(), during;
  call_blocked(tuttiGreet);
  sigfillset(&during);
  unblock_for_go(&during);
  __real_tuttiPluginLog(is_warning, subsystems, file, line, text);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}
