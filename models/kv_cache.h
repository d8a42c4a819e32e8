#ifndef LOCKSTEP_MODELS_KV_CACHE_H_
#define LOCKSTEP_MODELS_KV_CACHE_H_

#include <cstdint>
#include <deque>

#include "absl/status/status.h"
#include "ops/device.h"

namespace lockstep {

struct CacheConfig {
  int64_t pages = 0;  // Of ops::kPageTokens tokens each.
  ops::DType dtype = ops::DType::kF16;
};

// The paged keys and values of one rank's attention layers. A page's number
// means the same tokens in every layer and on every rank.
class KvCache {
 public:
  // The tensor lives as long as this cache, and is usable after Reset().
  const ops::Tensor& DeclareLayer(int64_t kv_heads, int64_t head_dim);

  int64_t BytesPerPage(ops::DType dtype, ops::DeviceType device) const;

  // Drops the contents. Memory is committed as pages are first written.
  absl::Status Reset(ops::Device& device, const CacheConfig& config);

 private:
  struct Layer {
    int64_t kv_heads;
    int64_t head_dim;
    ops::Tensor pages;
  };

  std::deque<Layer> layers_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_KV_CACHE_H_
