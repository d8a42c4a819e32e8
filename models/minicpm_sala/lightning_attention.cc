#include "models/minicpm_sala/lightning_attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <vector>

#include "core/status_macros.h"
#include "models/layers/output_linear.h"
#include "models/minicpm_sala/sala_cache.h"
#include "ops/base/activation.h"
#include "ops/base/rope.h"

namespace lockstep::models::minicpm_sala {
namespace {

// ALiBi's slopes. Heads past a power of two fall between those before them.
std::vector<float> DecaysOf(ops::Range heads, int all_heads) {
  const double power = std::bit_floor(static_cast<unsigned>(all_heads));
  std::vector<float> decays;
  for (int64_t head = heads.begin; head < heads.end; ++head) {
    const auto index = static_cast<double>(head);
    const double steps = index < power ? index + 1 : index - power + 0.5;
    const double slope = std::exp2(-8 * steps / power);
    decays.push_back(static_cast<float>(std::exp(-slope)));
  }
  return decays;
}

std::string MixerModule(const Config& config, int layer,
                        const std::string& name) {
  return config.names.InLayer(layer, "self_attn." + name);
}

layers::LinearSpec ToHeads(const Config& config, int layer, const char* name,
                           int64_t heads) {
  return {MixerModule(config, layer, name), config.hidden_size,
          heads * config.head_dim};
}

// Each query head has a state of its own, so it gets its own copy of a KV head.
std::vector<layers::Linear::Part> OwnHeadParts(const Config& config, int layer,
                                               const layers::HeadShard& shard) {
  std::vector<layers::Linear::Part> parts = {
      {ToHeads(config, layer, "q_proj", config.num_heads),
       shard.query_heads.Scaled(config.head_dim)}};
  for (const char* name : {"k_proj", "v_proj"}) {
    const layers::LinearSpec spec =
        ToHeads(config, layer, name, config.lightning.kv_heads);
    if (config.lightning.kv_heads == config.num_heads) {
      parts.push_back({spec, shard.query_heads.Scaled(config.head_dim)});
      continue;
    }
    for (const int64_t own : shard.kv_head_of) {
      const int64_t head = shard.kv_heads.begin + own;
      parts.push_back(
          {spec, ops::Range{head, head + 1}.Scaled(config.head_dim)});
    }
  }
  return parts;
}

absl::Status NormalizeInPlace(const layers::Step& step,
                              const std::optional<layers::Norm>& norm,
                              const ops::View& x) {
  if (!norm) return absl::OkStatus();
  return ops::Norm::Call(step.handle, {}, x, norm->Params(), x);
}

}  // namespace

LightningAttention::LightningAttention(const Config& config, int layer,
                                       BuildContext& context)
    : head_dim_(config.head_dim),
      scale_(config.lightning.scale),
      rope_(config.lightning.rope),
      shard_(layers::ShardHeads(config.num_heads, config.lightning.kv_heads,
                                context.placement.rank,
                                context.placement.ranks)),
      columns_(shard_.all_query_heads.Scaled(head_dim_)),
      queries_{0, shard_.query_heads.size()},
      keys_(queries_.Shifted(queries_.size())),
      values_(keys_.Shifted(keys_.size())),
      qkv_(OwnHeadParts(config, layer, shard_), context.placement.max_tokens,
           context),
      output_({MixerModule(config, layer, "o_proj"), columns_.total(),
               config.hidden_size},
              context.placement.max_tokens, context),
      key_head_of_(&context.parameters.Ordinals(queries_.size())),
      decays_(&context.parameters.Constant(
          DecaysOf(shard_.query_heads, config.num_heads))),
      states_(&context.caches.Get<Cache>().DeclareRecurrence(
          queries_.size(), head_dim_, head_dim_)),
      projected_(&context.activations.Declare(
          "projected", context.placement.max_tokens,
          std::max(values_.end * head_dim_, columns_.total()))),
      mixed_(&context.activations.Declare(layers::OutputLinear::kInputBuffer,
                                          context.placement.max_tokens,
                                          columns_.total())) {
  if (config.lightning.qk_norm) {
    query_norm_.emplace(config, MixerModule(config, layer, "q_norm"), head_dim_,
                        context);
    key_norm_.emplace(config, MixerModule(config, layer, "k_norm"), head_dim_,
                      context);
  }
  if (config.lightning.output_norm) {
    output_norm_.emplace(config, MixerModule(config, layer, "o_norm"),
                         columns_.total(), context);
  }
  if (config.lightning.output_gate) {
    gate_.emplace(ToHeads(config, layer, "z_proj", config.num_heads),
                  context.placement.max_tokens, context);
  }
}

absl::Status LightningAttention::Forward(const layers::Step& step,
                                         const ops::ConstView& x,
                                         const ops::View& out) const {
  const ops::View mixed = mixed_->Matrix(step.token_count(), columns_.total());
  RETURN_IF_ERROR(Mix(step, x, mixed));
  RETURN_IF_ERROR(
      step.communicator->GatherColumns(step.handle, columns_, mixed));
  RETURN_IF_ERROR(NormalizeInPlace(step, output_norm_, mixed));
  if (gate_) {
    const ops::View gate = projected_->Matrix(mixed.size(0), mixed.size(1));
    RETURN_IF_ERROR(gate_->Forward(step, x, gate));
    RETURN_IF_ERROR(ops::Activation::Call(
        step.handle, {}, gate, mixed, ops::ActivationKind::kSigmoid, mixed));
  }
  return output_.Forward(step, mixed, out);
}

absl::Status LightningAttention::Mix(const layers::Step& step,
                                     const ops::ConstView& x,
                                     const ops::View& mixed) const {
  const ops::View projected =
      projected_->Matrix(step.token_count(), values_.end * head_dim_);
  RETURN_IF_ERROR(qkv_.Forward(step, x, projected));
  const ops::View heads = projected.SplitHeads(head_dim_);
  const ops::View queries = heads.Slice(1, queries_);
  const ops::View keys = heads.Slice(1, keys_);
  RETURN_IF_ERROR(NormalizeInPlace(step, query_norm_, queries));
  RETURN_IF_ERROR(NormalizeInPlace(step, key_norm_, keys));
  if (rope_) {
    RETURN_IF_ERROR(ops::Rope::Call(step.handle, {}, step.rope_angles,
                                    heads.Slice(1, {0, keys_.end})));
  }
  return ops::Recurrence::Call(
      step.handle, {}, heads.Slice(1, values_),
      {.queries = queries,
       .keys = keys,
       .key_head_of = *key_head_of_,
       .decays = *decays_,
       .scale = scale_},
      step.states, states_->view(),
      mixed.SplitHeads(head_dim_).Slice(1, shard_.query_heads));
}

}  // namespace lockstep::models::minicpm_sala
