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

  bool rope = true;  // Whether it applies the model's RoPE, if there is one.
  int window = 0;    // As in ops::PagedBatch.
  // The heads' results are multiplied by the sigmoid of this projection.
  std::optional<Linear::Part> gate;
  // The outputs from one head to the next, where a module interleaves them
  // with something else. 0 is head_dim.
  int64_t query_head_stride = 0;
  int64_t gate_head_stride = 0;
};

// Llama's attention: self_attn.{q,k,v,o}_proj, scaled by 1 / sqrt(head_dim),
// with the config's window in a sliding layer.
AttentionSpec StandardAttentionSpec(const TextConfig& config, int layer);

// Causal grouped-query attention over the paged cache, with RoPE if the model
// has it. A rank computes its own heads.
class Attention {
 public:
  Attention(const TextConfig& config, int layer, const AttentionSpec& spec,
            BuildContext& context);
  virtual ~Attention() = default;

  absl::Status Forward(const Step& step, const ops::ConstView& x,
                       const ops::View& out) const;

 protected:
  // Runs once the step's keys and values are in the cache. `queries` and `out`
  // are [tokens, own heads, head_dim].
  virtual absl::Status Attend(const Step& step, const ops::ConstView& queries,
                              const ops::View& out) const;

  float scale() const { return scale_; }
  const HeadShard& shard() const { return shard_; }
  const ops::ConstView& kv_head_of() const { return *kv_head_of_; }
  const ops::Tensor& cache() const { return *cache_; }

 private:
  ops::ConstView AnglesOf(const Step& step) const;

  int64_t head_dim_;
  float scale_;
  bool rope_;
  int window_;
  HeadShard shard_;
  // Of the own heads, which are projected in this order.
  ops::Range queries_;
  ops::Range keys_;
  ops::Range values_;
  ops::Range gates_;  // Empty without a gate.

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
