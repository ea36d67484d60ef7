// libamdhip64.so.6. HIP's calls and numbers mirror CUDA's, so each entry point leads to those of ../cuda, which
// this library holds but does not export. Only what HIP does in another way is written here.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <map>
#include <utility>

#include "cuda/driver.h"
#include "engine/memory.h"
#include "port/engine.h"

using namespace sim;

struct LaunchConfig {
  u32 grid[3], block[3], sharedBytes;
  u64 stream;
  const void* attributes;
  u32 attributeCount;
};

// Handles and pointers are passed as words.
extern "C" {
Status cuInit(u32);
Status cuDevicePrimaryCtxRetain(Context**, int);
Status cuCtxSetCurrent(Context*);
Status cuCtxEnablePeerAccess(Context*, u32);
Status cuDeviceGetAttribute(int*, int, int);
Status cuGetErrorName(Status, const char**);
Status cuLaunchKernelEx(const LaunchConfig*, u64, void**, void**);
Status cuMemAlloc_v2(u64*, size_t);
Status cuMemFree_v2(u64);
Status cuMemcpyAsync(u64, u64, size_t, u64);
Status cuModuleLoadData(u64, const void*);
Status cuStreamCreate(u64, u32);
Status cuStreamDestroy_v2(u64);
Status cuStreamWaitEvent(u64, u64, u32);
Status cuStreamWaitValue32_v2(u64, u64, u32, u32);
}

