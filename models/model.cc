#include "models/model.h"

#include "core/status_macros.h"

namespace lockstep {

absl::Status Model::BindWeights(const WeightSource& source) {
  return context_.parameters.Bind(source, device().type());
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

int64_t Model::CacheBytesPerPage(ops::DType dtype) const {
  return context_.kv_cache.BytesPerPage(dtype, device().type());
}

absl::Status Model::ResetCache(const CacheConfig& config) {
  return context_.kv_cache.Reset(device(), config);
}

}  // namespace lockstep
