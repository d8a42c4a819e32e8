#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_RECURRENT_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_RECURRENT_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/native/cuda/kernels/heads.h"
#include "ops/native/cuda/kernels/matrix.h"

// The kernels of layers that keep a state. ops/base/ has their contracts.
namespace lockstep::ops::cuda {

// An ops::StateBatch with the tensor that its slots belong to.
struct SlottedStates {
  // Null for a sequence that starts from zeros.
  constexpr const float* Source(int sequence) const {
    const int slot = sources[sequence];
    return slot < 0 ? nullptr : data + slot * slot_stride;
  }
  constexpr float* Target(int sequence) const {
    return data + targets[sequence] * slot_stride;
  }

  int sequences;
  const int32_t* starts;
  const int32_t* sources;
  const int32_t* targets;
  float* data;
  int64_t slot_stride;
};

struct ConvolutionArguments {
  Matrix<const float> x;
  const float* filters;
  int taps;
  SlottedStates states;
  Matrix<float> out;
};

cudaError_t LaunchConvolution(const ConvolutionArguments& arguments,
                              cudaStream_t stream);

struct DeltaGatesArguments {
  const float* speeds;
  const float* biases;
  Matrix<float> decays;
  Matrix<float> rates;
};

cudaError_t LaunchDeltaGates(const DeltaGatesArguments& arguments,
                             cudaStream_t stream);

struct RecurrenceArguments {
  int key_dim;  // At most kMaxHeadDim.
  int value_dim;
  Heads<const float> queries;
  Heads<const float> keys;
  Heads<const float> values;
  const int32_t* key_head_of;
  Matrix<const float> decays;
  Matrix<const float> rates;  // Null without the delta rule.
  float scale;
  SlottedStates states;
  Heads<float> out;
};

cudaError_t LaunchRecurrence(const RecurrenceArguments& arguments,
                             cudaStream_t stream);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_RECURRENT_H_
