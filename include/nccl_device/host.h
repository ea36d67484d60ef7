/* The device API's structs, its teams, and the calls that the host makes. */
#ifndef NCCL_DEVICE_HOST_H_
#define NCCL_DEVICE_HOST_H_

#include <stdbool.h>
#include <stdint.h>

#include "../nccl.h"

#ifdef __CUDACC__
#define NCCL_DEVICE_INLINE __device__ __forceinline__
#define NCCL_HOST_DEVICE_INLINE __host__ __device__ __forceinline__
#elif defined(__cplusplus)
#define NCCL_HOST_DEVICE_INLINE inline
#else
#define NCCL_HOST_DEVICE_INLINE static inline
#endif

/* Ranks that are evenly spaced in the communicator, of which the caller is number rank. The LSA team is
 * those that map each other's windows, and the rail has one rank of each such team. */
typedef struct ncclTeam {
  int nRanks, rank, stride;
} ncclTeam_t;

/* A buffer's offset in a device communicator's resource window, in units of 128 bytes. */
typedef uint32_t ncclDevResourceHandle, ncclDevResourceHandle_t;
typedef uint32_t ncclGinSignal_t, ncclGinCounter_t;

typedef struct ncclMultimemHandle {
  void* mcBasePtr;
} ncclMultimemHandle_t;

typedef struct ncclLsaBarrierHandle {
  ncclDevResourceHandle_t bufHandle;
  int nBarriers;
} ncclLsaBarrierHandle_t;

typedef struct ncclGinBarrierHandle {
  ncclGinSignal_t signal0;
  ncclDevResourceHandle_t bufHandle;
} ncclGinBarrierHandle_t;

typedef struct ncclLLA2AHandle {
  ncclDevResourceHandle_t bufHandle;
  uint32_t nSlots;
} ncclLLA2AHandle_t;

/* What an ncclWindow_t points to, in GPU memory. LSA rank r's buffer starts r * stride4G * 2^32 bytes after
 * lsaFlatBase, and the multicast one mcOffset4K * 4096 bytes after a team's mcBasePtr. */
struct ncclWindow_vidmem {
  void* winHost;
  char* lsaFlatBase;
  int lsaRank, worldRank;
  uint32_t stride4G, mcOffset4K;
  uint32_t ginOffset4K;
  void* ginWins[4];
};

struct ncclDevCommWindowTable {
  struct {
    uintptr_t base, size;
    ncclWindow_t window;
  } entries[32];
  struct ncclDevCommWindowTable* next;
};

/* A communicator as kernels see it. They take it by value. The fields for GIN are zero. */
typedef struct ncclDevComm {
  int rank, nRanks;
  uint32_t nRanks_rcp32;
  int lsaRank, lsaSize;
  uint32_t lsaSize_rcp32;
  struct ncclDevCommWindowTable* windowTable;
  ncclWindow_t resourceWindow;
  struct ncclWindow_vidmem resourceWindow_inlined;
  ncclMultimemHandle_t lsaMultimem;
  ncclLsaBarrierHandle_t lsaBarrier;
  ncclGinBarrierHandle_t railGinBarrier;
  uint8_t ginContextCount, ginTypes[4];
  void* ginHandles[4];
  uint32_t ginSignalBase;
  int ginSignalCount;
  uint32_t ginCounterBase;
  int ginCounterCount;
  uint64_t* ginSignalShadows;
} ncclDevComm_t;

/* Zeroed memory on every rank. The out pointers here and below may be NULL. */
typedef struct ncclDevResourceRequirements {
  struct ncclDevResourceRequirements* next;
  size_t bufferSize, bufferAlign;
  ncclDevResourceHandle_t* outBufferHandle;
  int ginSignalCount, ginCounterCount;
  ncclGinSignal_t* outGinSignalStart;
  ncclGinCounter_t* outGinCounterStart;
} ncclDevResourceRequirements_t;

/* Only the LSA team can have multimem. */
typedef struct ncclTeamRequirements {
  struct ncclTeamRequirements* next;
  ncclTeam_t team;
  bool multimem;
  ncclMultimemHandle_t* outMultimemHandle;
} ncclTeamRequirements_t;

/* Start from zeros. A request for GIN is refused. */
typedef struct ncclDevCommRequirements {
  ncclDevResourceRequirements_t* resourceRequirementsList;
  ncclTeamRequirements_t* teamRequirementsList;
  bool lsaMultimem;
  int barrierCount, lsaBarrierCount, railGinBarrierCount;
  int lsaLLA2ABlockCount, lsaLLA2ASlotCount;
  bool ginForceEnable;
  int ginContextCount, ginSignalCount, ginCounterCount;
} ncclDevCommRequirements_t;

#define NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER {NULL, NULL, false, 0, 0, 0, 0, 0, false, 0, 0, 0}

typedef enum { NCCL_GIN_TYPE_NONE = 0, NCCL_GIN_TYPE_PROXY = 2, NCCL_GIN_TYPE_GDAKI = 3 } ncclGinType_t;

/* Start from NCCL_COMM_PROPERTIES_INITIALIZER. hostRmaSupport is whether one-sided calls reach every rank. */
typedef struct ncclCommProperties {
  size_t size;
  unsigned int magic, version;
  int rank, nRanks, cudaDev, nvmlDev;
  bool deviceApiSupport, multimemSupport;
  ncclGinType_t ginType;
  int nLsaTeams;
  bool hostRmaSupport;
  ncclGinType_t railedGinType;
} ncclCommProperties_t;

