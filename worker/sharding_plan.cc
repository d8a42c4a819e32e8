#include "worker/sharding_plan.h"

#include "core/status_macros.h"
#include "models/layers/head_shard.h"
#include "ops/device.h"
#include "ops/layouts.h"
#include "worker/footprint.h"

namespace lockstep {

absl::StatusOr<ShardingPlan> PlanSharding(
    const std::filesystem::path& config_file, const EngineOptions& options,
    int ranks) {
  ASSIGN_OR_RETURN(const ModelFolder folder,
                   ModelFolder::FromConfig(config_file));
  ASSIGN_OR_RETURN(ops::Device* const device, ops::FindDevice("cpu"));
  const TextConfig& config = folder.architecture.config;
  const Quantization quantization = QuantizationNamed(options.quantize);
  ShardingPlan plan = {
      .model_type = folder.model_type,
      .num_layers = config.num_layers,
      .max_positions = config.max_positions,
      .weights = DescribeWeights(quantization),
      .all = {{0, config.num_heads}, {0, config.num_kv_heads}}};
  for (int rank = 0; rank < ranks; ++rank) {
    ASSIGN_OR_RETURN(const auto shard,
                     Outline(folder, {.device = device,
                                      .rank = rank,
                                      .ranks = ranks,
                                      .max_tokens = 1,
                                      .max_logit_rows = 1,
                                      .quantization = quantization}));
    plan.cache_dtype = CacheDType(options.kv_cache_dtype, *shard);
    const CacheBytes cache = shard->cache_bytes(plan.cache_dtype);
    const layers::HeadShard heads =
        layers::ShardHeads(config.num_heads, config.num_kv_heads, rank, ranks);
    const ShardingPlan::Share own = {
        heads.query_heads, heads.kv_heads, shard->parameters().bytes(),
        ops::DivideRoundingUp(cache.per_page, ops::kPageTokens),
        cache.per_slot};
    plan.ranks.push_back(own);
    plan.all.weight_bytes += own.weight_bytes;
    plan.all.kv_bytes_per_token += own.kv_bytes_per_token;
    plan.all.state_bytes_per_request += own.state_bytes_per_request;
  }
  return plan;
}

}  // namespace lockstep
