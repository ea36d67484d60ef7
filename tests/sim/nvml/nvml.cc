// libnvidia-ml.so.1 for the simulated machine. Like the real one, it ignores CUDA_VISIBLE_DEVICES.
#include <algorithm>
#include <atomic>
#include <cstdio>

#include "engine/machine.h"

#define ENTRY_POINT extern "C" __attribute__((visibility("default"))) Result

namespace sim::nvml {

enum Result : int { Ok = 0, Uninitialized = 1, InvalidArgument = 2, Unsupported = 3, Absent = 6, TooSmall = 7 };

// A board, or one of its MIG instances.
struct Device {
  const Gpu* gpu;
  bool isInstance;
  std::vector<Device> instances{};

  const std::string& uuid() const { return isInstance ? gpu->uuid : gpu->boardUuid; }
};

struct PciInfo {
  char legacyBusId[16];
  u32 domain, bus, device, deviceId, subsystemId;
  char busId[32];
};

struct Field {
  u32 id, scope;
  int64_t timestamp, latency;
  u32 type;
  Result result;
  u64 value;
};

namespace {

constexpr u32 MostInstances = 7, C2cMegabytesPerSecond = 44712;

std::atomic<int> users;

const std::vector<Device>& boards() {
  static const std::vector<Device>& all = *[] {
    auto* made = new std::vector<Device>;
    for (const Gpu& gpu : machine().gpus) {
      if (made->empty() || made->back().uuid() != gpu.boardUuid) made->push_back({&gpu, false});
      if (gpu.isMig()) made->back().instances.push_back({&gpu, true});
    }
    return made;
  }();
  return all;
}

template <class Body>
Result call(Body body) try {
  if (users == 0) return Uninitialized;
  body();
  return Ok;
} catch (Result result) {
  return result;
} catch (Status) {
  return InvalidArgument;
}

template <class T>
T& required(T* argument) {
  if (argument == nullptr) throw InvalidArgument;
  return *argument;
}

template <class Predicate>
const Device* findDevice(Predicate matches) {
  for (const Device& board : boards()) {
    if (matches(board)) return &board;
    auto instance = std::find_if(board.instances.begin(), board.instances.end(), matches);
    if (instance != board.instances.end()) return &*instance;
  }
  throw Absent;
}

const Gpu& boardOf(const Device* device) {
  if (required(device).isInstance) throw InvalidArgument;
  return *device->gpu;
}

const Nvlink& linkOf(const Device* device, u32 link) {
  const std::vector<Nvlink>& links = boardOf(device).nvlinks;
  if (link >= links.size()) throw links.empty() ? Unsupported : InvalidArgument;
  return links[link];
}

void copyText(char* to, u32 size, const std::string& text) {
  if (text.size() >= size) throw TooSmall;
  snprintf(&required(to), size, "%s", text.c_str());
}

PciInfo pciInfoOf(const std::string& busId) {
  PciAddress address = parseBusId(busId);
  PciInfo info{{}, address.domain, address.bus, address.device, 0x10de, 0, {}};
  copyText(info.legacyBusId, sizeof info.legacyBusId, formatBusId(busId, 4));
  copyText(info.busId, sizeof info.busId, formatBusId(busId, 8));
  return info;
}

u32 valueOf(const Device* device, const Field& field) {
  enum { LinkCount = 91, SwitchLinkCount = 147, LinkState = 165, C2cCount = 170, C2cStatus = 171, C2cSpeed = 172 };
  const Gpu& gpu = boardOf(device);
  switch (field.id) {
    case LinkCount:
      return gpu.nvlinks.size();
    case SwitchLinkCount:
      return std::count_if(gpu.nvlinks.begin(), gpu.nvlinks.end(), [](const Nvlink& link) { return link.isToSwitch; });
    case LinkState:
      if (gpu.capability < 90) throw Unsupported;
      linkOf(device, field.scope);
      return 1;
    case C2cCount:
      return gpu.c2cLinks;
    case C2cStatus:
    case C2cSpeed:
      if (field.scope >= u32(gpu.c2cLinks)) throw Unsupported;
      return field.id == C2cStatus ? 1 : C2cMegabytesPerSecond;
    default:
      throw Unsupported;
  }
}

}  // namespace

ENTRY_POINT nvmlInit_v2() {
  boards();
  users++;
  return Ok;
}

ENTRY_POINT nvmlShutdown() {
  return call([] { users--; });
}

extern "C" __attribute__((visibility("default"))) const char* nvmlErrorString(Result result) {
  // clang-format off
  switch (result) {
    case Ok: return "Success";
    case Uninitialized: return "Uninitialized";
    case InvalidArgument: return "Invalid Argument";
    case Unsupported: return "Not Supported";
    case Absent: return "Not Found";
    case TooSmall: return "Insufficient Size";
    default: return "Unknown Error";
  }
  // clang-format on
}

ENTRY_POINT nvmlDeviceGetCount_v2(u32* count) {
  return call([&] { required(count) = boards().size(); });
}

ENTRY_POINT nvmlDeviceGetHandleByIndex_v2(u32 index, const Device** device) {
  return call([&] { required(device) = &required(index < boards().size() ? &boards()[index] : nullptr); });
}

ENTRY_POINT nvmlDeviceGetHandleByPciBusId_v2(const char* busId, const Device** device) {
  return call([&] {
    std::string wanted = formatBusId(&required(busId), 8);
    required(device) = findDevice([&](const Device& other) { return formatBusId(other.gpu->busId, 8) == wanted; });
  });
}

ENTRY_POINT nvmlDeviceGetHandleByUUID(const char* uuid, const Device** device) {
  return call(
      [&] { required(device) = findDevice([&](const Device& other) { return other.uuid() == &required(uuid); }); });
}

ENTRY_POINT nvmlDeviceGetIndex(const Device* device, u32* index) {
  return call([&] {
    boardOf(device);
    required(index) = device - boards().data();
  });
}

ENTRY_POINT nvmlDeviceGetUUID(const Device* device, char* text, u32 size) {
  return call([&] { copyText(text, size, required(device).uuid()); });
}

ENTRY_POINT nvmlDeviceGetName(const Device* device, char* text, u32 size) {
  return call([&] { copyText(text, size, required(device).gpu->name); });
}

ENTRY_POINT nvmlDeviceGetPciInfo_v3(const Device* device, PciInfo* info) {
  return call([&] { required(info) = pciInfoOf(boardOf(device).busId); });
}

ENTRY_POINT nvmlDeviceGetCudaComputeCapability(const Device* device, int* major, int* minor) {
  return call([&] {
    required(major) = boardOf(device).capability / 10;
    required(minor) = boardOf(device).capability % 10;
  });
}

ENTRY_POINT nvmlDeviceGetNvLinkState(const Device* device, u32 link, u32* isActive) {
  return call([&] {
    linkOf(device, link);
    required(isActive) = 1;
  });
}

ENTRY_POINT nvmlDeviceGetNvLinkCapability(const Device* device, u32 link, int capability, u32* has) {
  enum { PeerAccess = 0, PeerAtomics = 2, Valid = 5 };
  return call([&] {
    linkOf(device, link);
    required(has) = capability == PeerAccess || capability == PeerAtomics || capability == Valid;
  });
}

ENTRY_POINT nvmlDeviceGetNvLinkRemotePciInfo_v2(const Device* device, u32 link, PciInfo* info) {
  return call([&] { required(info) = pciInfoOf(linkOf(device, link).remoteBusId); });
}

ENTRY_POINT nvmlDeviceGetNvLinkRemoteDeviceType(const Device* device, u32 link, u32* type) {
  enum { OtherGpu = 0, NvSwitch = 2 };
  return call([&] { required(type) = linkOf(device, link).isToSwitch ? NvSwitch : OtherGpu; });
}

ENTRY_POINT nvmlDeviceGetFieldValues(const Device* device, int count, Field* fields) {
  constexpr u32 UnsignedInt = 1;
  return call([&] {
    for (Field* field = &required(fields); field < fields + count; field++) {
      field->type = UnsignedInt;
      field->result = call([&] { field->value = valueOf(device, *field); });
    }
  });
}

ENTRY_POINT nvmlDeviceGetP2PStatus(const Device* device, const Device* peer, int capability, u32* status) {
  enum { OverNvlink = 2, Atomics = 3 };
  enum { Available = 0, Unavailable = 5 };
  return call([&] {
    Path path = boardOf(device).paths[&boardOf(peer) - machine().gpus.data()];
    bool needsNvlink = capability == OverNvlink || capability == Atomics;
    required(status) =
        device == peer || (needsNvlink ? path == Path::Nvlink : path != Path::None) ? Available : Unavailable;
  });
}

ENTRY_POINT nvmlDeviceGetMigMode(const Device* device, u32* current, u32* pending) {
  return call([&] {
    if (boardOf(device).capability < 80) throw Unsupported;
    required(current) = required(pending) = !device->instances.empty();
  });
}

ENTRY_POINT nvmlDeviceGetMaxMigDeviceCount(const Device* device, u32* count) {
  return call([&] { required(count) = boardOf(device).capability >= 80 ? MostInstances : 0; });
}

ENTRY_POINT nvmlDeviceGetMigDeviceHandleByIndex(const Device* device, u32 index, const Device** instance) {
  return call([&] {
    if (index >= required(device).instances.size()) throw Absent;
    required(instance) = &device->instances[index];
  });
}

ENTRY_POINT nvmlDeviceIsMigDeviceHandle(const Device* device, u32* isInstance) {
  return call([&] { required(isInstance) = required(device).isInstance; });
}

ENTRY_POINT nvmlDeviceGetDeviceHandleFromMigDeviceHandle(const Device* instance, const Device** device) {
  return call([&] {
    required(device) =
        findDevice([&](const Device& other) { return other.uuid() == required(instance).gpu->boardUuid; });
  });
}

}  // namespace sim::nvml
