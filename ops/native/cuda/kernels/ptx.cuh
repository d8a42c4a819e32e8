#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PTX_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PTX_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

// All the inline PTX of the kernels. Every lane of a warp must make the calls
// that work on fragments. The PTX manual gives their layouts.
namespace lockstep::ops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 aligned bytes from global to shared memory. Unless
// `present`, it writes zeros and reads nothing.
__device__ inline void CopyAsync(void* to, const void* from,
                                 bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(SharedAddress(to)), "l"(from), "r"(present ? 16 : 0)
               : "memory");
}

// The same for 4 bytes.
__device__ inline void CopyWordAsync(void* to, const void* from, bool present) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
               :
               : "r"(SharedAddress(to)), "l"(from), "r"(present ? 4 : 0)
               : "memory");
}

// Makes a group of the copies that this thread has started.
__device__ inline void CommitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but this thread's newest `kPending` groups. Other threads may
// read the copies only after a barrier.
template <int kPending>
__device__ inline void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Loads four 8x8 matrices of 16-bit values from shared memory. Lane l passes
// row l % 8 of matrix l / 8.
__device__ inline void LoadMatrices(const void* row, uint32_t (&out)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(SharedAddress(row))
               : "memory");
}

__device__ inline void LoadMatricesTransposed(const void* row,
                                              uint32_t (&out)[4]) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
      : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
      : "r"(SharedAddress(row))
      : "memory");
}

// sum[16x8] += a[16x16] * b[16x8] on tensor cores, where T is __nv_bfloat16 or
// __half.
template <typename T>
__device__ inline void MultiplyAdd(const uint32_t (&a)[4], uint32_t b0,
                                   uint32_t b1, float (&sum)[4]) {
  if constexpr (std::is_same_v<T, __half>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    static_assert(std::is_same_v<T, __nv_bfloat16>);
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

// Rounds two values to T, to nearest even, as they lie in memory.
template <typename T>
__device__ inline uint32_t PackPair(float first, float second) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, __half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    static_assert(std::is_same_v<T, __nv_bfloat16>);
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

// The same, but f16 saturates at +-65504 as FromFloat does. NaN stays NaN.
template <typename T>
__device__ inline uint32_t PackSaturated(float first, float second) {
  if constexpr (std::is_same_v<T, __half>) {
    uint32_t pair;
    asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;"
        : "=r"(pair)
        : "f"(second), "f"(first));
    return pair;
  } else {
    return PackPair<T>(first, second);
  }
}

// 2^x within 2 units in the last place. Results below 2^-126 are 0.
__device__ inline float FastExp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PTX_CUH_
