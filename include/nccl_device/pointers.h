// A device communicator's teams, and the addresses of windows and resource buffers.
#ifndef NCCL_DEVICE_POINTERS_H_
#define NCCL_DEVICE_POINTERS_H_

#include "host.h"

struct ncclTeamTagWorld {};
struct ncclTeamTagLsa {};
struct ncclTeamTagRail {};

NCCL_HOST_DEVICE_INLINE ncclTeam ncclTeamWorld(const ncclDevComm& comm) { return {comm.nRanks, comm.rank, 1}; }
NCCL_HOST_DEVICE_INLINE ncclTeam ncclTeamLsa(const ncclDevComm& comm) { return {comm.lsaSize, comm.lsaRank, 1}; }
NCCL_HOST_DEVICE_INLINE ncclTeam ncclTeamRail(const ncclDevComm& comm) {
  return ncclTeamOuterFactor(ncclTeamWorld(comm), comm.lsaSize);
}

NCCL_HOST_DEVICE_INLINE int ncclTeamRankToWorld(const ncclDevComm& comm, ncclTeam team, int rank) {
  return ncclTeamRankToTeam(ncclTeamWorld(comm), team, rank);
}

NCCL_HOST_DEVICE_INLINE int ncclTeamRankToLsa(const ncclDevComm& comm, ncclTeam team, int rank) {
  return ncclTeamRankToTeam(ncclTeamLsa(comm), team, rank);
}

#ifdef __CUDACC__
namespace tutti {

// A window does not change while it is registered, so its fields may be loaded once and for all.
template <class T>
NCCL_DEVICE_INLINE T fixed(const T& field) {
  return __ldg(&field);
}

NCCL_DEVICE_INLINE void* inStride(uintptr_t base, uint32_t stride4G, int lsaRank, size_t offset) {
  return reinterpret_cast<void*>(base + (uint64_t{stride4G * lsaRank} << 32) + offset);
}

NCCL_DEVICE_INLINE void* inMultimem(ncclMultimemHandle multimem, uint32_t offset4K, size_t offset) {
  return static_cast<char*>(multimem.mcBasePtr) + size_t{offset4K} * 4096 + offset;
}

}  // namespace tutti

NCCL_DEVICE_INLINE void* ncclGetLsaPointer(ncclWindow_t window, size_t offset, int lsaRank) {
  uintptr_t base = tutti::fixed(*reinterpret_cast<const unsigned long long*>(&window->lsaFlatBase));
  return tutti::inStride(base, tutti::fixed(window->stride4G), lsaRank, offset);
}

NCCL_DEVICE_INLINE void* ncclGetLocalPointer(ncclWindow_t window, size_t offset) {
  return ncclGetLsaPointer(window, offset, tutti::fixed(window->lsaRank));
}

// The peer must be in the LSA team.
NCCL_DEVICE_INLINE void* ncclGetPeerPointer(ncclWindow_t window, size_t offset, ncclTeam team, int peer) {
  return ncclGetLsaPointer(window, offset, tutti::fixed(window->lsaRank) + (peer - team.rank) * team.stride);
}

NCCL_DEVICE_INLINE void* ncclGetPeerPointer(ncclWindow_t window, size_t offset, int peer) {
  return ncclGetPeerPointer(window, offset, ncclTeam{0, tutti::fixed(window->worldRank), 1}, peer);
}

NCCL_DEVICE_INLINE void* ncclGetMultimemPointer(ncclWindow_t window, size_t offset, ncclMultimemHandle multimem) {
  return tutti::inMultimem(multimem, tutti::fixed(window->mcOffset4K), offset);
}

NCCL_DEVICE_INLINE void* ncclGetLsaMultimemPointer(ncclWindow_t window, size_t offset, const ncclDevComm& comm) {
  return ncclGetMultimemPointer(window, offset, comm.lsaMultimem);
}

// Returns a window that holds an address of this rank, or null.
template <class Coop>
NCCL_DEVICE_INLINE ncclWindow_t ncclFindWindow(Coop, const ncclDevComm& comm, const void* pointer) {
  for (const ncclDevCommWindowTable* page = comm.windowTable; page != nullptr; page = page->next) {
    for (const auto& entry : page->entries) {
      if (reinterpret_cast<uintptr_t>(pointer) - entry.base < entry.size) return entry.window;
    }
  }
  return nullptr;
}

