// The Go core, as the front sees it.
#pragma once

#include "libtutti.h"
#include "shared.h"

// The core's entry points.
struct core {
#define CALL(name, ...) __typeof__(tutti##name)* name;
#define DATA(...)
#define REFUSED(...)
#include "calls.h"
  CALL(Start) CALL(MoveData) CALL(Refuse) CALL(ResetDebugInit)
#undef CALL
#undef DATA
#undef REFUSED
};

extern struct tutti_process process;
extern __thread struct tutti_thread this_thread;

// Returns the core, which it loads if need be. Otherwise it returns NULL, with the cause in
// process.last_error and the call's result in *result.
const struct core* enter_core(const char* call, int* result);
