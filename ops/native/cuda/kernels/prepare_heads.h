#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PREPARE_HEADS_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PREPARE_HEADS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "ops/native/cuda/kernels/heads.h"
#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {

// NormParams. Without a weight there is no norm.
struct HeadNorm {
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool centers = false;
};

// The work of PrepareAttention. Rope and WriteKv each leave parts of it empty.
struct HeadPreparation {
  int tokens = 0;
  int head_dim = 0;
  Heads<float> queries;
  Heads<const float> keys;
  Heads<const float> values;
  HeadNorm query_norm;
  HeadNorm key_norm;
  Matrix<const float> angles;
  const int32_t* slots = nullptr;  // A negative one is stored nowhere.
  KvPages<std::byte> cache;
};

cudaError_t LaunchPrepareHeads(const HeadPreparation& work,
                               cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_PREPARE_HEADS_H_