namespace {

constexpr u32 DefaultMemory = 0, FineGrainedMemory = 1, UncachedMemory = 3;
constexpr Status NoBinaryForGpu = static_cast<Status>(209), InvalidDevicePointer = static_cast<Status>(17);

thread_local int current, bound = -1;
thread_local Status lastError;

Status primaryOf(int device, Context** context) {
  Status status = cuInit(0);
  return status != Success ? status : cuDevicePrimaryCtxRetain(context, device);
}

// Every thread has a current device, with no call to make it so. The last error stays until it is asked for.
template <class Body>
Status onCurrent(Body body) {
  Status status = Success;
  if (Context* context; bound != current && (status = primaryOf(current, &context)) == Success) {
    cuCtxSetCurrent(context);
    bound = current;
  }
  if (status == Success) status = body();
  if (status != Success && status != NotReady) lastError = status;
  return status;
}

template <class Body>
Status inEngine(const char* name, Body body) {
  return onCurrent([&] { return cuda::call(name, body); });
}

// What a hipIpcMemHandle_t holds here.
struct MemoryHandle {
  int process, file;
  u64 identity;
  char unused[48];
};

// A process that has memory open holds a shared lock on its file.
void requireNobodyHasOpen(const Allocation& allocation) {
  // The descriptors of a process that exits are closed in any order.
  for (int attempt = 0; flock(allocation.file(), LOCK_EX | LOCK_NB) != 0; attempt++) {
    if (attempt == 2000) violate(InvalidValue, "memory is freed while %s has it open", "another process");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

// Integer arguments travel in registers, so one signature serves every call of up to six.
#define SAME_AS(name, twin)                                    \
  extern "C" Status twin(u64, u64, u64, u64, u64, u64);        \
  ENTRY_POINT name(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f) { \
    return onCurrent([&] { return twin(a, b, c, d, e, f); });  \
  }
#define SAME(name) SAME_AS(hip##name, cu##name)

// clang-format off
SAME_AS(hipGetDeviceCount, cuDeviceGetCount) SAME_AS(hipDeviceGetUuid, cuDeviceGetUuid_v2)
SAME(DeviceGetName) SAME(DeviceGetPCIBusId) SAME(DeviceCanAccessPeer) SAME(ModuleGetFunction)
SAME_AS(hipHostMalloc, cuMemHostAlloc) SAME_AS(hipHostRegister, cuMemHostRegister_v2) SAME_AS(hipHostUnregister, cuMemHostUnregister)
SAME_AS(hipHostGetDevicePointer, cuMemHostGetDevicePointer_v2) SAME_AS(hipMemGetInfo, cuMemGetInfo_v2) SAME(MemsetD8Async)
SAME(StreamSynchronize) SAME(StreamQuery) SAME(EventRecord) SAME(EventQuery) SAME(EventSynchronize) SAME(EventElapsedTime)
SAME_AS(hipEventCreateWithFlags, cuEventCreate) SAME_AS(hipEventDestroy, cuEventDestroy_v2)
SAME_AS(hipStreamBeginCapture, cuStreamBeginCapture_v2) SAME(StreamEndCapture) SAME(StreamGetCaptureInfo_v2)
SAME(StreamUpdateCaptureDependencies) SAME(ThreadExchangeStreamCaptureMode)
SAME(GraphAddEventRecordNode) SAME(GraphAddEventWaitNode) SAME(GraphAddDependencies) SAME(GraphRemoveDependencies)
SAME(GraphInstantiateWithFlags) SAME(GraphUpload) SAME(GraphLaunch) SAME(GraphDestroy) SAME(GraphExecDestroy)
SAME(UserObjectCreate) SAME(GraphRetainUserObject)
    // clang-format on

    ENTRY_POINT hipRuntimeGetVersion(int* version) {
  *version = 60342134;
  return Success;
}

ENTRY_POINT hipGetLastError() { return std::exchange(lastError, Success); }

extern "C" __attribute__((visibility("default"))) const char* hipGetErrorString(Status status) {
  const char* name;
  return cuGetErrorName(status, &name) == Success ? name + (status == Success ? 5 : 11) : "UNKNOWN";
}

ENTRY_POINT hipGetDevice(int* device) {
  return inEngine(__func__, [&] { cuda::required(device) = current; });
}

ENTRY_POINT hipSetDevice(int device) {
  return inEngine(__func__, [&] {
    cuda::gpuOf(device);
    current = device;
  });
}

ENTRY_POINT hipDeviceGetAttribute(int* value, int attribute, int device) {
  // The major and minor version, and the compute units.
  const std::map<int, int> twins{{23, 75}, {61, 76}, {63, 16}};
  return onCurrent(
      [&] { return twins.count(attribute) ? cuDeviceGetAttribute(value, twins.at(attribute), device) : InvalidValue; });
}

ENTRY_POINT hipDeviceEnablePeerAccess(int peer, u32 flags) {
  return onCurrent([&] {
    Context* context;
    Status status = primaryOf(peer, &context);
    if (status == Success) status = cuCtxEnablePeerAccess(context, flags);
    return status == PeerAccessUnsupported ? InvalidDevice : status;
  });
}

// The image must be a code object for this GPU, though the kernels that run are this library's.
ENTRY_POINT hipModuleLoadData(u64 module, const u8* image) {
  const std::map<int, u8> processors{{90, 0x3f}, {94, 0x4c}, {95, 0x4f}};
  constexpr int MachineAt = 18, AmdGpu = 224, FlagsAt = 48;
  return onCurrent([&] {
    auto processor = processors.find(machine().gpus[cuda::gpuOf(current)].capability);
    bool fits = processor != processors.end() && image[MachineAt] == AmdGpu && image[FlagsAt] == processor->second;
    return fits ? cuModuleLoadData(module, image) : NoBinaryForGpu;
  });
}

ENTRY_POINT hipModuleLaunchKernel(u64 function, u32 x, u32 y, u32 z, u32 blockX, u32 blockY, u32 blockZ,
                                  u32 sharedBytes, u64 stream, void** parameters, void** extra) {
  if (blockX > 1 && blockX % 64 != 0) reportViolation("a block of %u threads does not consist of whole waves", blockX);
  LaunchConfig config{{x, y, z}, {blockX, blockY, blockZ}, sharedBytes, stream, nullptr, 0};
  return onCurrent([&] { return cuLaunchKernelEx(&config, function, parameters, extra); });
}

ENTRY_POINT hipStreamCreateWithFlags(u64 stream, u32 flags) {
  return onCurrent([&] { return cuStreamCreate(stream, flags); });
}

ENTRY_POINT hipStreamCreateWithPriority(u64 stream, u32 flags, int) { return hipStreamCreateWithFlags(stream, flags); }

// Unlike CUDA's, it waits for the stream's work.
ENTRY_POINT hipStreamDestroy(Stream* stream) {
  cuda::call(__func__, [&] { cuda::streamOf(stream).drain(); });
  return onCurrent([&] { return cuStreamDestroy_v2(reinterpret_cast<u64>(stream)); });
}

// ROCm 6 has no flags.
ENTRY_POINT hipStreamWaitEvent(u64 stream, u64 event, u32 flags) {
  return onCurrent([&] { return flags == 0 ? cuStreamWaitEvent(stream, event, 0) : InvalidValue; });
}

ENTRY_POINT hipStreamWaitValue32(u64 stream, u64 address, u32 value, u32 flags, u32 mask) {
  return onCurrent([&] { return mask == ~0u ? cuStreamWaitValue32_v2(stream, address, value, flags) : NotSupported; });
}

ENTRY_POINT hipMemcpyAsync(u64 to, u64 from, size_t bytes, int kind, u64 stream) {
  return onCurrent([&] { return kind >= 0 && kind <= 4 ? cuMemcpyAsync(to, from, bytes, stream) : InvalidValue; });
}

ENTRY_POINT hipExtMallocWithFlags(u64* address, size_t bytes, u32 flags) {
  Status status = onCurrent([&] {
    bool isKnown = flags == DefaultMemory || flags == FineGrainedMemory || flags == UncachedMemory;
    return isKnown ? cuMemAlloc_v2(address, bytes) : InvalidValue;
  });
  if (status != Success || flags != DefaultMemory) return status;
  return inEngine(__func__, [&] { memory::find(*address)->allocation->makeCoarse(); });
}

ENTRY_POINT hipMalloc(u64* address, size_t bytes) { return hipExtMallocWithFlags(address, bytes, DefaultMemory); }

ENTRY_POINT hipFree(u64 address) {
  AllocationRef allocation;
  inEngine(__func__, [&] {
    if (const Mapping* mapping = memory::find(address)) allocation = mapping->allocation;
  });
  try {
    if (allocation != nullptr) requireNobodyHasOpen(*allocation);
  } catch (Status status) {
    return status;
  }
  inEngine(__func__, [&] { allocation.reset(); });
  return onCurrent([&] { return cuMemFree_v2(address); });
}

ENTRY_POINT hipPointerGetAttributes(int* attributes, u64 address) {
  constexpr int Unregistered = 0, HostMemory = 1, DeviceMemory = 2;
  return inEngine(__func__, [&] {
    const Mapping* mapping = memory::find(address);
    std::fill_n(&cuda::required(attributes), 8, 0);
    attributes[0] = mapping == nullptr ? Unregistered : mapping->owner() == Host ? HostMemory : DeviceMemory;
    attributes[1] = mapping == nullptr ? -2 : cuda::ordinalOf(mapping->context->gpu);
  });
}

ENTRY_POINT hipIpcGetMemHandle(MemoryHandle* handle, u64 address) {
  return inEngine(__func__, [&] {
    const Mapping& mapping = cuda::required(memory::find(address));
    require(mapping.kind == Mapping::Allocated && !mapping.allocation->isImported());
    cuda::required(handle) = {getpid(), mapping.allocation->file(), mapping.allocation->label().identity, {}};
  });
}

ENTRY_POINT hipIpcOpenMemHandle(u64* address, MemoryHandle handle, u32 flags) {
  return inEngine(__func__, [&] {
    require(flags == 1);
    require(handle.process != getpid(), InvalidContext);
    int file = open(("/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file)).c_str(),
                    O_RDWR | O_CLOEXEC);
    require(file >= 0, InvalidDevicePointer);
    std::shared_ptr<void> closer(nullptr, [file](void*) { close(file); });
    AllocationRef allocation = Allocation::import(file);
    require(allocation->label().identity == handle.identity && flock(file, LOCK_SH | LOCK_NB) == 0,
            InvalidDevicePointer);
    Context& context = cuda::currentContext();
    int owner = allocation->owner();
    require(owner == context.gpu || machine().gpus[context.gpu].paths[owner] != Path::None, InvalidDevicePointer);
    cuda::required(address) = memory::attach(context, allocation);
  });
}

ENTRY_POINT hipIpcCloseMemHandle(u64 address) {
  return inEngine(__func__, [&] {
    AllocationRef allocation = cuda::required(memory::find(address)).allocation;
    require(allocation != nullptr && allocation->isImported());
    memory::release(Mapping::Allocated, address);
    flock(allocation->file(), LOCK_UN);
  });
}
