#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_LAUNCH_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <cstddef>

namespace lockstep::ops::cuda {

// What sm_86 and sm_89 allow a block.
inline constexpr int kMostSharedBytes = 99 << 10;

struct LaunchShape {
  dim3 blocks;
  int threads = 0;
  int shared_bytes = 0;  // What DynamicShared() gives each block.
};

// Every kernel starts here, and takes one struct. An empty grid does nothing.
template <typename Arguments>
cudaError_t Launch(void (*kernel)(Arguments), const LaunchShape& shape,
                   cudaStream_t stream, Arguments arguments) {
  constexpr int kSharedBytesWithoutOptIn = 48 << 10;
  if (shape.blocks.x == 0 || shape.blocks.y == 0 || shape.blocks.z == 0) {
    return cudaSuccess;
  }
  const void* const function = reinterpret_cast<const void*>(kernel);
  if (shape.shared_bytes > kSharedBytesWithoutOptIn) {
    // The limit is the function's, so it must suit other threads and graphs
    // too.
    const cudaError_t result = cudaFuncSetAttribute(
        function, cudaFuncAttributeMaxDynamicSharedMemorySize,
        kMostSharedBytes);
    if (result != cudaSuccess) return result;
  }
  void* pointers[] = {&arguments};
  return cudaLaunchKernel(function, shape.blocks, shape.threads, pointers,
                          shape.shared_bytes, stream);
}

// The block's LaunchShape::shared_bytes.
template <typename T>
__device__ inline T* DynamicShared() {
  extern __shared__ __align__(128) std::byte dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_LAUNCH_CUH_
