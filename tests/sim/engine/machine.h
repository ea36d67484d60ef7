// The simulated machine. GPUs are numbered as it lists them, whichever ones a process can see.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "engine/status.h"

namespace sim {

constexpr int MaxGpus = 32;

// The ends of a transfer that are not GPUs.
constexpr int Host = MaxGpus;
constexpr int Switch = MaxGpus + 1;
constexpr int Endpoints = MaxGpus + 2;

enum class Path { None, Pcie, Nvlink };
enum class MulticastSupport { None, Working, Broken };

struct Nvlink {
  std::string remoteBusId;
  bool isToSwitch;
};

// A whole GPU, or a MIG instance.
struct Gpu {
  std::string busId, name;
  std::string uuid, boardUuid;  // they differ for a MIG instance
  int capability = 0, multiprocessors = 0, c2cLinks = 0;
  std::vector<Nvlink> nvlinks;
  std::array<Path, MaxGpus> paths{};
  std::array<bool, MaxGpus> dropsWritesTo{};

  bool isMig() const { return uuid != boardUuid; }
};

struct Machine {
  std::string directory;  // of the files that its processes share; empty if they share none
  std::vector<Gpu> gpus;
  MulticastSupport multicast = MulticastSupport::None;
  bool hasMps = false;
  u64 seed = 1;
  u64 patienceMilliseconds = 20'000;
};

// The machine that the environment describes.
const Machine& machine();

// The GPUs that a list in the form of CUDA_VISIBLE_DEVICES selects. Null selects all.
std::vector<int> visibleGpus(const char* list);

struct PciAddress {
  unsigned domain, bus, device;
};

PciAddress parseBusId(const std::string& busId);
// Spells a bus id as NVIDIA's libraries do: in upper case, with a domain of so many digits.
std::string formatBusId(const std::string& busId, int domainDigits);

}  // namespace sim
