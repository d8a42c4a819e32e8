#include "models/layers/attention.h"

#include <cmath>
#include <string>

#include "core/status_macros.h"
#include "models/kv_cache.h"
#include "ops/base/activation.h"
#include "ops/base/paged_attention.h"
#include "ops/base/prepare_attention.h"

namespace lockstep::layers {
namespace {

std::vector<Linear::Part> OwnProjections(const AttentionSpec& spec,
                                         const HeadShard& shard,
                                         int64_t head_dim) {
  std::vector<Linear::Part> parts;
  const auto add = [&](const Linear::Part& all, ops::Range heads,
                       int64_t stride) {
    if (stride == 0) {
      parts.push_back(
          {all.spec, heads.Scaled(head_dim).Shifted(all.outputs.begin)});
      return;
    }
    for (int64_t head = heads.begin; head < heads.end; ++head) {
      parts.push_back({all.spec, ops::Range{0, head_dim}.Shifted(
                                     all.outputs.begin + head * stride)});
    }
  };
  add(spec.query, shard.query_heads, spec.query_head_stride);
  add(spec.key, shard.kv_heads, 0);
  add(spec.value, shard.kv_heads, 0);
  if (spec.gate) add(*spec.gate, shard.query_heads, spec.gate_head_stride);
  return parts;
}

std::optional<Norm> HeadNorm(const TextConfig& config,
                             const std::string& module, BuildContext& context) {
  if (module.empty()) return std::nullopt;
  return Norm(config, module, config.head_dim, context);
}

ops::NormParams ParamsOf(const std::optional<Norm>& norm) {
  return norm ? norm->Params() : ops::NormParams();
}

}  // namespace

AttentionSpec StandardAttentionSpec(const TextConfig& config, int layer) {
  const auto projection = [&](const char* module, int64_t heads) {
    const int64_t outputs = heads * config.head_dim;
    return Linear::Part{{config.names.InLayer(layer, module),
                         config.hidden_size, outputs, config.qkv_bias},
                        {0, outputs}};
  };
  return {.query = projection("self_attn.q_proj", config.num_heads),
          .key = projection("self_attn.k_proj", config.num_kv_heads),
          .value = projection("self_attn.v_proj", config.num_kv_heads),
          .output = {config.names.InLayer(layer, "self_attn.o_proj"),
                     int64_t{config.num_heads} * config.head_dim,
                     config.hidden_size, config.attention_out_bias},
          .scale = static_cast<float>(1 / std::sqrt(config.head_dim)),
          .window = config.TypeOf(layer) == LayerType::kSlidingAttention
                        ? config.sliding_window
                        : 0};
}

Attention::Attention(const TextConfig& config, int layer,
                     const AttentionSpec& spec, BuildContext& context)
    : head_dim_(config.head_dim),
      scale_(spec.scale),
      rope_(spec.rope),
      window_(spec.window),
      shard_(ShardHeads(config.num_heads, config.num_kv_heads,
                        context.placement.rank, context.placement.ranks)),
      queries_{0, shard_.query_heads.size()},
      keys_{queries_.end, queries_.end + shard_.kv_heads.size()},
      values_(keys_.Shifted(keys_.size())),
      gates_{values_.end, values_.end + (spec.gate ? queries_.size() : 0)},
      qkv_(OwnProjections(spec, shard_, head_dim_),
           context.placement.max_tokens, context),
      query_norm_(HeadNorm(config, spec.query_norm, context)),
      key_norm_(HeadNorm(config, spec.key_norm, context)),
      output_(spec.output, shard_.all_query_heads.Scaled(head_dim_), context),
      inspector_(config, layer, shard_, context),
      kv_head_of_(&context.parameters.Constant(shard_.kv_head_of)),
      cache_(
          &context.caches.Get<KvCache>().DeclareLayer(keys_.size(), head_dim_)),
      projected_(&context.activations.Declare(
          "projected", context.placement.max_tokens, gates_.end * head_dim_)) {
  context.NeedScratch(context.placement.device->ScratchBytes(
      {.sequences = context.placement.max_logit_rows,
       .query_heads = static_cast<int>(queries_.size()),
       .head_dim = config.head_dim,
       .positions = config.max_positions}));
}

absl::Status Attention::Forward(const Step& step, const ops::ConstView& x,
                                const ops::View& out) const {
  const ops::View projected =
      projected_->Matrix(step.token_count(), gates_.end * head_dim_);
  RETURN_IF_ERROR(qkv_.Forward(step, x, projected));

  const ops::HeadTransforms transforms = {ParamsOf(query_norm_),
                                          ParamsOf(key_norm_), AnglesOf(step)};
  RETURN_IF_ERROR(inspector_.Inspect(step, projected, transforms));
  const ops::View heads = projected.SplitHeads(head_dim_);
  RETURN_IF_ERROR(ops::PrepareAttention::Call(
      step.handle, {}, heads.Slice(1, {0, values_.end}), transforms,
      step.kv_slots, cache_->view()));

  const ops::View attended = output_.OwnInputs(step);
  RETURN_IF_ERROR(
      Attend(step, heads.Slice(1, queries_), attended.SplitHeads(head_dim_)));
  if (gates_.size() > 0) {
    RETURN_IF_ERROR(ops::Activation::Call(
        step.handle, {}, projected.Columns(gates_.Scaled(head_dim_)), attended,
        ops::ActivationKind::kSigmoid, attended));
  }
  return output_.Forward(step, out);
}

absl::Status Attention::Attend(const Step& step, const ops::ConstView& queries,
                               const ops::View& out) const {
  ops::PagedBatch batch = step.batch;
  batch.window = window_;
  return ops::PagedAttention::Call(step.handle, {}, queries, cache_->view(),
                                   batch, *kv_head_of_, scale_, out);
}

ops::ConstView Attention::AnglesOf(const Step& step) const {
  if (!rope_) return {};
  return window_ > 0 && step.sliding_rope_angles.present()
             ? step.sliding_rope_angles
             : step.rope_angles;
}

}  // namespace lockstep::layers
