#include "models/layers/either.h"
#include "models/layers/moe.h"
#include "models/layers/text_causal_lm.h"
#include "models/qwen3/qwen3.h"
#include "models/qwen3_next/gated_delta_net.h"
#include "models/qwen3_next/qwen3_next_config.h"
#include "models/registry.h"

namespace lockstep::models::qwen3_next {

// In q_proj, each head's query is followed by its gate.
layers::AttentionSpec GatedAttention(const TextConfig& config, int layer) {
  layers::AttentionSpec spec = qwen3::Attention(config, layer);
  spec.query.spec.outputs *= 2;
  spec.query.outputs = {0, spec.query.spec.outputs};
  spec.gate = {spec.query.spec, {config.head_dim, spec.query.spec.outputs}};
  spec.query_head_stride = spec.gate_head_stride = int64_t{2} * config.head_dim;
  return spec;
}

using Mixer = layers::Either<IsLinearLayer, GatedDeltaNet,
                             layers::GroupedAttention<GatedAttention>>;
using Layer = layers::TextDecoderLayer<Mixer, layers::MoeOrDenseMlp>;
using Qwen3NextForCausalLM = layers::TextCausalLM<layers::TextModel<Layer>>;

LOCKSTEP_REGISTER_CAUSAL_LM_MODEL(qwen3_next, Qwen3NextForCausalLM,
                                  CreateConfig);

}  // namespace lockstep::models::qwen3_next
