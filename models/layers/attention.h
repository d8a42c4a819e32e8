#ifndef LOCKSTEP_MODELS_LAYERS_ATTENTION_H_
#define LOCKSTEP_MODELS_LAYERS_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "models/layers/head_inspector.h"
#include "models/layers/head_shard.h"
#include "models/layers/linear.h"
#include "models/layers/norm.h"
#include "models/layers/output_linear.h"
#include "models/text_config.h"

namespace lockstep::layers {

// What sets one family's attention apart.
struct AttentionSpec {
  // Each covers all heads. They may be parts of one module.
  Linear::Part query;
  Linear::Part key;
  Linear::Part value;
  LinearSpec output;
  float scale = 1;  // Of the scores.
  // Modules that normalize each head before RoPE. Empty for none.
  std::string query_norm;
  std::string key_norm;
};

// Llama's attention: self_attn.{q,k,v,o}_proj, scaled by 1 / sqrt(head_dim).
AttentionSpec StandardAttentionSpec(const TextConfig& config, int layer);

// Causal grouped-query attention over the paged cache, with RoPE if the model
// has it. A rank computes its own heads.
class Attention {
 public:
  Attention(const TextConfig& config, int layer, const AttentionSpec& spec,
            BuildContext& context);

  absl::Status Forward(const Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 private:
  absl::Status Attend(const Step& step, const ops::View& projected,
                      const ops::View& out) const;

  int64_t head_dim_;
  float scale_;
  HeadShard shard_;
  // Of the own heads, which are projected as queries, keys, then values.
  ops::Range queries_;
  ops::Range keys_;
  ops::Range values_;

  Linear qkv_;
  std::optional<Norm> query_norm_;
  std::optional<Norm> key_norm_;
  OutputLinear output_;
  HeadInspector inspector_;
  const ops::ConstView* kv_head_of_;
  const ops::Tensor* cache_;
  const ActivationBuffer* projected_;
};

// The attention that `Spec(config, layer)` describes, constructed as
// TextDecoderLayer expects.
template <auto Spec = StandardAttentionSpec>
class GroupedAttention : public Attention {
 public:
  GroupedAttention(const auto& config, int layer, BuildContext& context)
      : Attention(config, layer, Spec(config, layer), context) {}
};

}  // namespace lockstep::layers

#endif  // LOCKSTEP_MODELS_LAYERS_ATTENTION_H_
