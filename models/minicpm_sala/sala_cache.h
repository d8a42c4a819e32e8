#ifndef LOCKSTEP_MODELS_MINICPM_SALA_SALA_CACHE_H_
#define LOCKSTEP_MODELS_MINICPM_SALA_SALA_CACHE_H_

#include <cstdint>

#include "models/state_cache.h"
#include "ops/base/pool_keys.h"

namespace lockstep::models::minicpm_sala {

// What the family keeps beside keys and values: a lightning layer's state in
// each slot, and a sparse layer's pooled keys in each page.
class Cache final : public StateCache {
 public:
  const ops::Tensor& DeclarePooledKeys(const ops::BlockSparsity& sparsity,
                                       int64_t kv_heads, int64_t head_dim) {
    return Declare([=](const CacheConfig& config, ops::DeviceType device) {
      return ops::PooledKeysGeometry(sparsity, config.pages, kv_heads, head_dim,
                                     device);
    });
  }
};

}  // namespace lockstep::models::minicpm_sala

#endif  // LOCKSTEP_MODELS_MINICPM_SALA_SALA_CACHE_H_
