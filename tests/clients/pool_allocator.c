// ncclMemAlloc in the form of PyTorch's CUDAPluggableAllocator.
#include <nccl.h>

void* allocate(size_t bytes, int device, void* stream) {
  void* memory;
  return ncclMemAlloc(&memory, bytes) == ncclSuccess ? memory : NULL;
}

void release(void* memory, size_t bytes, int device, void* stream) { ncclMemFree(memory); }
