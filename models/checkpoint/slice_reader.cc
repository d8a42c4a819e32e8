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

// Fills `out` with runs of `length` elements, which lie `stride` apart.
absl::Status ReadRuns(const StoredTensor& tensor, int64_t first, int64_t length,
                      int64_t stride, std::span<std::byte> out) {
  if (length == stride) return tensor.Read(first, out);
  const size_t run_bytes = length * SizeOf(tensor.dtype());
  for (; !out.empty(); out = out.subspan(run_bytes), first += stride) {
    RETURN_IF_ERROR(tensor.Read(first, out.first(run_bytes)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SliceReader::Read(const StoredTensor& tensor,
                               int64_t stored_inputs, MatrixIndex first,
                               const ops::View& out) {
  const int64_t start = first.output * stored_inputs + first.input;
  const int64_t inputs = out.size(1);
  const size_t bytes = out.size(0) * inputs * SizeOf(tensor.dtype());
  if (tensor.dtype() == out.dtype()) {
    return ReadRuns(tensor, start, inputs, stored_inputs, {out.bytes(), bytes});
  }
  scratch_.resize(bytes);
  RETURN_IF_ERROR(ReadRuns(tensor, start, inputs, stored_inputs, scratch_));
  Convert(tensor.dtype(), scratch_.data(), inputs, 1, out);
  return absl::OkStatus();
}

absl::Status SliceReader::ReadTransposed(const StoredTensor& tensor,
                                         int64_t stored_outputs,
                                         MatrixIndex first,
                                         const ops::View& out) {
  const int64_t outputs = out.size(0);
  scratch_.resize(outputs * out.size(1) * SizeOf(tensor.dtype()));
  RETURN_IF_ERROR(ReadRuns(tensor, first.input * stored_outputs + first.output,
                           outputs, stored_outputs, scratch_));
  Convert(tensor.dtype(), scratch_.data(), 1, outputs, out);
  return absl::OkStatus();
}

}  // namespace lockstep
