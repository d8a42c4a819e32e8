#ifndef LOCKSTEP_MODELS_LAYERS_HEAD_INSPECTOR_H_
#define LOCKSTEP_MODELS_LAYERS_HEAD_INSPECTOR_H_

#include <cstdint>

#include "absl/status/status.h"
#include "models/layers/head_shard.h"
#include "models/layers/step.h"
#include "models/text_config.h"
#include "ops/base/prepare_attention.h"

namespace lockstep::layers {

// Serves a step's Inspection for one attention layer. It transforms copies of
// the heads, since the layer's own keys go straight to the cache, rounded.
class HeadInspector {
 public:
  HeadInspector(const TextConfig& config, int layer, const HeadShard& shard,
                BuildContext& context);

  // A row of `projected` starts with this rank's queries and then its keys,
  // which `transforms` have yet to be applied to.
  absl::Status Inspect(const Step& step, const ops::ConstView& projected,
                       const ops::HeadTransforms& transforms) const;

 private:
  struct Source {
    AttentionObserver::Part part;
    ops::Partition givers;   // Of the columns of all heads.
    ops::Range own_columns;  // Where in `projected` this rank's share is.
  };

  absl::Status Gather(const Step& step, const Source& source,
                      const ops::ConstView& projected,
                      const ops::NormParams& norm,
                      const ops::ConstView& angles) const;

  int layer_;
  int rank_;
  int64_t head_dim_;
  Source queries_;
  Source keys_;
  const ActivationBuffer* heads_;
  const ActivationBuffer* angles_;
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_HEAD_INSPECTOR_H_
