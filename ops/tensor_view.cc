#include "ops/tensor_view.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace lockstep::ops {

std::string_view Name(DeviceType type) {
  return type == DeviceType::kCpu ? "cpu" : "cuda";
}

Geometry::Geometry(DType dtype, std::span<const int64_t> shape,
                   DeviceType device)
    : rank(static_cast<int>(shape.size())), dtype(dtype), device(device) {
  CHECK(rank <= kMaxRank);
  int64_t stride = 1;
  for (int dim = rank - 1; dim >= 0; --dim) {
    this->shape[dim] = shape[dim];
    strides[dim] = stride;
    stride *= shape[dim];
  }
}

int64_t Geometry::elements() const {
  int64_t count = 1;
  for (int dim = 0; dim < rank; ++dim) count *= shape[dim];
  return count;
}

bool Geometry::IsDenseFrom(int first) const {
  if (elements() == 0) return true;
  int64_t stride = 1;
  for (int dim = rank - 1; dim >= first; --dim) {
    if (shape[dim] != 1 && strides[dim] != stride) return false;
    stride *= shape[dim];
  }
  return true;
}

std::string Geometry::ToString() const {
  return absl::StrFormat(
      "%s[%s]", Name(dtype),
      absl::StrJoin(shape.begin(), shape.begin() + rank, ", "));
}

}  // namespace lockstep::ops
