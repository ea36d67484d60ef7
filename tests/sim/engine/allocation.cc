#include "engine/allocation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "engine/scheduler.h"

namespace sim {
namespace {

constexpr u64 Magic = 0x6d656d2d6d6973;
// Only the start of an allocation gets garbage, so that large ones cost nothing until they are used.
constexpr u64 GarbageBytes = 1 << 20;

u64 inUse[Endpoints];
// How often this process has opened each allocation that it has made, by identity.
std::map<u64, int>& openings = *new std::map<u64, int>;

constexpr int ProcessShift = 40;

void countOpening(const Allocation::Label& label, int change) {
  if (label.identity >> ProcessShift != u64(getpid())) return;
  int& count = openings[label.identity];
  if (count == 0) inUse[label.owner] += label.bytes;
  if ((count += change) > 0) return;
  inUse[label.owner] -= label.bytes;
  openings.erase(label.identity);
}

u64 fileBytesFor(u64 bytes) { return PageBytes + roundUp(bytes, PageBytes); }

}  // namespace

Allocation::Allocation(int file, u64 fileBytes, Origin origin) : file_(file), fileBytes_(fileBytes), origin_(origin) {
  label_ = static_cast<Label*>(mmap(nullptr, fileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  if (label_ == MAP_FAILED) die("cannot map %lu bytes: %m", fileBytes);
}

Allocation::~Allocation() {
  if (origin_ != Peeked) countOpening(*label_, -1);
  munmap(label_, fileBytes_);
  close(file_);
}

AllocationRef Allocation::create(int owner, u64 bytes, bool isExportable) {
  // A multicast object takes addresses, and no memory.
  require(owner == Switch || bytes <= GpuBytes - inUse[owner], OutOfMemory);
  int file = memfd_create("sim-memory", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, fileBytesFor(bytes)) != 0) die("cannot allocate %lu bytes: %m", bytes);
  auto made = std::make_shared<Allocation>(file, fileBytesFor(bytes), Created);
  *made->label_ = {Magic, u64(getpid()) << ProcessShift | uniqueId(), bytes, owner, isExportable};
  countOpening(*made->label_, 1);
  if (owner != Switch) memset(made->data(), 0xa5, std::min(bytes, GarbageBytes));
  return made;
}

AllocationRef Allocation::import(int descriptor, Origin origin) {
  Label label;
  require(pread(descriptor, &label, sizeof label, 0) == sizeof label && label.magic == Magic);
  int file = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  require(file >= 0, OperatingSystem);
  if (origin != Peeked) countOpening(label, 1);
  return std::make_shared<Allocation>(file, fileBytesFor(label.bytes), origin);
}

u64 Allocation::bytesInUse(int gpu) { return inUse[gpu]; }

}  // namespace sim
