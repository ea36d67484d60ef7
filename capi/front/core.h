// The Go core, as the front sees it.
#pragma once

#include "libtutti.h"
#include "shared.h"

// The core's entry points that have no CALL in the table.
#define OTHER_CALLS \
  CALL(Start)       \
  CALL(Welcome)     \
  CALL(Alert)       \
  CALL(BeforeExit)  \
  CALL(MoveData)    \
  CALL(Refuse) CALL(ResetDebugInit) CALL(ParamGetInteger) CALL(ParamDumpAll) CALL(MoveUneven) CALL(CommDump)

struct core {
#define CALL(name, ...) __typeof__(tutti##name)* name;
#define PREFIXED(prefix, name, target, ...) CALL(target)
#define VIA(...)
#define REFUSED(...)
#include "calls.h"
  OTHER_CALLS
#undef CALL
#undef PREFIXED
#undef VIA
#undef REFUSED
};

extern struct tutti_process process;
extern __thread struct tutti_thread this_thread;

// Returns the core, which it loads if need be. Otherwise it returns NULL, with the cause in
// process.last_error and the call's result in *result.
const struct core* enter_core(const char* call, int* result);