/* The version names the layout of ncclDevComm in this header. */
#define NCCL_COMM_PROPERTIES_INITIALIZER \
  {sizeof(ncclCommProperties_t),         \
   0xcafebeef,                           \
   22809,                                \
   0,                                    \
   0,                                    \
   0,                                    \
   0,                                    \
   false,                                \
   false,                                \
   NCCL_GIN_TYPE_NONE,                   \
   0,                                    \
   false,                                \
   NCCL_GIN_TYPE_NONE}

#ifdef __cplusplus
extern "C" {
#endif

#define TUTTI_DECLARE(type, name, parameters) \
  type nccl##name parameters;                 \
  type pnccl##name parameters

TUTTI_DECLARE(ncclResult_t, CommQueryProperties, (ncclComm_t comm, ncclCommProperties_t* props));

/* All ranks call Create together. In a group, its results are written when that ends. Destroy is local. */
TUTTI_DECLARE(ncclResult_t, DevCommCreate,
              (ncclComm_t comm, const ncclDevCommRequirements_t* reqs, ncclDevComm_t* outDevComm));
TUTTI_DECLARE(ncclResult_t, DevCommDestroy, (ncclComm_t comm, const ncclDevComm_t* devComm));

/* These fill in an entry for resourceRequirementsList. ncclDevCommCreate completes the handle. */
TUTTI_DECLARE(ncclResult_t, LsaBarrierCreateRequirement,
              (ncclTeam_t team, int nBarriers, ncclLsaBarrierHandle_t* outHandle,
               ncclDevResourceRequirements_t* outReq));
TUTTI_DECLARE(ncclResult_t, LLA2ACreateRequirement,
              (int nBlocks, int nSlots, ncclLLA2AHandle_t* outHandle, ncclDevResourceRequirements_t* outReq));
TUTTI_DECLARE(int, LLA2ACalcSlots, (int maxElts, int maxEltSize));
/* Returns ncclInvalidUsage. */
TUTTI_DECLARE(ncclResult_t, GinBarrierCreateRequirement,
              (ncclComm_t comm, ncclTeam_t team, int nBarriers, ncclGinBarrierHandle_t* outHandle,
               ncclDevResourceRequirements_t* outReq));

/* For a bad communicator these give a team of no ranks, or -1. */
TUTTI_DECLARE(ncclTeam_t, TeamWorld, (ncclComm_t comm));
TUTTI_DECLARE(ncclTeam_t, TeamLsa, (ncclComm_t comm));
TUTTI_DECLARE(ncclTeam_t, TeamRail, (ncclComm_t comm));
TUTTI_DECLARE(int, TeamRankToWorld, (ncclComm_t comm, ncclTeam_t team, int rank));
TUTTI_DECLARE(int, TeamRankToLsa, (ncclComm_t comm, ncclTeam_t team, int rank));

/* The address is NULL for a peer outside the LSA team, and for multimem where there is no multicast. */
TUTTI_DECLARE(ncclResult_t, GetLsaDevicePointer, (ncclWindow_t window, size_t offset, int lsaRank, void** outPtr));
TUTTI_DECLARE(ncclResult_t, GetPeerDevicePointer, (ncclWindow_t window, size_t offset, int peer, void** outPtr));
TUTTI_DECLARE(ncclResult_t, GetLsaMultimemDevicePointer, (ncclWindow_t window, size_t offset, void** outPtr));
TUTTI_DECLARE(ncclResult_t, GetMultimemDevicePointer,
              (ncclWindow_t window, size_t offset, ncclMultimemHandle_t multimem, void** outPtr));

#undef TUTTI_DECLARE

#ifdef __cplusplus
}
#endif

/* The number in team a of the rank that team b calls peer, and whether a has it at all. */
NCCL_HOST_DEVICE_INLINE int ncclTeamRankToTeam(ncclTeam_t a, ncclTeam_t b, int peer) {
  return a.rank + (peer - b.rank) * b.stride / a.stride;
}

NCCL_HOST_DEVICE_INLINE bool ncclTeamRankIsMember(ncclTeam_t a, ncclTeam_t b, int peer) {
  int rank = ncclTeamRankToTeam(a, b, peer);
  return rank >= 0 && rank < a.nRanks && (peer - b.rank) * b.stride % a.stride == 0;
}

/* With a team cut into rows of innerSize ranks: the caller's row, and its column. */
NCCL_HOST_DEVICE_INLINE ncclTeam_t ncclTeamInnerFactor(ncclTeam_t parent, int innerSize) {
  ncclTeam_t row = {innerSize, parent.rank % innerSize, parent.stride};
  return row;
}

NCCL_HOST_DEVICE_INLINE ncclTeam_t ncclTeamOuterFactor(ncclTeam_t parent, int innerSize) {
  ncclTeam_t column = {parent.nRanks / innerSize, parent.rank / innerSize, parent.stride * innerSize};
  return column;
}

/* The parent's number for the index-th of its ranks that the subset lacks. */
NCCL_HOST_DEVICE_INLINE int ncclTeamRankInDifference(ncclTeam_t parent, ncclTeam_t subset, int index) {
  int isRising = subset.stride / parent.stride > 0;
  int rank = index;
  for (int i = 0; i < subset.nRanks; i++) {
    rank += ncclTeamRankToTeam(parent, subset, isRising ? i : subset.nRanks - 1 - i) <= rank;
  }
  return rank;
}

NCCL_HOST_DEVICE_INLINE size_t ncclGetResourceBufferOffset(ncclDevResourceHandle_t handle) {
  return (size_t)handle * 128;
}

#endif
