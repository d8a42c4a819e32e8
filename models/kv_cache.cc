#include "models/kv_cache.h"

#include "core/status_macros.h"
#include "ops/layouts.h"

namespace lockstep {

const ops::Tensor& KvCache::DeclareLayer(int64_t kv_heads, int64_t head_dim) {
  layers_.push_back({.kv_heads = kv_heads, .head_dim = head_dim});
  return layers_.back().pages;
}

int64_t KvCache::BytesPerPage(ops::DType dtype, ops::DeviceType device) const {
  int64_t bytes = 0;
  for (const Layer& layer : layers_) {
    bytes +=
        ops::KvCacheGeometry(dtype, 1, layer.kv_heads, layer.head_dim, device)
            .bytes();
  }
  return bytes;
}

absl::Status KvCache::Reset(ops::Device& device, const CacheConfig& config) {
  for (Layer& layer : layers_) {
    layer.pages = {};
    const ops::Geometry geometry =
        ops::KvCacheGeometry(config.dtype, config.pages, layer.kv_heads,
                             layer.head_dim, device.type());
    ASSIGN_OR_RETURN(
        layer.pages,
        ops::Tensor::Allocate(device, geometry, ops::MemoryUse::kSparse));
  }
  return absl::OkStatus();
}

}  // namespace lockstep
