#include "ops/python/shared_tensor.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/status_macros.h"

namespace lockstep::ops::python {

absl::StatusOr<SharedTensor> SharedTensor::Allocate(
    DType dtype, std::span<const int64_t> shape, Place place) {
  // Past this a count of bytes could overflow.
  constexpr double kMostElements = 0x1p56;
  double elements = 1;
  for (const int64_t size : shape)
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  if (shape.empty() || shape.size() > Geometry::kMaxRank ||
      std::ranges::min(shape) < 0 || elements > kMostElements) {
    return Invalid("no tensor has the shape [%s]", absl::StrJoin(shape, ", "));
  }
  ASSIGN_OR_RETURN(Device* const device, place.Find());
  const KeptGpu kept(place);
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(*device, {dtype, shape},
                                                   MemoryUse::kDense));
  const View view = tensor.view();
  return SharedTensor{.view = view,
                      .place = place,
                      .owner = std::make_shared<Tensor>(std::move(tensor))};
}

absl::StatusOr<SharedTensor> SharedTensor::CopyTo(Place to) const {
  const Geometry& geometry = view.geometry();
  if (!geometry.IsDenseFrom(0)) {
    return Invalid(
        "the tensor has the wrong strides: only a contiguous one is copied");
  }
  if (place.on_gpu() && to.on_gpu()) {
    ASSIGN_OR_RETURN(const SharedTensor on_host, CopyTo({}));
    return on_host.CopyTo(to);
  }
  ASSIGN_OR_RETURN(
      SharedTensor copy,
      Allocate(view.dtype(), std::span(geometry.shape).first(view.rank()), to));
  const size_t bytes = geometry.bytes();
  const Place gpu = place.on_gpu() ? place : to;
  if (!gpu.on_gpu()) {
    std::copy_n(view.bytes(), bytes, copy.view.bytes());
    return copy;
  }
  const KeptGpu kept(gpu);
  ASSIGN_OR_RETURN(Stream* const stream, BorrowStream(gpu, 0));
  RETURN_IF_ERROR(to.on_gpu()
                      ? stream->CopyToDevice({view.bytes(), bytes}, copy.view)
                      : stream->CopyToHost(view, {copy.view.bytes(), bytes}));
  RETURN_IF_ERROR(stream->Synchronize());
  return copy;
}

absl::Status SharedTensor::AwaitDefaultStream() const {
  if (!place.on_gpu()) return absl::OkStatus();
  const KeptGpu kept(place);
  ASSIGN_OR_RETURN(Stream* const stream, BorrowStream(place, 0));
  return stream->Synchronize();
}

absl::StatusOr<DType> DTypeNamed(std::string_view name) {
  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBf16, DType::kI32,
                            DType::kInt8, DType::kInt4}) {
    if (Name(dtype) == name) return dtype;
  }
  return Invalid("unknown dtype \"%s\"; use f32, f16, bf16, i32, int8 or int4",
                 name);
}

}  // namespace lockstep::ops::python
