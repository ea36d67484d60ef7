// Networking from kernels, as far as programs need it to compile. ncclDevCommCreate refuses to provide it,
// so a kernel that gets here has not checked that result, and traps.
#ifndef NCCL_DEVICE_GIN_H_
#define NCCL_DEVICE_GIN_H_

#include "barrier.h"

enum class ncclGinFenceLevel { Relaxed };

struct ncclGin_None {};

struct ncclGin_SignalInc {
  ncclGinSignal_t signal;
};

struct ncclGin_SignalAdd {
  ncclGinSignal_t signal;
  uint64_t value;
};

struct ncclGin_CounterInc {
  ncclGinCounter_t counter;
};

#define TUTTI_TRAPS(type, name)                      \
  template <class... Arguments>                      \
  NCCL_DEVICE_INLINE type name(Arguments...) const { \
    __trap();                                        \
    return type();                                   \
  }

struct ncclGin {
  const ncclDevComm& comm;

  NCCL_DEVICE_INLINE ncclGin(const ncclDevComm& of, int) : comm(of) {}

  TUTTI_TRAPS(void, put)
  TUTTI_TRAPS(void, putValue)
  TUTTI_TRAPS(void, signal)
  TUTTI_TRAPS(void, flush)
  TUTTI_TRAPS(uint64_t, readSignal)
  TUTTI_TRAPS(void, waitSignal)
  TUTTI_TRAPS(void, resetSignal)
  TUTTI_TRAPS(uint64_t, readCounter)
  TUTTI_TRAPS(void, waitCounter)
  TUTTI_TRAPS(void, resetCounter)
};

template <class Coop>
struct ncclGinBarrierSession {
  template <class... Arguments>
  NCCL_DEVICE_INLINE ncclGinBarrierSession(Coop, ncclGin, Arguments...) {}

  TUTTI_TRAPS(void, sync)
};

#undef TUTTI_TRAPS

// A barrier of the LSA team, or of all ranks if they are one such team.
template <class Coop>
class ncclBarrierSession {
 public:
  NCCL_DEVICE_INLINE ncclBarrierSession(Coop coop, ncclTeamTagLsa team, const ncclDevComm& comm, uint32_t index,
                                        bool multimem = false)
      : inner_(coop, comm, team, index, multimem) {}

  NCCL_DEVICE_INLINE ncclBarrierSession(Coop coop, ncclTeamTagWorld, ncclGin gin, uint32_t index, bool multimem = false)
      : ncclBarrierSession(coop, ncclTeamTagLsa(), gin.comm, index, multimem) {
    if (gin.comm.lsaSize != gin.comm.nRanks) __trap();
  }

  NCCL_DEVICE_INLINE ncclLsaBarrierSession<Coop>& lsaBarrier() { return inner_; }
  NCCL_DEVICE_INLINE void sync(Coop coop, cuda::memory_order order, ncclGinFenceLevel) { inner_.sync(coop, order); }

 private:
  ncclLsaBarrierSession<Coop> inner_;
};

#endif
