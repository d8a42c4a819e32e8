#include "worker/shard_info.h"

#include <algorithm>
#include <string>

#include "core/status_macros.h"
#include "ops/layouts.h"
#include "worker/attention_capture.h"
#include "worker/draft_costs.h"
#include "worker/fingerprint.h"

namespace lockstep {
namespace {

// A layer multiplies by about 3 * hidden * (intermediate + heads' width)
// weights, and attends with 2 * heads' width for each position. A mixture's
// `intermediate_size` is about as wide as a token's experts together. Where
// some layers attend to less, the result errs towards smaller steps.
int DoubleCostPosition(const TextConfig& config) {
  const double heads_width = 1.0 * config.num_heads * config.head_dim;
  const double position =
      1.5 * config.hidden_size * (config.intermediate_size / heads_width + 1);
  return static_cast<int>(std::min(position, 1e9));
}

}  // namespace

absl::StatusOr<EngineInfo> DescribeShard(const ModelFolder& folder,
                                         const ShardLayout& layout) {
  const TextConfig& config = folder.architecture.config;
  const Placement& placement = layout.placement;
  EngineInfo info = {
      .model_name = layout.options.model_name,
      .model_type = folder.model_type,
      .device = std::string(Name(placement.device->type())),
      .vocab_size = config.vocab_size,
      .num_layers = config.num_layers,
      .hidden_size = config.hidden_size,
      .context_length = placement.context,
      .tensor_parallel_size = placement.ranks,
      .eos_tokens = folder.eos_tokens,
      .num_query_heads = config.num_heads,
      .num_kv_heads = config.num_kv_heads,
      .head_dim = config.head_dim,
      .image_format = config.image_format,
      .num_recurrent_layers = static_cast<int>(
          std::ranges::count(config.layer_types, LayerType::kLinearAttention))};
  if (placement.quantization) {
    info.quant_bits = QuantizedBits(*placement.quantization);
    info.quant_group = ops::kGroupInputs;
  }
  ASSIGN_OR_RETURN(info.fingerprint,
                   Fingerprint(folder, placement, layout.cache.dtype));
  return info;
}

SchedulerLimits LimitsOfShard(const TextConfig& config,
                              const ShardLayout& layout, const EngineInfo& info,
                              const ParameterSet& weights) {
  const EngineOptions& options = layout.options;
  const Footprint::Sizes& all = layout.all_ranks;
  return {
      .pages = layout.cache.pages,
      .max_prefill_tokens = options.max_prefill_tokens,
      .max_interleaved_tokens = options.max_interleaved_tokens,
      .max_running = options.max_running,
      .max_waiting = options.max_waiting,
      .double_cost_position = DoubleCostPosition(config),
      .extra_logit_rows = layout.placement.max_logit_rows - options.max_running,
      .max_inspected_tokens =
          std::max(AttentionCapture::MaxTokens(info), ImageTokens(config)),
      .fixed_bytes =
          all.weight_bytes + all.activation_bytes + all.fixed_cache_bytes,
      .bytes_per_page = all.bytes_per_page,
      .bytes_per_slot = all.bytes_per_slot,
      .state_slots = layout.cache.state_slots,
      .drafts = EstimateDraftCosts(options, layout.placement, weights)};
}

}  // namespace lockstep
