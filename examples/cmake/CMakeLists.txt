# cmake -S . -B build -DCMAKE_PREFIX_PATH=$(tutti prefix) && cmake --build build && build/all_reduce
cmake_minimum_required(VERSION 3.17)
project(all_reduce CXX)

find_package(Tutti 0.1 REQUIRED)
find_package(CUDAToolkit QUIET)

add_executable(all_reduce all_reduce.cc)
target_link_libraries(all_reduce PRIVATE Tutti::nccl)
if(CUDAToolkit_FOUND)
  target_compile_definitions(all_reduce PRIVATE WITH_CUDA)
  target_link_libraries(all_reduce PRIVATE CUDA::cudart_static)
endif()