NCCL_DEVICE_INLINE void* ncclGetResourceBufferLsaPointer(const ncclDevComm& comm, ncclDevResourceHandle buffer,
                                                         int lsaRank) {
  const ncclWindow_vidmem& window = comm.resourceWindow_inlined;
  return tutti::inStride(reinterpret_cast<uintptr_t>(window.lsaFlatBase), window.stride4G, lsaRank,
                         ncclGetResourceBufferOffset(buffer));
}

NCCL_DEVICE_INLINE void* ncclGetResourceBufferLocalPointer(const ncclDevComm& comm, ncclDevResourceHandle buffer) {
  return ncclGetResourceBufferLsaPointer(comm, buffer, comm.lsaRank);
}

NCCL_DEVICE_INLINE void* ncclGetResourceBufferPeerPointer(const ncclDevComm& comm, ncclDevResourceHandle buffer,
                                                          ncclTeam team, int peer) {
  return ncclGetResourceBufferLsaPointer(comm, buffer, ncclTeamRankToLsa(comm, team, peer));
}

NCCL_DEVICE_INLINE void* ncclGetResourceBufferMultimemPointer(const ncclDevComm& comm, ncclDevResourceHandle buffer,
                                                              ncclMultimemHandle multimem) {
  return tutti::inMultimem(multimem, comm.resourceWindow_inlined.mcOffset4K, ncclGetResourceBufferOffset(buffer));
}

NCCL_DEVICE_INLINE void* ncclGetResourceBufferLsaMultimemPointer(const ncclDevComm& comm,
                                                                 ncclDevResourceHandle buffer) {
  return ncclGetResourceBufferMultimemPointer(comm, buffer, comm.lsaMultimem);
}
#endif

// A typed place in a window, which stands for that place on every rank. The offset is in bytes.
template <class T>
struct ncclSymPtr {
  using ElementType = T;

  ncclWindow_t window;
  size_t offset;

  NCCL_HOST_DEVICE_INLINE constexpr ncclSymPtr(ncclWindow_t in = nullptr, size_t at = 0) : window(in), offset(at) {}

  template <class U>
  NCCL_HOST_DEVICE_INLINE operator ncclSymPtr<U>() const {
    return {window, offset};
  }

  NCCL_HOST_DEVICE_INLINE ncclSymPtr& operator+=(ptrdiff_t elements) {
    offset += elements * sizeof(T);
    return *this;
  }

  NCCL_HOST_DEVICE_INLINE ncclSymPtr& operator-=(ptrdiff_t elements) { return *this += -elements; }
  NCCL_HOST_DEVICE_INLINE ncclSymPtr operator+(ptrdiff_t elements) const { return ncclSymPtr(*this) += elements; }
  NCCL_HOST_DEVICE_INLINE ncclSymPtr operator-(ptrdiff_t elements) const { return *this + -elements; }

  NCCL_HOST_DEVICE_INLINE ptrdiff_t operator-(ncclSymPtr other) const {
    return static_cast<ptrdiff_t>(offset - other.offset) / static_cast<ptrdiff_t>(sizeof(T));
  }

  NCCL_HOST_DEVICE_INLINE bool operator==(ncclSymPtr other) const {
    return window == other.window && offset == other.offset;
  }

  NCCL_HOST_DEVICE_INLINE bool operator!=(ncclSymPtr other) const { return !(*this == other); }

#ifdef __CUDACC__
  NCCL_DEVICE_INLINE T* localPtr() const { return static_cast<T*>(ncclGetLocalPointer(window, offset)); }
  NCCL_DEVICE_INLINE T* lsaPtr(int peer) const { return static_cast<T*>(ncclGetLsaPointer(window, offset, peer)); }
  NCCL_DEVICE_INLINE T* peerPtr(int peer) const { return static_cast<T*>(ncclGetPeerPointer(window, offset, peer)); }

  NCCL_DEVICE_INLINE T* peerPtr(ncclTeam team, int peer) const {
    return static_cast<T*>(ncclGetPeerPointer(window, offset, team, peer));
  }

  NCCL_DEVICE_INLINE T* multimemPtr(ncclMultimemHandle multimem) const {
    return static_cast<T*>(ncclGetMultimemPointer(window, offset, multimem));
  }

  NCCL_DEVICE_INLINE T* lsaMultimemPtr(const ncclDevComm& comm) const { return multimemPtr(comm.lsaMultimem); }
#endif
};

NCCL_HOST_DEVICE_INLINE ncclSymPtr<char> ncclGetResourceBuffer(const ncclDevComm& comm, ncclDevResourceHandle buffer) {
  return {comm.resourceWindow, ncclGetResourceBufferOffset(buffer)};
}

#endif
