// Initialisation, and the GPUs that a process sees.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "cuda/driver.h"
#include "engine/kernel.h"
#include "engine/multicast.h"

namespace sim::cuda {
namespace {

std::atomic<bool> isInitialized, isForkedChild;
auto& visible = *new std::vector<int>;

Status initialize() try {
  visible = visibleGpus(getenv("CUDA_VISIBLE_DEVICES"));
  require(!visible.empty(), NoDevice);
  // A process can use only one MIG instance.
  if (machine().gpus[visible[0]].isMig()) visible.resize(1);
  pthread_atfork(nullptr, nullptr, [] { isForkedChild = true; });
  isInitialized = true;
  return Success;
} catch (Status status) {
  return status;
}

const Gpu& described(int ordinal) { return machine().gpus[gpuOf(ordinal)]; }

int attributeOf(int ordinal, int attribute) {
  const Gpu& gpu = described(ordinal);
  require(attribute <= 131 || driverVersion() >= (attribute == 132 ? 12010 : 12030));
  // clang-format off
  switch (attribute) {
    case 1: return MaxBlockThreads;
    case 10: return 1 << WarpShift;
    case 16: return gpu.multiprocessors;
    case 20: return 0;  // the default compute mode
    case 33: return parseBusId(gpu.busId).bus;
    case 34: return parseBusId(gpu.busId).device;
    case 38: return 50 << 20;  // bytes of L2 cache
    case 39: return MultiprocessorThreads;
    case 41: return 1;  // unified addressing
    case 50: return parseBusId(gpu.busId).domain;
    case 75: return gpu.capability / 10;
    case 76: return gpu.capability % 10;
    case 102: return 1;  // virtual memory management
    case 103: return 1;  // POSIX descriptors as handles
    case 110: return 1;  // GPUDirect RDMA with virtual memory management
    case 116: return 1;  // GPUDirect RDMA
    case 124: return 1;  // dma-buf
    case 126: return gpu.capability >= 90 ? 4 : 1;  // memory synchronisation domains
    case 128: return 0;  // fabric handles
    case 132: return multicast::isSupported(gpuOf(ordinal));
    case 133: return machine().hasMps;
    default: throw InvalidValue;
  }
  // clang-format on
}

void copyText(char* to, int size, const std::string& text) {
  require(to != nullptr && size > 0);
  snprintf(to, size, "%s", text.c_str());
}

void decodeUuid(u8* bytes, const std::string& text) {
  require(bytes != nullptr);
  std::string digits = text.substr(4);
  digits.erase(std::remove(digits.begin(), digits.end(), '-'), digits.end());
  for (int i = 0; i < 16; i++) bytes[i] = std::stoi(digits.substr(2 * i, 2), nullptr, 16);
}

}  // namespace

void requireCallable() {
  require(isInitialized && !isForkedChild, NotInitialized);
  if (isInCallback()) violate(NotPermitted, "a callback %s", "must not call the driver");
}

int gpuOf(int ordinal) {
  require(u32(ordinal) < visible.size(), InvalidDevice);
  return visible[ordinal];
}

int ordinalOf(int gpu) {
  auto found = std::find(visible.begin(), visible.end(), gpu);
  return found != visible.end() ? found - visible.begin() : -2;
}

ENTRY_POINT cuInit(u32 flags) {
  if (flags != 0) return InvalidValue;
  static Status status = initialize();
  return isForkedChild ? NotInitialized : status;
}

ENTRY_POINT cuDeviceGetCount(int* count) {
  return call(__func__, [&] { required(count) = visible.size(); });
}

ENTRY_POINT cuDeviceGet(int* device, int ordinal) {
  return call(__func__, [&] { required(device) = ordinalOf(gpuOf(ordinal)); });
}

ENTRY_POINT cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call(__func__, [&] { required(value) = attributeOf(device, attribute); });
}

ENTRY_POINT cuDeviceGetName(char* text, int size, int device) {
  return call(__func__, [&] { copyText(text, size, described(device).name); });
}

ENTRY_POINT cuDeviceGetPCIBusId(char* text, int size, int device) {
  return call(__func__, [&] { copyText(text, size, formatBusId(described(device).busId, 4)); });
}

// Only the second version tells MIG instances apart.
ENTRY_POINT cuDeviceGetUuid(u8* uuid, int device) {
  return call(__func__, [&] { decodeUuid(uuid, described(device).boardUuid); });
}

ENTRY_POINT cuDeviceGetUuid_v2(u8* uuid, int device) {
  return call(__func__, [&] { decodeUuid(uuid, described(device).uuid); });
}

ENTRY_POINT cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return call(__func__, [&] {
    gpuOf(device);
    required(bytes) = GpuBytes;
  });
}

ENTRY_POINT cuDeviceCanAccessPeer(int* can, int device, int peer) {
  return call(__func__, [&] { required(can) = described(device).paths[gpuOf(peer)] != Path::None && device != peer; });
}

}  // namespace sim::cuda
