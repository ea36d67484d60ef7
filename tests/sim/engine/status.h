// How calls fail, and how broken rules are reported.
#pragma once

#include <cstdint>

namespace sim {

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;

// Each status, with its number and name in the CUDA driver.
#define SIM_STATUSES(X)                                                 \
  X(InvalidValue, 1, "INVALID_VALUE")                                   \
  X(OutOfMemory, 2, "OUT_OF_MEMORY")                                    \
  X(NotInitialized, 3, "NOT_INITIALIZED")                               \
  X(NoDevice, 100, "NO_DEVICE")                                         \
  X(InvalidDevice, 101, "INVALID_DEVICE")                               \
  X(InvalidContext, 201, "INVALID_CONTEXT")                             \
  X(PeerAccessUnsupported, 217, "PEER_ACCESS_UNSUPPORTED")              \
  X(OperatingSystem, 304, "OPERATING_SYSTEM")                           \
  X(InvalidHandle, 400, "INVALID_HANDLE")                               \
  X(IllegalState, 401, "ILLEGAL_STATE")                                 \
  X(NotFound, 500, "NOT_FOUND")                                         \
  X(NotReady, 600, "NOT_READY")                                         \
  X(IllegalAddress, 700, "ILLEGAL_ADDRESS")                             \
  X(LaunchTimeout, 702, "LAUNCH_TIMEOUT")                               \
  X(PeerAccessAlreadyEnabled, 704, "PEER_ACCESS_ALREADY_ENABLED")       \
  X(ContextIsDestroyed, 709, "CONTEXT_IS_DESTROYED")                    \
  X(HostMemoryAlreadyRegistered, 712, "HOST_MEMORY_ALREADY_REGISTERED") \
  X(HostMemoryNotRegistered, 713, "HOST_MEMORY_NOT_REGISTERED")         \
  X(MisalignedAddress, 716, "MISALIGNED_ADDRESS")                       \
  X(LaunchFailed, 719, "LAUNCH_FAILED")                                 \
  X(NotPermitted, 800, "NOT_PERMITTED")                                 \
  X(NotSupported, 801, "NOT_SUPPORTED")                                 \
  X(CaptureUnsupported, 900, "STREAM_CAPTURE_UNSUPPORTED")              \
  X(CaptureInvalidated, 901, "STREAM_CAPTURE_INVALIDATED")              \
  X(CaptureMerge, 902, "STREAM_CAPTURE_MERGE")                          \
  X(CaptureUnmatched, 903, "STREAM_CAPTURE_UNMATCHED")                  \
  X(CaptureUnjoined, 904, "STREAM_CAPTURE_UNJOINED")                    \
  X(CaptureIsolation, 905, "STREAM_CAPTURE_ISOLATION")                  \
  X(CaptureImplicit, 906, "STREAM_CAPTURE_IMPLICIT")                    \
  X(CapturedEvent, 907, "CAPTURED_EVENT")                               \
  X(CaptureWrongThread, 908, "STREAM_CAPTURE_WRONG_THREAD")

// Failures are thrown as a Status, and caught where a call returns to the application.
enum Status : int {
  Success = 0,
#define SIM_ENUMERATOR(status, number, name) status = number,
  SIM_STATUSES(SIM_ENUMERATOR)
#undef SIM_ENUMERATOR
};

inline void require(bool condition, Status otherwise = InvalidValue) {
  if (!condition) throw otherwise;
}

// The driver call that this thread is in, if any.
extern thread_local const char* currentCall;

// Prints and records a broken rule, and ends the process unless TUTTI_SIM_VIOLATIONS is "report".
__attribute__((format(printf, 1, 2))) void reportViolation(const char* format, ...);

// Reports a broken rule, and fails the call as the real driver would.
template <class... Arguments>
[[noreturn]] void violate(Status status, const char* format, Arguments... arguments) {
  reportViolation(format, arguments...);
  throw status;
}

// Ends the process because the simulator itself cannot go on.
[[noreturn]] __attribute__((format(printf, 1, 2))) void die(const char* format, ...);

}  // namespace sim
