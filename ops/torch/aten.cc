#include "ops/torch/aten.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

namespace lockstep::ops::aten {

at::Tensor Wrap(const ConstView& view) {
  if (!view.present()) return {};
  at::ScalarType type = at::kFloat;
  if (view.dtype() == DType::kF16) type = at::kHalf;
  if (view.dtype() == DType::kBf16) type = at::kBFloat16;
  if (view.dtype() == DType::kI32) type = at::kInt;
  const Geometry& geometry = view.geometry();
  const size_t rank = view.rank();
  // ATen has no tensor that is constant.
  return at::from_blob(const_cast<std::byte*>(view.bytes()),
                       at::IntArrayRef(geometry.shape.data(), rank),
                       at::IntArrayRef(geometry.strides.data(), rank),
                       at::TensorOptions(type));
}

absl::Status Run(std::string_view name, absl::FunctionRef<void()> calls) {
  // A caller's torch.autocast would round what must stay f32.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(
      c10::autocast_dispatch_keyset);
  try {
    calls();
  } catch (const c10::Error& error) {
    return Error(absl::StatusCode::kInternal, "%s: ATen failed: %s", name,
                 error.what_without_backtrace());
  }
  return absl::OkStatus();
}

absl::Status RequireFloats(std::string_view name, const ConstView& view) {
  if (IsFloat(view.dtype())) return absl::OkStatus();
  return Error(absl::StatusCode::kUnimplemented,
               "%s: ATen does not take the dtype %s", name, Name(view.dtype()));
}

}  // namespace lockstep::ops::aten
