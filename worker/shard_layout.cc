#include "worker/shard_layout.h"

#include <algorithm>

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/check/quick_check.h"
#include "worker/device_choice.h"
#include "worker/footprint.h"

namespace lockstep {
namespace {

// An image runs in one step, whatever --max-prefill-tokens is.
void SizeSteps(const EngineOptions& options, const TextConfig& config,
               Placement& placement) {
  const int image = ImageTokens(config);
  placement.max_tokens =
      options.max_running + std::max(options.max_prefill_tokens, image);
  // A row for each running request, and enough to score a prompt at a fair
  // pace.
  placement.max_logit_rows =
      options.max_running +
      std::max(std::min(options.max_prefill_tokens, 32), image);
}

void LogLayout(const ShardLayout& layout) {
  const CacheConfig& cache = layout.cache;
  LogInfo("context of %d tokens; %s KV cache of %d tokens, up to %d MB",
          layout.placement.context, Name(cache.dtype),
          cache.pages * ops::kPageTokens,
          cache.pages * layout.all_ranks.bytes_per_page / 1'000'000);
  if (cache.state_slots == 0) return;
  LogInfo("recurrent state of %d requests and %d snapshots, up to %d MB",
          layout.options.max_running,
          cache.state_slots - layout.options.max_running,
          cache.state_slots * layout.all_ranks.bytes_per_slot / 1'000'000);
}

void WarnOfLoweredDefaults(const EngineOptions& wanted, int max_positions,
                           const ShardLayout& layout) {
  if (wanted.context == 0 && layout.placement.context < max_positions) {
    LogWarning(
        "the KV cache limits the context to %d of the model's %d tokens; set "
        "--context or --kv-cache-tokens for more",
        layout.placement.context, max_positions);
  }
  if (layout.options.max_running < wanted.max_running) {
    LogWarning(
        "the memory for recurrent state limits the running requests to %d; set "
        "--max-running for more",
        layout.options.max_running);
  }
}

}  // namespace

absl::StatusOr<ShardLayout> LayOutShard(const EngineOptions& given,
                                        const ModelFolder& folder,
                                        ops::Device& device, int rank,
                                        int size) {
  const TextConfig& config = folder.architecture.config;
  const bool on_gpu = device.type() != ops::DeviceType::kCpu;
  const auto plan_memory = on_gpu ? PlanGpuMemory : PlanMemory;
  const EngineOptions wanted = WithDeviceDefaults(given, device);
  EngineOptions options = wanted;
  Placement placement = {.device = &device,
                         .rank = rank,
                         .ranks = size,
                         .fast_numerics = options.numerics == "fast",
                         .quantization = QuantizationNamed(options.quantize),
                         .asked_context = options.context > 0
                                              ? options.context
                                              : config.max_positions};
  SizeSteps(options, config, placement);
  ASSIGN_OR_RETURN(const auto outline, Outline(folder, placement));
  const ops::DType dtype = CacheDType(options.kv_cache_dtype, *outline);
  RETURN_IF_ERROR(ops::QuickCheckOfHeads(device, dtype, config.head_dim));
  ASSIGN_OR_RETURN(const Footprint rough, Measure(folder, placement, dtype));
  ASSIGN_OR_RETURN(const MemoryBudget memory, device.Memory());
  if (given.max_running == 0) {
    options.max_running = AffordableRunning(options, rough, memory, on_gpu);
  }
  ASSIGN_OR_RETURN(const MemoryPlan draft, plan_memory(options, rough, memory));

  // A layer's buffers may grow with the context, so the cache is sized again.
  placement.context = options.context = draft.context_length;
  SizeSteps(options, config, placement);
  ASSIGN_OR_RETURN(const Footprint exact, Measure(folder, placement, dtype));
  ASSIGN_OR_RETURN(const MemoryPlan plan, plan_memory(options, exact, memory));
  ShardLayout layout = {options,
                        placement,
                        {plan.pages, dtype, plan.state_slots},
                        exact.all_ranks};
  if (rank == 0) {
    LogLayout(layout);
    WarnOfLoweredDefaults(wanted, config.max_positions, layout);
  }
  return layout;
}

}  // namespace lockstep
