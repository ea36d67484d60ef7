/* Tutti's header for NCCL's device API, with which kernels reach the windows of the other ranks of a node.
 * Its structs are those of NCCL 2.28.9. A C or C++ compiler gets the host's part, and nvcc all of it. */
#ifndef NCCL_DEVICE_H_
#define NCCL_DEVICE_H_

#include "nccl_device/host.h"

#ifdef __cplusplus
#include "nccl_device/pointers.h"
#endif

#ifdef __CUDACC__
#include "nccl_device/all_to_all.h"
#include "nccl_device/barrier.h"
#include "nccl_device/coop.h"
#include "nccl_device/gin.h"
#endif

#endif
