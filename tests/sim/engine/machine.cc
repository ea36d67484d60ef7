#include "engine/machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <sstream>

namespace sim {
namespace {

int setting(const char* name, int fallback, int least, int most) {
  const char* text = getenv(name);
  if (text == nullptr) return fallback;
  char* end;
  long value = strtol(text, &end, 10);
  if (end == text || *end != 0 || value < least || value > most) {
    die("%s=%s is not a number from %d to %d", name, text, least, most);
  }
  return value;
}

// Small H100s on one NVSwitch.
Machine defaultMachine() {
  Machine made;
  made.gpus.resize(setting("TUTTI_SIM_GPUS", 4, 0, MaxGpus));
  made.hasMps = setting("TUTTI_SIM_MPS", 0, 0, 1);
  made.seed = setting("TUTTI_SIM_SEED", 1, 0, INT32_MAX);
  if (made.gpus.size() > 1) made.multicast = MulticastSupport::Working;
  for (u32 i = 0; i < made.gpus.size(); i++) {
    Gpu& gpu = made.gpus[i];
    char text[64];
    snprintf(text, sizeof text, "0000:%02x:00.0", 0xc0 + i);
    gpu.busId = text;
    snprintf(text, sizeof text, "GPU-%08x-0000-4000-8000-000000000000", i + 1);
    gpu.uuid = gpu.boardUuid = text;
    gpu.name = "Simulated sm_90";
    gpu.capability = 90;
    gpu.multiprocessors = setting("TUTTI_SIM_MULTIPROCESSORS", 8, 1, 1024);
    if (made.gpus.size() > 1) gpu.nvlinks.assign(18, {"0000:f0:00.0", true});
    gpu.paths.fill(Path::Nvlink);
  }
  return made;
}

// Applies one line of a description, which description.go writes.
bool applyLine(Machine& made, const std::string& line) {
  std::istringstream words(line);
  std::string key;
  u32 number = 0, peer = 0;
  words >> key;
  if (key == "machine") {
    words >> made.seed >> made.patienceMilliseconds >> made.hasMps >> number;
    made.multicast = static_cast<MulticastSupport>(number);
  } else if (key == "gpu" && made.gpus.size() < MaxGpus) {
    Gpu& gpu = made.gpus.emplace_back();
    words >> gpu.busId >> gpu.uuid >> gpu.boardUuid >> std::quoted(gpu.name) >> gpu.capability >> gpu.multiprocessors >>
        gpu.c2cLinks;
  } else if (key == "nvlink" && !made.gpus.empty()) {
    Nvlink& link = made.gpus.back().nvlinks.emplace_back();
    words >> link.remoteBusId >> link.isToSwitch;
  } else if (key == "peer" && !made.gpus.empty() && words >> peer && peer < MaxGpus) {
    words >> number >> made.gpus.back().dropsWritesTo[peer];
    made.gpus.back().paths[peer] = static_cast<Path>(number);
  } else {
    return false;
  }
  return !words.fail();
}

Machine loadMachine() {
  const char* directory = getenv("TUTTI_SIM_MACHINE");
  if (directory == nullptr) return defaultMachine();
  Machine made;
  made.directory = directory;
  std::ifstream file(made.directory + "/description");
  if (!file) die("cannot read %s/description: %m", directory);
  for (std::string line; getline(file, line);) {
    if (!applyLine(made, line)) die("%s/description: bad line \"%s\"", directory, line.c_str());
  }
  return made;
}

// The GPU that an index or the start of a UUID names, or -1.
int findGpu(const std::string& name) {
  const std::vector<Gpu>& gpus = machine().gpus;
  for (u32 i = 0; i < gpus.size(); i++) {
    if (name == std::to_string(i) || (name.size() > 4 && gpus[i].uuid.rfind(name, 0) == 0)) return i;
  }
  return -1;
}

}  // namespace

const Machine& machine() {
  static const Machine* loaded = new Machine(loadMachine());
  return *loaded;
}

std::vector<int> visibleGpus(const char* list) {
  std::vector<int> visible;
  if (list == nullptr) {
    for (u32 i = 0; i < machine().gpus.size(); i++) visible.push_back(i);
    return visible;
  }
  std::istringstream names(list);
  for (std::string name; getline(names, name, ',');) {
    int gpu = findGpu(name);
    if (gpu < 0) break;
    require(std::count(visible.begin(), visible.end(), gpu) == 0, InvalidDevice);
    visible.push_back(gpu);
  }
  return visible;
}

PciAddress parseBusId(const std::string& busId) {
  PciAddress address{};
  require(sscanf(busId.c_str(), "%x:%x:%x", &address.domain, &address.bus, &address.device) == 3);
  return address;
}

std::string formatBusId(const std::string& busId, int domainDigits) {
  PciAddress address = parseBusId(busId);
  char text[32];
  snprintf(text, sizeof text, "%0*X:%02X:%02X.0", domainDigits, address.domain, address.bus, address.device);
  return text;
}

}  // namespace sim
