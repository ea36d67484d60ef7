#include "engine/allocation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "engine/scheduler.h"

namespace sim {
namespace {

constexpr u64 Magic = 0x6d656d2d6d6973;
// Only the start of an allocation gets garbage, so that large ones cost nothing until they are used.
constexpr u64 GarbageBytes = 1 << 20;

u64 inUse[Endpoints];

u64 fileBytesFor(u64 bytes) { return PageBytes + roundUp(bytes, PageBytes); }

}  // namespace

Allocation::Allocation(int file, u64 fileBytes, u64 charge) : file_(file), fileBytes_(fileBytes), charge_(charge) {
  label_ = static_cast<Label*>(mmap(nullptr, fileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  if (label_ == MAP_FAILED) die("cannot map %lu bytes: %m", fileBytes);
}

Allocation::~Allocation() {
  inUse[owner()] -= charge_;
  munmap(label_, fileBytes_);
  close(file_);
}

AllocationRef Allocation::create(int owner, u64 bytes, bool isExportable) {
  // A multicast object takes addresses, and no memory.
  require(owner == Switch || bytes <= GpuBytes - inUse[owner], OutOfMemory);
  int file = memfd_create("sim-memory", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, fileBytesFor(bytes)) != 0) die("cannot allocate %lu bytes: %m", bytes);
  auto made = std::make_shared<Allocation>(file, fileBytesFor(bytes), bytes);
  *made->label_ = {Magic, u64(getpid()) << 40 | uniqueId(), bytes, owner, isExportable};
  inUse[owner] += bytes;
  if (owner != Switch) memset(made->data(), 0xa5, std::min(bytes, GarbageBytes));
  return made;
}

AllocationRef Allocation::import(int descriptor) {
  Label label;
  require(pread(descriptor, &label, sizeof label, 0) == sizeof label && label.magic == Magic);
  int file = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  require(file >= 0, OperatingSystem);
  return std::make_shared<Allocation>(file, fileBytesFor(label.bytes), 0);
}

u64 Allocation::bytesInUse(int gpu) { return inUse[gpu]; }

}  // namespace sim
