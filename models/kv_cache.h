#ifndef LOCKSTEP_MODELS_KV_CACHE_H_
#define LOCKSTEP_MODELS_KV_CACHE_H_

#include <cstdint>

#include "models/cache_set.h"
#include "ops/layouts.h"

namespace lockstep {

// The paged keys and values of one rank's attention layers.
class KvCache final : public CacheAllocator {
 public:
  const ops::Tensor& DeclareLayer(int64_t kv_heads, int64_t head_dim) {
    return Declare([=](const CacheConfig& config, ops::DeviceType device) {
      return ops::KvCacheGeometry(config.dtype, config.pages, kv_heads,
                                  head_dim, device);
    });
  }
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_KV_CACHE_H_
