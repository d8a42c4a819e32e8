#include "models/checkpoint/slice_reader.h"

#include <span>

#include "core/status_macros.h"

namespace lockstep {
namespace {

// out[row][column] = from[row * row_step + column * column_step]
void Convert(ops::DType dtype, const std::byte* from, int64_t row_step,
             int64_t column_step, const ops::View& out) {
  ops::VisitFloatType(dtype, [&]<typename T>(T) {
    const auto* const values = reinterpret_cast<const T*>(from);
    for (int64_t row = 0; row < out.size(0); ++row) {
      for (int64_t column = 0; column < out.size(1); ++column) {
        const T value = values[row * row_step + column * column_step];
        if (out.dtype() == dtype) {
          *out.data<T>(row, column) = value;
        } else {
          *out.data<float>(row, column) = ops::ToFloat(value);
        }
      }
    }
  });
}

}  // namespace

absl::Status SliceReader::Read(const StoredTensor& tensor, int64_t first,
                               const ops::View& out) {
  const int64_t inputs = out.size(1);
  const size_t bytes = out.size(0) * inputs * SizeOf(tensor.dtype());
  if (tensor.dtype() == out.dtype()) {
    return tensor.Read(first * inputs, {out.bytes(), bytes});
  }
  scratch_.resize(bytes);
  RETURN_IF_ERROR(tensor.Read(first * inputs, scratch_));
  Convert(tensor.dtype(), scratch_.data(), inputs, 1, out);
  return absl::OkStatus();
}

absl::Status SliceReader::ReadTransposed(const StoredTensor& tensor,
                                         int64_t stored_outputs, int64_t first,
                                         const ops::View& out) {
  const size_t run_bytes = out.size(0) * SizeOf(tensor.dtype());
  scratch_.resize(out.size(1) * run_bytes);
  for (int64_t input = 0; input < out.size(1); ++input) {
    RETURN_IF_ERROR(
        tensor.Read(input * stored_outputs + first,
                    std::span(scratch_).subspan(input * run_bytes, run_bytes)));
  }
  Convert(tensor.dtype(), scratch_.data(), 1, out.size(0), out);
  return absl::OkStatus();
}

}  // namespace lockstep
