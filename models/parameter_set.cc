#include "models/parameter_set.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "models/parameter_loader.h"
#include "ops/layouts.h"

namespace lockstep {
namespace {

constexpr int64_t kAlignment = 256;
}  // namespace

const ops::ConstView& ParameterSet::Matrix(std::vector<WeightSlice> slices,
                                           int64_t stored_inputs,
                                           ops::Range inputs, int64_t max_rows,
                                           Quantization quantization) {
  CHECK(!slices.empty() && inputs.size() > 0 && inputs.end <= stored_inputs);
  parameters_.push_back({.slices = std::move(slices),
                         .stored_inputs = stored_inputs,
                         .inputs = inputs,
                         .max_rows = max_rows,
                         .is_matrix = true,
                         .quantization = quantization});
  return parameters_.back().view;
}

const ops::ConstView& ParameterSet::MatrixStack(int64_t count,
                                                StackLayout layout,
                                                int64_t stored_inputs,
                                                ops::Range inputs,
                                                Quantization quantization) {
  CHECK(count > 0 && inputs.size() > 0 && inputs.end <= stored_inputs);
  parameters_.push_back({.stored_inputs = stored_inputs,
                         .inputs = inputs,
                         .quantization = quantization,
                         .stack_size = count,
                         .stack_layout = std::move(layout)});
  return parameters_.back().view;
}

const ops::ConstView& ParameterSet::Vector(std::vector<WeightSlice> slices,
                                           std::function<float(float)> map) {
  CHECK(!slices.empty());
  parameters_.push_back({.slices = std::move(slices), .map = std::move(map)});
  return parameters_.back().view;
}

const ops::ConstView& ParameterSet::Ordinals(int64_t count) {
  std::vector<int32_t> ordinals(count);
  std::iota(ordinals.begin(), ordinals.end(), 0);
  return Constant(ordinals);
}

const ops::ConstView& ParameterSet::AddConstant(
    ops::DType dtype, std::span<const std::byte> bytes) {
  parameters_.push_back(
      {.constant = {bytes.begin(), bytes.end()},
       .geometry = {dtype, {std::ssize(bytes) / SizeOf(dtype)}}});
  return parameters_.back().view;
}

absl::Status ParameterSet::BindOne(const WeightSource& source,
                                   ops::DeviceType device,
                                   Parameter& parameter) {
  for (const WeightSlice& slice : parameter.slices) {
    std::vector<int64_t> shape = {slice.stored_outputs};
    if (parameter.is_matrix) {
      shape.insert(slice.transposed ? shape.begin() : shape.end(),
                   parameter.stored_inputs);
    }
    if (!slice.stored_shape.empty()) shape = slice.stored_shape;
    ASSIGN_OR_RETURN(parameter.stored.emplace_back(),
                     source.Open(slice.tensor, shape));
  }
  const int64_t outputs = parameter.CountOutputs();
  if (!parameter.is_matrix) {
    parameter.geometry = {ops::DType::kF32, {outputs}};
    return absl::OkStatus();
  }
  // f32 holds any mixture exactly.
  ops::DType dtype = parameter.stored.front()->dtype();
  for (const auto& tensor : parameter.stored) {
    if (tensor->dtype() != dtype) dtype = ops::DType::kF32;
  }
  parameter.staged_dtype = dtype;
  parameter.geometry =
      ops::PackedGeometry(parameter.quantization.value_or(dtype), outputs,
                          parameter.inputs.size(), device);
  return absl::OkStatus();
}

absl::Status ParameterSet::BindStack(const WeightSource& source,
                                     ops::DeviceType device, Parameter& stack) {
  stack.stacked.resize(stack.stack_size);
  ops::Geometry each;
  for (int64_t i = 0; i < stack.stack_size; ++i) {
    Parameter& matrix = stack.stacked[i];
    matrix = {.slices = stack.stack_layout(source, i),
              .stored_inputs = stack.stored_inputs,
              .inputs = stack.inputs,
              .is_matrix = true,
              .quantization = stack.quantization};
    RETURN_IF_ERROR(BindOne(source, device, matrix));
    if (i == 0) each = matrix.geometry;
    CHECK(matrix.geometry.shape == each.shape);
    if (matrix.geometry.dtype != each.dtype) each.dtype = ops::DType::kF32;
  }
  int64_t offset = stack.offset;
  for (Parameter& matrix : stack.stacked) {
    if (!stack.quantization) matrix.staged_dtype = each.dtype;
    matrix.geometry = each;
    matrix.offset = std::exchange(offset, offset + each.bytes());
  }
  stack.geometry = each;
  stack.geometry.shape[0] *= stack.stack_size;
  return absl::OkStatus();
}

absl::Status ParameterSet::Bind(const WeightSource& source,
                                ops::DeviceType device) {
  for (Parameter& parameter : parameters_) {
    parameter.offset = bytes_;
    if (parameter.stack_size > 0) {
      RETURN_IF_ERROR(BindStack(source, device, parameter));
    } else if (!parameter.slices.empty()) {
      RETURN_IF_ERROR(BindOne(source, device, parameter));
    }
    parameter.geometry.device = device;
    bytes_ += ops::RoundUp(parameter.geometry.bytes(), kAlignment);
  }
  return absl::OkStatus();
}

bool ParameterSet::has_weights_narrower_than_f32() const {
  return std::ranges::any_of(parameters_, [](const Parameter& parameter) {
    return SizeOf(parameter.geometry.dtype) < SizeOf(ops::DType::kF32);
  });
}

bool ParameterSet::has_stacks() const {
  return std::ranges::any_of(parameters_, &Parameter::stack_size);
}

std::vector<ops::GemmChooser::Use> ParameterSet::Products() const {
  std::vector<ops::GemmChooser::Use> uses;
  for (const Parameter& parameter : parameters_) {
    if (!parameter.is_matrix || parameter.quantization) continue;
    uses.push_back({{parameter.geometry.dtype, parameter.CountOutputs(),
                     parameter.inputs.size()},
                    parameter.max_rows});
  }
  return uses;
}

absl::Status ParameterSet::Load(ops::Device& device, int threads) {
  ASSIGN_OR_RETURN(memory_, device.Allocate(bytes_, ops::MemoryUse::kDense));
  absl::Status status =
      LoadParameters(parameters_, device, memory_.get(), threads);
  for (Parameter& parameter : parameters_) {
    parameter.view = {memory_.get() + parameter.offset, parameter.geometry};
    parameter.stored.clear();
    parameter.stacked = std::vector<Parameter>();
  }
  return status;
}

}  // namespace lockstep
