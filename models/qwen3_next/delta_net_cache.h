#ifndef LOCKSTEP_MODELS_QWEN3_NEXT_DELTA_NET_CACHE_H_
#define LOCKSTEP_MODELS_QWEN3_NEXT_DELTA_NET_CACHE_H_

#include <cstdint>

#include "models/state_cache.h"

namespace lockstep::models::qwen3_next {

// Beside its recurrent state, a slot holds the last inputs of each convolution.
class DeltaNetCache final : public StateCache {
 public:
  // The states of an ops::CausalConvolution.
  const ops::Tensor& DeclareConvolution(int64_t taps, int64_t channels) {
    return Declare([=](const CacheConfig& config, ops::DeviceType device) {
      return ops::Geometry(ops::DType::kF32,
                           {config.state_slots, taps - 1, channels}, device);
    });
  }
};

}  // namespace lockstep::models::qwen3_next

#endif  // LOCKSTEP_MODELS_QWEN3_NEXT_DELTA_NET_CACHE_H_
