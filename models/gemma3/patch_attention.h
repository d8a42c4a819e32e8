#ifndef LOCKSTEP_MODELS_GEMMA3_PATCH_ATTENTION_H_
#define LOCKSTEP_MODELS_GEMMA3_PATCH_ATTENTION_H_

#include <cstdint>

#include "absl/status/status.h"
#include "models/gemma3/vision_config.h"
#include "models/layers/linear.h"
#include "models/layers/output_linear.h"

namespace lockstep::models::gemma3 {

// Attention among the patches of one image, whose step addresses the first
// pages of a cache. A rank computes its own heads, and may have none.
class PatchAttention {
 public:
  PatchAttention(const VisionConfig& config, int layer, BuildContext& context);

  absl::Status Forward(const layers::Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 private:
  int64_t head_dim_;
  ops::Partition all_heads_;
  ops::Range heads_;
  layers::Linear qkv_;
  layers::OutputLinear output_;
  const ops::ConstView* kv_head_of_;
  const ops::Tensor* cache_;
  const ActivationBuffer* projected_;
};

}  // namespace lockstep::models::gemma3

#endif  // LOCKSTEP_MODELS_GEMMA3_PATCH_ATTENTION_H_
