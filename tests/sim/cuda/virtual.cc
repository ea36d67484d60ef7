// Virtual memory management, and multicast objects.
#include <fcntl.h>

#include "cuda/driver.h"
#include "engine/memory.h"

namespace sim::cuda {

struct Location {
  int kind, ordinal;
};

struct AllocationProperties {
  int kind, handleKinds;
  Location location;
  void* windowsData;
  u64 flags;
};

struct AccessDescription {
  Location location;
  int flags;
};

struct MulticastProperties {
  u32 gpus;
  size_t bytes;
  u64 handleKinds, flags;
};

namespace {

constexpr int PinnedAllocation = 1, DeviceLocation = 1, PosixDescriptor = 1;

Handles<Allocation> allocations("memory handle");

int gpuAt(Location location) {
  require(location.kind == DeviceLocation);
  return gpuOf(location.ordinal);
}

bool isExportable(u64 handleKinds) {
  require(handleKinds <= PosixDescriptor, NotSupported);
  return handleKinds == PosixDescriptor;
}

const Mapping& virtualMappingAt(u64 address) {
  const Mapping& mapping = required(memory::find(address));
  require(mapping.kind == Mapping::Mapped);
  return mapping;
}

}  // namespace

ENTRY_POINT cuMemGetAllocationGranularity(size_t* granularity, const AllocationProperties* properties, int) {
  return call(__func__, [&] {
    gpuAt(required(properties).location);
    required(granularity) = Granularity;
  });
}

ENTRY_POINT cuMemCreate(Allocation** handle, size_t bytes, const AllocationProperties* properties, u64 flags) {
  return call(__func__, [&] {
    require(handle != nullptr && required(properties).kind == PinnedAllocation && flags == 0);
    require(bytes != 0 && bytes % Granularity == 0);
    *handle =
        allocations.add(Allocation::create(gpuAt(properties->location), bytes, isExportable(properties->handleKinds)));
  });
}

ENTRY_POINT cuMemRelease(Allocation* handle) {
  return call(__func__, [&] {
    allocations.release(handle);
    multicast::dropOrphans();
  });
}

ENTRY_POINT cuMemRetainAllocationHandle(Allocation** handle, u64 address) {
  return call(__func__, [&] { required(handle) = allocations.add(virtualMappingAt(address).allocation); });
}

ENTRY_POINT cuMemGetAllocationPropertiesFromHandle(AllocationProperties* properties, Allocation* handle) {
  return call(__func__, [&] {
    const Allocation::Label& label = allocations.get(handle)->label();
    required(properties) = {PinnedAllocation, label.isExportable, {DeviceLocation, ordinalOf(label.owner)}, nullptr, 0};
  });
}

ENTRY_POINT cuMemExportToShareableHandle(int* descriptor, Allocation* handle, int kind, u64 flags) {
  return call(__func__, [&] {
    require(kind == PosixDescriptor && flags == 0 && allocations.get(handle)->label().isExportable);
    required(descriptor) = fcntl(handle->file(), F_DUPFD_CLOEXEC, 0);
    require(*descriptor >= 0, OperatingSystem);
  });
}

ENTRY_POINT cuMemGetHandleForAddressRange(int* descriptor, u64 address, size_t bytes, int kind, u64 flags) {
  return call(__func__, [&] {
    constexpr int DmaBuf = 1;
    const Mapping& mapping = required(memory::find(address));
    require(kind == DmaBuf && flags == 0 && address + bytes <= mapping.end() && mapping.allocation != nullptr);
    required(descriptor) = fcntl(mapping.allocation->file(), F_DUPFD_CLOEXEC, 0);
    require(*descriptor >= 0, OperatingSystem);
  });
}

ENTRY_POINT cuMemImportFromShareableHandle(Allocation** handle, intptr_t descriptor, int kind) {
  return call(__func__, [&] {
    require(kind == PosixDescriptor, NotSupported);
    required(handle) = allocations.add(Allocation::import(descriptor));
  });
}

ENTRY_POINT cuMemAddressReserve(u64* address, size_t bytes, size_t alignment, u64, u64 flags) {
  return call(__func__, [&] {
    require(flags == 0);
    required(address) = memory::reserve(bytes, alignment);
  });
}

ENTRY_POINT cuMemAddressFree(u64 address, size_t bytes) {
  return call(__func__, [&] { memory::unreserve(address, bytes); });
}

ENTRY_POINT cuMemMap(u64 address, size_t bytes, size_t offset, Allocation* handle, u64 flags) {
  return call(__func__, [&] {
    require(flags == 0);
    require(offset == 0, NotSupported);
    memory::map(address, bytes, allocations.get(handle));
  });
}

ENTRY_POINT cuMemUnmap(u64 address, size_t bytes) {
  return call(__func__, [&] { memory::unmap(address, bytes); });
}

ENTRY_POINT cuMemSetAccess(u64 address, size_t bytes, const AccessDescription* accesses, size_t count) {
  constexpr int Read = 1, Write = 2;
  return call(__func__, [&] {
    require(accesses != nullptr && count != 0);
    for (const AccessDescription* access = accesses; access < accesses + count; access++) {
      memory::setAccess(address, bytes, gpuAt(access->location), access->flags & Read, access->flags & Write);
    }
  });
}

ENTRY_POINT cuMulticastGetGranularity(size_t* granularity, const MulticastProperties*, int) {
  return call(__func__, [&] {
    require(machine().multicast != MulticastSupport::None, NotSupported);
    required(granularity) = Granularity;
  });
}

ENTRY_POINT cuMulticastCreate(Allocation** handle, const MulticastProperties* properties) {
  return call(__func__, [&] {
    require(handle != nullptr && required(properties).flags == 0);
    *handle =
        allocations.add(multicast::create(properties->gpus, properties->bytes, isExportable(properties->handleKinds)));
  });
}

ENTRY_POINT cuMulticastAddDevice(Allocation* object, int device) {
  return call(__func__, [&] { multicast::addGpu(*allocations.get(object), gpuOf(device)); });
}

ENTRY_POINT cuMulticastBindMem(Allocation* object, size_t offset, Allocation* bound, size_t boundOffset, size_t bytes,
                               u64) {
  return call(__func__,
              [&] { multicast::bind(allocations.get(object), offset, allocations.get(bound), boundOffset, bytes); });
}

ENTRY_POINT cuMulticastBindAddr(Allocation* object, size_t offset, u64 address, size_t bytes, u64) {
  return call(__func__, [&] {
    const Mapping& mapping = virtualMappingAt(address);
    multicast::bind(allocations.get(object), offset, AllocationRef(mapping.allocation), address - mapping.address,
                    bytes);
  });
}

ENTRY_POINT cuMulticastUnbind(Allocation* object, int device, size_t offset, size_t bytes) {
  return call(__func__, [&] { multicast::unbind(*allocations.get(object), gpuOf(device), offset, bytes); });
}

}  // namespace sim::cuda
