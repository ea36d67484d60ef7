#include "engine/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace sim::ledger {
namespace {

constexpr int MaxProcesses = 256;

// traffic.go reads `bytes` from the start of the file.
struct Page {
  std::atomic<u64> bytes[Causes][Endpoints][Endpoints];
  std::atomic<u64> activity;
  std::atomic<u32> room[MaxGpus][MaxProcesses];
};

// A process owns seat i while it locks byte i of the file, so one that is killed gives up its room.
struct Ledger {
  int file, seat = 0;
  Page* page;

  Ledger() {
    const std::string& directory = machine().directory;
    file = directory.empty() ? memfd_create("sim-ledger", MFD_CLOEXEC)
                             : open((directory + "/ledger").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, sizeof(Page)) != 0) die("cannot open the ledger: %m");
    page = static_cast<Page*>(mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    if (page == MAP_FAILED) die("cannot map the ledger: %m");
    for (flock lock = lockOf(0); fcntl(file, F_SETLK, &lock) != 0; lock = lockOf(seat)) {
      if (++seat == MaxProcesses) die("more than %d processes use the machine", MaxProcesses);
    }
    for (auto& room : page->room) room[seat] = 0;
  }

  static flock lockOf(int seat) { return {F_WRLCK, SEEK_SET, seat, 1, 0}; }

  u64 roomOfOthers(int gpu) const {
    u64 sum = 0;
    for (int other = 0; other < MaxProcesses; other++) {
      u32 room = page->room[gpu][other];
      flock lock = lockOf(other);
      if (other != seat && room != 0 && fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) sum += room;
    }
    return sum;
  }
};

Ledger& ledger() {
  static Ledger only;
  return only;
}

}  // namespace

void count(Cause cause, int from, int to, u64 bytes) {
  if (from != to && bytes != 0) ledger().page->bytes[cause][from][to] += bytes;
}

bool claimRoom(int gpu, u32 share) {
  // Claim first and look second, so that two processes never both take the last room.
  u64 used = ledger().page->room[gpu][ledger().seat] += share;
  if (machine().hasMps) used += ledger().roomOfOthers(gpu);
  if (used <= u64{Multiprocessor} * machine().gpus[gpu].multiprocessors) return true;
  returnRoom(gpu, share);
  return false;
}

void returnRoom(int gpu, u32 share) { ledger().page->room[gpu][ledger().seat] -= share; }

u64 activity() { return ledger().page->activity; }
void noteActivity() { ledger().page->activity++; }

}  // namespace sim::ledger
