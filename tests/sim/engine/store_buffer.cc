#include "engine/store_buffer.h"

#include <algorithm>

namespace sim {
namespace {

constexpr u8 OldestAge = 2;

}  // namespace

// Words land in rising order, and a warp's lanes run in falling order. So a warp in another process
// that sees a line's last word sees the whole line.
void StoreBuffer::Line::land(u32 mask) {
  for (u32 left = pending & mask; left != 0; left &= left - 1) {
    int word = __builtin_ctz(left);
    __atomic_store_n(at + word, words[word], __ATOMIC_RELEASE);
  }
  pending &= ~mask;
}

u32& StoreBuffer::slotOf(const u64* line) {
  for (u64 probe = reinterpret_cast<u64>(line) * 0x9e3779b97f4a7c15 >> 40;; probe++) {
    u32& slot = slots_[probe & (slots_.size() - 1)];
    if (slot == 0 || lines_[slot - 1].at == line) return slot;
  }
}

void StoreBuffer::reindex() {
  size_t size = 64;
  while (size < 4 * lines_.size()) size *= 2;
  slots_.assign(size, 0);
  for (u32 i = 0; i < lines_.size(); i++) slotOf(lines_[i].at) = i + 1;
}

void StoreBuffer::add(char* at, const u64* words, u32 count, Route route, const Author& author) {
  if (2 * lines_.size() >= slots_.size()) reindex();
  u32 first = reinterpret_cast<u64>(at) % LineBytes / 8;
  u64* start = reinterpret_cast<u64*>(at) - first;
  u32& slot = slotOf(start);
  if (slot == 0) {
    lines_.emplace_back().at = start;
    slot = lines_.size();
  }
  Line& line = lines_[slot - 1];
  if (line.pending == 0) {
    line.age = 0;
    line.route = route;
    line.oldest = author;
  }
  if (line.oldest.warp != author.warp) line.oldest.warp = SeveralWarps;
  line.oldest.lanes |= author.lanes;
  for (u32 i = 0; i < count; i++) line.words[first + i] = words[i];
  line.pending |= ((1u << count) - 1) << first;
}

void StoreBuffer::fence(const Author& thread, bool onlyMulticast) {
  bool isAnyLeft = false;
  for (Line& line : lines_) {
    const Author& by = line.oldest;
    bool isOrdered = by.blockBarriers != thread.blockBarriers || by.warp == SeveralWarps ||
                     (by.warp == thread.warp && (by.warpBarriers != thread.warpBarriers || by.lanes & thread.lanes));
    if (isOrdered && (!onlyMulticast || line.route == ByMulticast)) line.land(~0u);
    isAnyLeft |= line.pending != 0;
  }
  if (!isAnyLeft) landAll();
}

void StoreBuffer::landRange(const char* at, u64 bytes) {
  if (isEmpty()) return;
  for (const char* line = at - reinterpret_cast<u64>(at) % LineBytes; line < at + bytes; line += LineBytes) {
    u32 slot = slotOf(reinterpret_cast<const u64*>(line));
    if (slot != 0) lines_[slot - 1].land(~0u);
  }
}

void StoreBuffer::landSome(Random& random) {
  if (isEmpty()) return;
  for (auto line = lines_.rbegin(); line != lines_.rend(); line++) {
    u32 chosen = random();
    if (line->route != ByWord) chosen = chosen & 1 ? ~0u : 0;
    line->land(line->age++ == OldestAge ? ~0u : chosen);
  }
  lines_.erase(std::remove_if(lines_.begin(), lines_.end(), [](const Line& line) { return line.pending == 0; }),
               lines_.end());
  reindex();
}

void StoreBuffer::landAll() {
  if (isEmpty()) return;
  for (Line& line : lines_) line.land(~0u);
  lines_.clear();
  reindex();
}

}  // namespace sim
