#ifndef LOCKSTEP_MODELS_PARAMETER_H_
#define LOCKSTEP_MODELS_PARAMETER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "models/checkpoint/weight_source.h"
#include "models/quantization.h"
#include "ops/partition.h"
#include "ops/tensor_view.h"

namespace lockstep {

// Some outputs of a stored matrix, or some elements of a stored vector.
struct WeightSlice {
  std::string tensor;
  int64_t stored_outputs = 0;
  ops::Range outputs;
  // Stored as [inputs, outputs] instead of [outputs, inputs].
  bool transposed = false;
  // The tensor's shape, if it is only read as a matrix or a vector: a stack of
  // matrices, say, or the filters of a convolution.
  std::vector<int64_t> stored_shape;
};

// The slices of one matrix of a stack, as `source` stores them.
using StackLayout = std::function<std::vector<WeightSlice>(
    const WeightSource& source, int64_t index)>;

// One entry of a ParameterSet: a matrix, a stack of them, a vector or a
// constant.
struct Parameter {
  int64_t CountOutputs() const {
    int64_t count = 0;
    for (const WeightSlice& slice : slices) count += slice.outputs.size();
    return count;
  }

  std::vector<WeightSlice> slices;
  int64_t stored_inputs = 1;
  ops::Range inputs = {0, 1};
  int64_t max_rows = 0;
  bool is_matrix = false;
  Quantization quantization;
  std::function<float(float)> map;
  std::vector<std::byte> constant;
  int64_t stack_size = 0;
  StackLayout stack_layout;

  // Binding and loading fill in the rest.
  std::vector<Parameter> stacked;  // The matrices of a stack.
  std::vector<std::unique_ptr<StoredTensor>> stored;  // One for each slice.
  // Its values' type between being read and being packed.
  ops::DType staged_dtype = ops::DType::kF32;
  ops::Geometry geometry;
  int64_t offset = 0;
  ops::ConstView view;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_PARAMETER_H_
