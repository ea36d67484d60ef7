// Physical memory: a file, so that it can be mapped many times and sent to other processes.
#pragma once

#include <memory>

#include "engine/machine.h"

namespace sim {

constexpr u64 PageBytes = 4096;
constexpr u64 Granularity = 2 << 20;
constexpr u64 GpuBytes = u64{80} << 30;

constexpr u64 roundUp(u64 value, u64 unit) { return (value + unit - 1) / unit * unit; }

class Allocation {
 public:
  // The file's first page. The content follows it.
  struct Label {
    u64 magic, identity, bytes;
    int owner;  // a GPU or Host; Switch for a multicast object, whose content is its member list
    bool isExportable;
    bool isCoarse = false;  // other GPUs and processes see stores only between kernels
  };

  // Only the engine peeks, and that does not count as holding the memory.
  enum Origin { Created, Imported, Peeked };

  // Makes memory that starts with garbage, as a GPU's may.
  static std::shared_ptr<Allocation> create(int owner, u64 bytes, bool isExportable);
  // Opens an exported descriptor, which stays the caller's.
  static std::shared_ptr<Allocation> import(int descriptor, Origin origin = Imported);
  // The memory that this process has made on a GPU and still holds.
  static u64 bytesInUse(int gpu);

  Allocation(int file, u64 fileBytes, Origin origin);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  const Label& label() const { return *label_; }
  void makeCoarse() { label_->isCoarse = true; }
  int owner() const { return label_->owner; }
  u64 bytes() const { return label_->bytes; }
  bool isImported() const { return origin_ != Created; }
  int file() const { return file_; }
  // The engine's own view of the content, which the application never learns.
  char* data() const { return reinterpret_cast<char*>(label_) + PageBytes; }

 private:
  int file_;
  u64 fileBytes_;
  Origin origin_;
  Label* label_;
};

using AllocationRef = std::shared_ptr<Allocation>;

}  // namespace sim
