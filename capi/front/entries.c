// The exported functions. Each is weak, and has a strong twin that starts with "p".
#include <stdio.h>

#include "core.h"
#include "nvtx.h"
#include "rccl/rccl.h"

typedef hipStream_t cudaStream_t;

#define EXPORT_AS(prefix, type, name, parameters)                                          \
  type entry_##prefix##name parameters;                                                    \
  extern __typeof__(entry_##prefix##name) weak_##prefix##name __asm__(#prefix #name)       \
      __attribute__((weak, alias("entry_" #prefix #name), visibility("default")));         \
  extern __typeof__(entry_##prefix##name) strong_##prefix##name __asm__("p" #prefix #name) \
      __attribute__((alias("entry_" #prefix #name), visibility("default")));               \
  type entry_##prefix##name parameters
#define EXPORT(type, name, parameters) EXPORT_AS(nccl, type, name, parameters)

#define W(pointer) ((uintptr_t)(pointer))
#define THREAD W(&this_thread)

// A range for each poll would flood a trace.
#define HAS_RANGE(name) (__builtin_strcmp(#name, "CommGetAsyncError") != 0)

#define PREFIXED(prefix, name, target, parameters, arguments)                                     \
  _Static_assert(__builtin_types_compatible_p(__typeof__(prefix##name), ncclResult_t parameters), \
                 #prefix #name " differs from the header");                                       \
  EXPORT_AS(prefix, ncclResult_t, name, parameters) {                                             \
    int result;                                                                                   \
    const struct core* core = enter_core(#prefix #name, &result);                                 \
    if (!core) return result;                                                                     \
    if (__builtin_expect(!has_ranges, 1) || !HAS_RANGE(name)) return core->target arguments;      \
    push_range(#prefix #name);                                                                    \
    result = core->target arguments;                                                              \
    pop_range();                                                                                  \
    return result;                                                                                \
  }

#define VIA(name, parameters, target, arguments) PREFIXED(nccl, name, target, parameters, arguments)
#define CALL(name, parameters, arguments) VIA(name, parameters, name, arguments)

struct team {
  int ranks, rank, stride;
};
#define NO_TEAM ((struct team){0, -1, 0})

// A function that reads no argument serves any parameter list.
#define REFUSED(name, type, value)                               \
  EXPORT(type, name, (void)) {                                   \
    int result;                                                  \
    const struct core* core = enter_core("nccl" #name, &result); \
    if (core) core->Refuse(W("nccl" #name));                     \
    return value;                                                \
  }

#include "calls.h"

__attribute__((constructor)) static void sign(void) { process.own_entry = W(entry_ncclGetUniqueId); }

// These answer without the core, so that a program can ask them and then fork.

EXPORT(ncclResult_t, GetVersion, (int* version)) {
  if (!version) {
    snprintf(process.last_error, sizeof process.last_error, "ncclGetVersion: version is NULL");
    return ncclInvalidArgument;
  }
  *version = 22809;
  return ncclSuccess;
}

EXPORT(const char*, GetLastError, (ncclComm_t comm)) {
  (void)comm;
  return process.last_error;
}

EXPORT(const char*, GetErrorString, (ncclResult_t result)) {
  static const char* const texts[] = {
      [ncclSuccess] = "no error",
      [ncclUnhandledCudaError] = "unhandled cuda error (ncclGetLastError has the cause)",
      [ncclSystemError] = "unhandled system error (ncclGetLastError has the cause)",
      [ncclInternalError] = "internal error in Tutti (ncclGetLastError has the cause)",
      [ncclInvalidArgument] = "invalid argument (ncclGetLastError has the cause)",
      [ncclInvalidUsage] = "invalid usage (ncclGetLastError has the cause)",
      [ncclRemoteError] = "another rank has exited, failed or is late (ncclGetLastError names it)",
      [ncclInProgress] = "operation in progress",
      [ncclTimeout] = "timed out",
  };
  return (unsigned)result < ncclNumResults ? texts[result] : "unknown result code";
}

// These have no result, and so no place in the table.

EXPORT(void, ParamDumpAll, (void)) {
  int result;
  const struct core* core = enter_core("ncclParamDumpAll", &result);
  if (core) core->ParamDumpAll();
}

EXPORT(void, ResetDebugInit, (void)) {
  int result;
  const struct core* core = enter_core("ncclResetDebugInit", &result);
  if (core) core->ResetDebugInit();
}

__attribute__((visibility("default"))) void ncclResetDebugInitInternal(void) { entry_ncclResetDebugInit(); }

// RCCL's ncclCommDump, which PyTorch for ROCm imports. It takes a std::unordered_map of strings, and so has
// a C++ name for each of libstdc++'s two ABIs.
#define COMM_DUMP(name, symbol)                                                      \
  __attribute__((visibility("default"))) ncclResult_t name(ncclComm_t comm) __asm__( \
      "_Z12ncclCommDumpP8ncclCommRSt13unordered_mapI" symbol);                       \
  ncclResult_t name(ncclComm_t comm) {                                               \
    int result;                                                                      \
    const struct core* core = enter_core("ncclCommDump", &result);                   \
    return core ? core->CommDump(W(comm)) : result;                                  \
  }

COMM_DUMP(dump_with_old_strings, "SsSsSt4hashISsESt8equal_toISsESaISt4pairIKSsSsEEE")
COMM_DUMP(dump_with_new_strings,
          "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES7_St4hashIS7_ESt8equal_toIS7_ESaISt4pairIKS7_S7_EEE")
