#include "models/activation_buffers.h"

#include <algorithm>

#include "core/status_macros.h"

namespace lockstep {
namespace {

// Rows start on cache lines.
int64_t RowStride(int64_t columns) { return ops::RoundUp(columns, 16); }

}  // namespace

ops::View ActivationBuffer::Matrix(int64_t rows, int64_t columns) const {
  return DenseMatrix(rows, RowStride(columns)).Columns({0, columns});
}

ops::View ActivationBuffer::DenseMatrix(int64_t rows, int64_t columns) const {
  CHECK(rows * columns <= elements_);
  const ops::View all = memory_.view();
  return {all.bytes(), {all.dtype(), {rows, columns}, all.device()}};
}

ops::View ActivationBuffer::Integers(
    std::initializer_list<int64_t> shape) const {
  const ops::View all = memory_.view();
  const ops::Geometry geometry(ops::DType::kI32, shape, all.device());
  CHECK(geometry.elements() <= elements_);
  return {all.bytes(), geometry};
}

const ActivationBuffer& ActivationBuffers::Declare(const std::string& name,
                                                   int64_t max_rows,
                                                   int64_t max_columns) {
  ActivationBuffer& buffer = buffers_[name];
  buffer.elements_ =
      std::max(buffer.elements_, max_rows * RowStride(max_columns));
  return buffer;
}

int64_t ActivationBuffers::bytes() const {
  int64_t elements = 0;
  for (const auto& [name, buffer] : buffers_) elements += buffer.elements_;
  return elements * SizeOf(ops::DType::kF32);
}

int64_t ActivationBuffers::largest_bytes() const {
  int64_t elements = 0;
  for (const auto& [name, buffer] : buffers_) {
    elements = std::max(elements, buffer.elements_);
  }
  return elements * SizeOf(ops::DType::kF32);
}

absl::Status ActivationBuffers::Allocate(ops::Device& device) {
  for (auto& [name, buffer] : buffers_) {
    ASSIGN_OR_RETURN(
        buffer.memory_,
        ops::Tensor::Allocate(device, {ops::DType::kF32, {buffer.elements_}},
                              ops::MemoryUse::kSparse));
  }
  return absl::OkStatus();
}

}  // namespace lockstep
