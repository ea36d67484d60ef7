// One thread sums a buffer of each GPU. Without CUDA or a GPU, two ranks use host memory.
#include <nccl.h>

#include <cstdlib>
#include <iostream>
#include <vector>

namespace {

constexpr size_t Count = 1 << 20;

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::cerr << ncclGetLastError(nullptr) << '\n';
  std::exit(1);
}

int countGpus() {
  int gpus = 0;
#ifdef WITH_CUDA
  cudaGetDeviceCount(&gpus);
#endif
  return gpus;
}

// Returns where a rank's calls find its values.
float* place(std::vector<float>& values, int gpu) {
  float* buffer = values.data();
#ifdef WITH_CUDA
  if (gpu >= 0) {
    cudaSetDevice(gpu);
    cudaMalloc(&buffer, Count * sizeof(float));
    cudaMemcpy(buffer, values.data(), Count * sizeof(float), cudaMemcpyDefault);
  }
#endif
  return buffer;
}

}  // namespace

int main() {
  const int gpus = countGpus(), ranks = gpus > 0 ? gpus : 2;
  if (gpus == 0) setenv("TUTTI_DEVICE", "host", 1);
  std::vector<ncclComm_t> comms(ranks);
  check(ncclCommInitAll(comms.data(), ranks, nullptr));

  std::vector<std::vector<float>> values(ranks, std::vector<float>(Count, 1));
  std::vector<float*> buffers;
  for (int rank = 0; rank < ranks; rank++) buffers.push_back(place(values[rank], gpus > 0 ? rank : -1));

  check(ncclGroupStart());
  for (int rank = 0; rank < ranks; rank++) {
    check(ncclAllReduce(buffers[rank], buffers[rank], Count, ncclFloat32, ncclSum, comms[rank], nullptr));
  }
  check(ncclGroupEnd());
  for (ncclComm_t comm : comms) check(ncclCommDestroy(comm));

#ifdef WITH_CUDA
  if (gpus > 0) cudaMemcpy(values[0].data(), buffers[0], Count * sizeof(float), cudaMemcpyDefault);
#endif
  std::cout << "the sum over " << ranks << " ranks is " << values[0].back() << '\n';
  return values[0].back() == ranks ? 0 : 1;
}
