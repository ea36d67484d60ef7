// What the front and the core share.
#pragma once

#include <stdint.h>

// A call's kind, as in core/coll.
enum tutti_kind {
  tutti_AllReduce,
  tutti_Reduce,
  tutti_ReduceScatter,
  tutti_Broadcast,
  tutti_AllGather,
  tutti_Gather,
  tutti_Scatter,
  tutti_AlltoAll,
  tutti_Send,
  tutti_Recv,
};

struct tutti_thread {
  // The thread's open groups. The core's number for their calls is valid while depth is above 0.
  uint32_t depth, group;
  // Set by the front once the thread is ready to enter the core.
  uint32_t is_welcome;
};

struct tutti_process {
  // The last warning. Its final byte stays 0, so a reader that races a writer still finds an end.
  char last_error[1024];
  // Set by the core before it first uses a device. A forked child can then not load a core.
  uint32_t has_device;
  // The core's bitmap of descriptors that a forked child must close.
  uint32_t descriptor_words;
  uintptr_t descriptors;
  // The front's own pncclGetUniqueId, which tells it from any other NCCL.
  uintptr_t own_entry;
  // Set by the core at its start: the path of a tool that takes NVTX ranges, or 0.
  uintptr_t nvtx_tool;
  // Whether the front is librccl.so.1.
  uint32_t is_rccl;
};
