#ifndef LOCKSTEP_OPS_CONTRACT_H_
#define LOCKSTEP_OPS_CONTRACT_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// Checks the arguments of an operator, and keeps the first breach.
class Contract {
 public:
  // In a shape, any size.
  static constexpr int64_t kAny = -1;

  // Every tensor must be on the device of `first`.
  explicit Contract(const ConstView& first) : device_(first.device()) {}

  // `view` has this type and shape, and no gaps in its last dimension.
  Contract& Rows(std::string_view name, const ConstView& view, DType dtype,
                 std::initializer_list<int64_t> shape);
  // The same with the shape of `other`.
  Contract& RowsLike(std::string_view name, const ConstView& view,
                     const ConstView& other);
  // `view` has exactly this geometry.
  Contract& Exactly(std::string_view name, const ConstView& view,
                    const Geometry& geometry);
  // `view` is what PackWeights makes of a matrix of [outputs, inputs].
  Contract& Packed(std::string_view name, const ConstView& view,
                   int64_t outputs, int64_t inputs);
  Contract& Require(bool condition, std::string_view otherwise);

  // These read i32 values in the host's memory, for CheckValues().

  // Every value of `view`, which has rank 1 or 2, is in `range`.
  Contract& Within(std::string_view name, const ConstView& view, Range range);
  // `starts` begins at 0, never falls, and ends at `end` or before.
  Contract& Starts(std::string_view name, const ConstView& starts, int64_t end);

  // InvalidArgument if anything was wrong.
  absl::Status status() const { return status_; }
  bool ok() const { return status_.ok(); }

 private:
  Contract& CheckRows(std::string_view name, const ConstView& view, DType dtype,
                      std::span<const int64_t> shape);

  DeviceType device_;
  absl::Status status_;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_CONTRACT_H_
