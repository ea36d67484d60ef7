// Plain and pinned allocations, copies, fills, and what a pointer is.
#include "engine/memory.h"

#include "cuda/driver.h"
#include "engine/transfer.h"

namespace sim::cuda {
namespace {

Context& contextForUnsafeCall() {
  Context& context = currentContext();
  requireUnsafeCallsAllowed();
  return context;
}

void release(Mapping::Kind kind, u64 address) {
  contextForUnsafeCall();
  if (address != 0 || kind == Mapping::Registered) memory::release(kind, address);
}

void copyAndWait(u64 to, u64 from, u64 bytes) {
  Stream& legacy = usableStream(nullptr);
  enqueueCopy(legacy, to, from, bytes);
  legacy.drain();
}

template <class T>
void put(void* result, T value) {
  required(static_cast<T*>(result)) = value;
}

// Memory that the driver does not know has the attributes of `unknown`.
void describePointer(int attribute, void* result, u64 address) {
  constexpr u32 HostMemory = 1, DeviceMemory = 2;
  static const Mapping& unknown = *new Mapping{Mapping::Mapped, 0, 0, nullptr, nullptr, nullptr, 0, 0, 0};
  const Mapping* found = memory::find(address);
  const Mapping& mapping = found != nullptr ? *found : unknown;
  bool isOnHost = mapping.owner() == Host;
  memory::Range range = mapping.kind == Mapping::Mapped && found != nullptr
                            ? memory::reservationAt(address)
                            : memory::Range{mapping.address, mapping.bytes};
  // clang-format off
  switch (attribute) {
    case 1: return put(result, mapping.context);
    case 2: return put<u32>(result, found == nullptr ? 0 : isOnHost ? HostMemory : DeviceMemory);
    case 3: return put<u64>(result, found != nullptr ? address : 0);  // on the device
    case 4: return put<u64>(result, isOnHost ? address : 0);  // on the host
    case 7: return put<u64>(result, mapping.id);
    case 8: return put<u32>(result, 0);  // is managed
    case 9: return put<int>(result, ordinalOf(mapping.context != nullptr ? mapping.context->gpu : mapping.owner()));
    case 10: return put<u32>(result, mapping.kind == Mapping::Allocated);  // can be shared by legacy IPC
    case 11: return put<u64>(result, range.address);
    case 12: return put<u64>(result, range.bytes);
    case 13: return put<u32>(result, found != nullptr);
    case 14: return put<u64>(result, mapping.allocation != nullptr && mapping.allocation->label().isExportable);
    case 18: return put<u64>(result, mapping.bytes);
    case 19: return put<u64>(result, mapping.address);
    default: throw InvalidValue;
  }
  // clang-format on
}

}  // namespace

ENTRY_POINT cuMemAlloc_v2(u64* address, size_t bytes) {
  return call(__func__, [&] { required(address) = memory::allocate(contextForUnsafeCall(), bytes); });
}

ENTRY_POINT cuMemFree_v2(u64 address) {
  return call(__func__, [&] { release(Mapping::Allocated, address); });
}

ENTRY_POINT cuMemHostAlloc(u64* address, size_t bytes, u32) {
  return call(__func__, [&] { required(address) = memory::allocatePinned(contextForUnsafeCall(), bytes); });
}

ENTRY_POINT cuMemAllocHost_v2(u64* address, size_t bytes) { return cuMemHostAlloc(address, bytes, 0); }

ENTRY_POINT cuMemFreeHost(u64 address) {
  return call(__func__, [&] { release(Mapping::Pinned, address); });
}

ENTRY_POINT cuMemHostRegister_v2(u64 address, size_t bytes, u32 flags) {
  constexpr u32 Portable = 1;
  return call(__func__, [&] { memory::registerHost(contextForUnsafeCall(), address, bytes, flags & Portable); });
}

ENTRY_POINT cuMemHostUnregister(u64 address) {
  return call(__func__, [&] { release(Mapping::Registered, address); });
}

ENTRY_POINT cuMemHostGetDevicePointer_v2(u64* onDevice, u64 onHost, u32 flags) {
  return call(__func__, [&] {
    currentContext();
    require(flags == 0 && required(memory::find(onHost)).owner() == Host);
    required(onDevice) = onHost;
  });
}

ENTRY_POINT cuMemGetInfo_v2(size_t* available, size_t* total) {
  return call(__func__, [&] {
    setOptional(available, GpuBytes - Allocation::bytesInUse(currentContext().gpu));
    setOptional(total, GpuBytes);
  });
}

ENTRY_POINT cuMemGetAddressRange_v2(u64* base, size_t* bytes, u64 address) {
  return call(__func__, [&] {
    currentContext();
    const Mapping* mapping = memory::find(address);
    require(mapping != nullptr, NotFound);
    setOptional(base, mapping->address);
    setOptional(bytes, mapping->bytes);
  });
}

ENTRY_POINT cuPointerGetAttribute(void* result, int attribute, u64 address) {
  return call(__func__, [&] {
    require(memory::find(address) != nullptr);
    describePointer(attribute, result, address);
  });
}

ENTRY_POINT cuPointerGetAttributes(u32 count, const int* attributes, void** results, u64 address) {
  return call(__func__, [&] {
    require(attributes != nullptr && results != nullptr);
    for (u32 i = 0; i < count; i++) describePointer(attributes[i], results[i], address);
  });
}

#define SIM_COPY(name, version)                                                         \
  ENTRY_POINT name##version(u64 to, u64 from, size_t bytes) {                           \
    return call(__func__, [&] { copyAndWait(to, from, bytes); });                       \
  }                                                                                     \
  ENTRY_POINT name##Async##version(u64 to, u64 from, size_t bytes, Stream* stream) {    \
    return call(__func__, [&] { enqueueCopy(usableStream(stream), to, from, bytes); }); \
  }

SIM_COPY(cuMemcpy, )
SIM_COPY(cuMemcpyHtoD, _v2)
SIM_COPY(cuMemcpyDtoH, _v2)
SIM_COPY(cuMemcpyDtoD, _v2)

#define SIM_FILL(name, Value)                                                                          \
  ENTRY_POINT name##Async(u64 to, Value value, size_t count, Stream* stream) {                         \
    return call(__func__, [&] { enqueueFill(usableStream(stream), to, value, sizeof value, count); }); \
  }                                                                                                    \
  ENTRY_POINT name##_v2(u64 to, Value value, size_t count) { return name##Async(to, value, count, nullptr); }

SIM_FILL(cuMemsetD8, u8)
SIM_FILL(cuMemsetD32, u32)

}  // namespace sim::cuda
