// The functions that plugins are handed. Go cannot define one that is variadic.
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "_cgo_export.h"

enum { level_warn = 2, level_info = 3, level_abort = 4 };

static pid_t owner;

__attribute__((constructor)) static void note_owner(void) { owner = getpid(); }

static void log_line(int level, unsigned long subsystems, const char* file, int line, const char* format, ...) {
  // No Go code may run in a forked child, where a plugin's exit handlers may still log.
  if (level < level_warn || level > level_abort || format == NULL || getpid() != owner) return;
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  tuttiPluginLog(level != level_info, subsystems, (char*)file, line, text);
}

static int ignore_event(void) { return 0; }

uintptr_t tutti_plugin_logger(void) { return (uintptr_t)log_line; }
uintptr_t tutti_plugin_event_sink(void) { return (uintptr_t)ignore_event; }
