#include "models/qwen3_next/gated_delta_net.h"

#include <cmath>
#include <vector>

#include "core/status_macros.h"
#include "models/qwen3_next/delta_net_cache.h"
#include "ops/base/activation.h"
#include "ops/base/causal_convolution.h"
#include "ops/base/delta_gates.h"
#include "ops/base/norm.h"
#include "ops/base/recurrence.h"

namespace lockstep::models::qwen3_next {
namespace {

constexpr float kL2Epsilon = 1e-6F;

ops::Range Following(ops::Range before, int64_t size) {
  return {before.end, before.end + size};
}

float InverseRoot(int x) { return static_cast<float>(1 / std::sqrt(x)); }

// The checkpoint groups its rows by key head: in_proj_qkvz has a query, a key,
// the group's values and their gates, and in_proj_ba the group's rates and
// decays. These parts sort them by kind.
std::vector<layers::Linear::Part> ProjectionParts(
    const Config& config, const std::string& module,
    const layers::HeadShard& shard) {
  const DeltaNetSizes& sizes = config.delta_net;
  const int64_t group = sizes.group();
  const int64_t key_dim = sizes.key_dim;
  const int64_t group_values = group * sizes.value_dim;
  const layers::LinearSpec qkvz = {
      module + ".in_proj_qkvz", config.hidden_size,
      2 * (key_dim + group_values) * sizes.key_heads};
  const layers::LinearSpec ba = {module + ".in_proj_ba", config.hidden_size,
                                 2 * group * sizes.key_heads};

  std::vector<layers::Linear::Part> parts;
  // `rows` maps the own heads of a group to rows of that group.
  const auto add = [&](const layers::LinearSpec& spec, const auto& rows) {
    for (int64_t i = shard.kv_heads.begin; i < shard.kv_heads.end; ++i) {
      const ops::Range own =
          Intersect(shard.query_heads.Shifted(-i * group), {0, group});
      parts.push_back(
          {spec, rows(own).Shifted(i * (spec.outputs / sizes.key_heads))});
    }
  };
  for (const int64_t first : {int64_t{0}, key_dim}) {
    add(qkvz, [&](ops::Range) { return ops::Range{first, first + key_dim}; });
  }
  for (const int64_t first : {2 * key_dim, 2 * key_dim + group_values}) {
    add(qkvz, [&](ops::Range own) {
      return own.Scaled(sizes.value_dim).Shifted(first);
    });
  }
  for (const int64_t first : {int64_t{0}, group}) {
    add(ba, [&](ops::Range own) { return own.Shifted(first); });
  }
  return parts;
}

// The stored channels are all queries, all keys, then all values.
std::vector<WeightSlice> FilterSlices(const DeltaNetSizes& sizes,
                                      const std::string& tensor,
                                      const layers::HeadShard& shard) {
  const int64_t all_keys = int64_t{sizes.key_heads} * sizes.key_dim;
  const int64_t channels =
      2 * all_keys + int64_t{sizes.value_heads} * sizes.value_dim;
  const auto slice = [&](ops::Range own) {
    return WeightSlice{.tensor = tensor,
                       .stored_outputs = channels * sizes.taps,
                       .outputs = own.Scaled(sizes.taps),
                       .stored_shape = {channels, 1, sizes.taps}};
  };
  const ops::Range keys = shard.kv_heads.Scaled(sizes.key_dim);
  return {
      slice(keys), slice(keys.Shifted(all_keys)),
      slice(shard.query_heads.Scaled(sizes.value_dim).Shifted(2 * all_keys))};
}

}  // namespace

DeltaNetHeads::Columns::Columns(const DeltaNetSizes& sizes,
                                const layers::HeadShard& shard)
    : queries{0, shard.kv_heads.size() * sizes.key_dim},
      keys(Following(queries, queries.size())),
      values(Following(keys, shard.query_heads.size() * sizes.value_dim)),
      gates(Following(values, values.size())),
      rates(Following(gates, shard.query_heads.size())),
      decays(Following(rates, rates.size())) {}

DeltaNetHeads::DeltaNetHeads(const Config& config, const std::string& module,
                             const layers::HeadShard& shard,
                             BuildContext& context)
    : sizes_(config.delta_net),
      norm_epsilon_(config.norm_epsilon),
      columns_(sizes_, shard),
      projection_(ProjectionParts(config, module, shard),
                  context.placement.max_tokens, context),
      filters_(&context.parameters.Vector(
          FilterSlices(sizes_, module + ".conv1d.weight", shard))),
      speeds_(&context.parameters.Vector(
          {{module + ".A_log", sizes_.value_heads, shard.query_heads}},
          [](float log) { return std::exp(log); })),
      decay_biases_(&context.parameters.Vector(
          {{module + ".dt_bias", sizes_.value_heads, shard.query_heads}})),
      unit_weight_(&context.parameters.Constant(
          std::vector<float>(sizes_.key_dim, InverseRoot(sizes_.key_dim)))),
      // The family's one norm that does not add 1 to its weight.
      norm_weight_(&context.parameters.Vector({{module + ".norm.weight",
                                                sizes_.value_dim,
                                                {0, sizes_.value_dim}}})),
      key_head_of_(&context.parameters.Constant(shard.kv_head_of)),
      last_inputs_(&context.caches.Get<DeltaNetCache>().DeclareConvolution(
          sizes_.taps, columns_.values.end)),
      states_(&context.caches.Get<DeltaNetCache>().DeclareRecurrence(
          shard.query_heads.size(), sizes_.key_dim, sizes_.value_dim)),
      projected_(&context.activations.Declare(
          "projected", context.placement.max_tokens, columns_.decays.end)),
      convolved_(&context.activations.Declare(
          "convolved", context.placement.max_tokens, columns_.values.end)) {}

absl::Status DeltaNetHeads::Forward(const layers::Step& step,
                                    const ops::ConstView& x,
                                    const ops::View& out) const {
  const int64_t tokens = step.token_count();
  const ops::View projected = projected_->Matrix(tokens, columns_.decays.end);
  const ops::View convolved = convolved_->Matrix(tokens, columns_.values.end);
  RETURN_IF_ERROR(projection_.Forward(step, x, projected));
  RETURN_IF_ERROR(ops::CausalConvolution::Call(
      step.handle, {}, projected.Columns({0, columns_.values.end}), *filters_,
      step.states, last_inputs_->view(), convolved));

  const ops::View heads = out.SplitHeads(sizes_.value_dim);
  RETURN_IF_ERROR(Recur(step, projected, convolved, heads));
  RETURN_IF_ERROR(ops::Norm::Call(
      step.handle, {}, heads,
      {ops::NormKind::kRms, norm_epsilon_, *norm_weight_}, heads));
  return ops::Activation::Call(step.handle, {},
                               projected.Columns(columns_.gates), out,
                               ops::ActivationKind::kSilu, out);
}

absl::Status DeltaNetHeads::Recur(const layers::Step& step,
                                  const ops::View& projected,
                                  const ops::View& convolved,
                                  const ops::View& out) const {
  const auto key_heads = [&](ops::Range columns) {
    return convolved.Columns(columns).SplitHeads(sizes_.key_dim);
  };
  const ops::View queries_and_keys = key_heads({0, columns_.keys.end});
  RETURN_IF_ERROR(ops::Norm::Call(
      step.handle, {}, queries_and_keys,
      {ops::NormKind::kRms, kL2Epsilon / static_cast<float>(sizes_.key_dim),
       *unit_weight_},
      queries_and_keys));

  const ops::View decays = projected.Columns(columns_.decays);
  const ops::View rates = projected.Columns(columns_.rates);
  RETURN_IF_ERROR(ops::DeltaGates::Call(step.handle, {}, *speeds_,
                                        *decay_biases_, decays, rates));
  return ops::Recurrence::Call(
      step.handle, {},
      convolved.Columns(columns_.values).SplitHeads(sizes_.value_dim),
      {.queries = key_heads(columns_.queries),
       .keys = key_heads(columns_.keys),
       .key_head_of = *key_head_of_,
       .decays = decays,
       .rates = rates,
       .scale = InverseRoot(sizes_.key_dim)},
      step.states, states_->view(), out);
}

GatedDeltaNet::GatedDeltaNet(const Config& config, int layer,
                             BuildContext& context)
    : shard_(layers::ShardHeads(
          config.delta_net.value_heads, config.delta_net.key_heads,
          context.placement.rank, context.placement.ranks)),
      output_(
          {config.names.InLayer(layer, "linear_attn.out_proj"),
           int64_t{config.delta_net.value_heads} * config.delta_net.value_dim,
           config.hidden_size},
          shard_.all_query_heads.Scaled(config.delta_net.value_dim), context) {
  if (shard_.query_heads.size() == 0) return;
  heads_.emplace(config, config.names.InLayer(layer, "linear_attn"), shard_,
                 context);
}

absl::Status GatedDeltaNet::Forward(const layers::Step& step,
                                    const ops::ConstView& x,
                                    const ops::View& out) const {
  if (heads_)
    RETURN_IF_ERROR(heads_->Forward(step, x, output_.OwnInputs(step)));
  return output_.Forward(step, out);
}

}  // namespace lockstep::models::qwen3_next
