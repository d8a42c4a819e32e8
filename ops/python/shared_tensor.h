#ifndef LOCKSTEP_OPS_PYTHON_SHARED_TENSOR_H_
#define LOCKSTEP_OPS_PYTHON_SHARED_TENSOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "ops/python/place.h"
#include "ops/tensor_view.h"

namespace lockstep::ops::python {

// Python's `Tensor`: a view that keeps its memory alive, whoever allocated it.
struct SharedTensor {
  // Uninitialized.
  static absl::StatusOr<SharedTensor> Allocate(DType dtype,
                                               std::span<const int64_t> shape,
                                               Place place);

  // A copy at `to`, made in a GPU's default stream and waited for.
  absl::StatusOr<SharedTensor> CopyTo(Place to) const;

  // Waits for what a GPU's default stream has been given.
  absl::Status AwaitDefaultStream() const;

  View view;
  Place place;
  bool writable = true;
  std::shared_ptr<const void> owner;
};

// The inverse of Name().
absl::StatusOr<DType> DTypeNamed(std::string_view name);

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_SHARED_TENSOR_H_
