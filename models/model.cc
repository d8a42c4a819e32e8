#include "models/model.h"

#include <algorithm>

#include "core/status_macros.h"
#include "ops/base/gemm.h"

namespace lockstep {

absl::Status Model::BindWeights(const WeightSource& source) {
  return context_.parameters.Bind(source, device().type());
}

int64_t Model::ScratchBytes() const {
  if (!device().asynchronous()) return 0;
  // Collectives and Gemm copy a whole activation, with some padding.
  const int64_t copy = context_.activations.largest_bytes() * 9 / 8;
  return std::max(context_.scratch_bytes, copy);
}

absl::Status Model::LoadWeights(int threads) {
  // First, while the device has memory to spare for its checks.
  RETURN_IF_ERROR(context_.placement.fast_numerics
                      ? context_.gemm.AllowVendorEverywhere(device())
                      : context_.gemm.AllowVendorWhereBitsMatch(
                            device(), context_.parameters.Products(), {}));
  RETURN_IF_ERROR(context_.activations.Allocate(device()));
  return context_.parameters.Load(device(), threads);
}

CacheBytes Model::cache_bytes(ops::DType dtype) const {
  return context_.caches.Bytes(dtype, device().type());
}

absl::Status Model::ResetCache(const CacheConfig& config) {
  // An f32 cache would gain nothing from keys that were rounded on their way.
  const bool unrounded = config.dtype == ops::DType::kF32 &&
                         device().type() == ops::DeviceType::kCpu;
  context_.gemm.set_own_config(unrounded ? ops::Config{ops::kUnroundedSlot}
                                         : ops::Config{});
  return context_.caches.Reset(device(), config);
}

}  // namespace lockstep
