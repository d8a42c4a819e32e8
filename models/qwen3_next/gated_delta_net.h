#ifndef LOCKSTEP_MODELS_QWEN3_NEXT_GATED_DELTA_NET_H_
#define LOCKSTEP_MODELS_QWEN3_NEXT_GATED_DELTA_NET_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "models/layers/head_shard.h"
#include "models/layers/linear.h"
#include "models/layers/output_linear.h"
#include "models/qwen3_next/qwen3_next_config.h"

namespace lockstep::models::qwen3_next {

// Some value heads of a gated DeltaNet with the key heads that they read, up to
// the output projection. The shard's "query heads" are the value heads.
class DeltaNetHeads {
 public:
  DeltaNetHeads(const Config& config, const std::string& module,
                const layers::HeadShard& shard, BuildContext& context);

  absl::Status Forward(const layers::Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 private:
  // Of the projection. The first three are convolved.
  struct Columns {
    Columns(const DeltaNetSizes& sizes, const layers::HeadShard& shard);

    ops::Range queries;
    ops::Range keys;
    ops::Range values;
    ops::Range gates;
    ops::Range rates;
    ops::Range decays;
  };

  absl::Status Recur(const layers::Step& step, const ops::View& projected,
                     const ops::View& convolved, const ops::View& out) const;

  DeltaNetSizes sizes_;
  float norm_epsilon_;
  Columns columns_;
  layers::Linear projection_;
  const ops::ConstView* filters_;
  const ops::ConstView* speeds_;
  const ops::ConstView* decay_biases_;
  const ops::ConstView* unit_weight_;  // Makes an RMS norm an L2 norm.
  const ops::ConstView* norm_weight_;
  const ops::ConstView* key_head_of_;
  const ops::Tensor* last_inputs_;
  const ops::Tensor* states_;
  const ActivationBuffer* projected_;
  const ActivationBuffer* convolved_;
};

// The linear attention of Qwen3-Next, sharded by value head.
class GatedDeltaNet {
 public:
  GatedDeltaNet(const Config& config, int layer, BuildContext& context);

  absl::Status Forward(const layers::Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 private:
  layers::HeadShard shard_;
  std::optional<DeltaNetHeads> heads_;  // There may be more ranks than heads.
  layers::OutputLinear output_;
};

}  // namespace lockstep::models::qwen3_next

#endif  // LOCKSTEP_MODELS_QWEN3_NEXT_GATED_DELTA_NET_H_
