// The entry points that work before cuInit.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "cuda/driver.h"

namespace sim::cuda {
namespace {

// An entry point's newest signature that a version knows. Unlisted ones have "_v2" if it exists.
std::string exportedName(const std::string& name, int version) {
  if (name == "cuCtxCreate" && version >= 12050) return name + "_v4";
  if (name == "cuCtxCreate" && version >= 11040) return name + "_v3";
  if (name == "cuStreamGetCaptureInfo" && version >= 12030) return name + "_v3";
  return name;
}

void* ownSymbol(const std::string& name) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(ownSymbol), &self);
  static void* library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return dlsym(library, name.c_str());
}

int callsUntilFailure = 0;

}  // namespace

int driverVersion() {
  static const char* chosen = std::getenv("TUTTI_SIM_CUDA_VERSION");
  return chosen != nullptr ? std::atoi(chosen) : 12090;
}

void failIfDue(const char* name) {
  if (callsUntilFailure == 0) return;
  for (const char* needsNothing :
       {"Free", "Destroy", "Release", "Unmap", "Unregister", "Unbind", "Ctx", "CaptureMode", "Synchronize"}) {
    if (std::strstr(name, needsNothing) != nullptr) return;
  }
  if (--callsUntilFailure == 0) throw OutOfMemory;
}

// Makes the count-th call from now on run out of memory, and gives what was left of the count before.
ENTRY_POINT cuSimFailCall(int count, int* left) {
  EngineLock lock;
  *left = std::exchange(callsUntilFailure, count);
  return Success;
}

ENTRY_POINT cuGetProcAddress_v2(const char* name, void** address, int version, u64 flags, int* outcome) {
  constexpr u64 PerThreadDefaultStream = 2;
  if (name == nullptr || address == nullptr || version > driverVersion()) return InvalidValue;
  if (flags == PerThreadDefaultStream) return NotSupported;
  std::string exported = exportedName(name, version);
  *address = ownSymbol(exported + "_v2");
  if (*address == nullptr) *address = ownSymbol(exported);
  if (version < 12010 && std::strstr(name, "cuMulticast") != nullptr) *address = nullptr;
  setOptional(outcome, *address == nullptr);
  return Success;
}

ENTRY_POINT cuDriverGetVersion(int* version) {
  setOptional(version, driverVersion());
  return version != nullptr ? Success : InvalidValue;
}

ENTRY_POINT cuGetErrorName(Status status, const char** text) {
  if (text == nullptr) return InvalidValue;
  *text = status == Success ? "CUDA_SUCCESS" : nullptr;
#define SIM_NAME(known, number, name) \
  if (status == known) *text = "CUDA_ERROR_" name;
  SIM_STATUSES(SIM_NAME)
  return *text != nullptr ? Success : InvalidValue;
}

ENTRY_POINT cuGetErrorString(Status status, const char** text) { return cuGetErrorName(status, text); }

}  // namespace sim::cuda
