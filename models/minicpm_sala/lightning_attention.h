#ifndef LOCKSTEP_MODELS_MINICPM_SALA_LIGHTNING_ATTENTION_H_
#define LOCKSTEP_MODELS_MINICPM_SALA_LIGHTNING_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "models/layers/head_shard.h"
#include "models/layers/linear.h"
#include "models/layers/norm.h"
#include "models/minicpm_sala/sala_config.h"

namespace lockstep::models::minicpm_sala {

// Linear attention whose state decays at a fixed rate for each head. A rank
// runs the recurrence of its own heads. The output norm spans all heads, so
// ranks gather before it, with fast numerics too.
class LightningAttention {
 public:
  LightningAttention(const Config& config, int layer, BuildContext& context);

  absl::Status Forward(const layers::Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 private:
  // Fills this rank's columns of `mixed`.
  absl::Status Mix(const layers::Step& step, const ops::ConstView& x,
                   const ops::View& mixed) const;

  int64_t head_dim_;
  float scale_;
  bool rope_;
  layers::HeadShard shard_;
  ops::Partition columns_;  // Of all heads' results.
  // Of the own heads, which are projected in this order.
  ops::Range queries_;
  ops::Range keys_;
  ops::Range values_;

  layers::Linear qkv_;
  std::optional<layers::Norm> query_norm_;
  std::optional<layers::Norm> key_norm_;
  std::optional<layers::Norm> output_norm_;
  std::optional<layers::GatheredLinear> gate_;
  layers::GatheredLinear output_;
  const ops::ConstView* key_head_of_;
  const ops::ConstView* decays_;
  const ops::Tensor* states_;
  const ActivationBuffer* projected_;  // And later the gate.
  const ActivationBuffer* mixed_;
};

}  // namespace lockstep::models::minicpm_sala

#endif  // LOCKSTEP_MODELS_MINICPM_SALA_LIGHTNING_ATTENTION_H_
