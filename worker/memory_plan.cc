#include "worker/memory_plan.h"

#include <algorithm>

#include "core/status_macros.h"
#include "ops/layouts.h"

namespace lockstep {
namespace {

using ops::DivideRoundingUp;
using ops::kPageTokens;

// Cached prefixes fill the pool in time, so by default it leaves most of the
// memory to others.
constexpr int64_t kDefaultShareOfSpareMemory = 4;
// Slots are numbered in 32 bits.
constexpr int64_t kMaxPages = (int64_t{1} << 31) / kPageTokens - 1;

double Gigabytes(int64_t bytes) { return static_cast<double>(bytes) / 1e9; }

absl::Status TooLarge(int64_t needed, int64_t present, const char* which) {
  return Error(absl::StatusCode::kResourceExhausted,
               "the model is too large for memory: its weights need %.2f GB, "
               "and %.2f GB is %s; choose a smaller --model, or give the "
               "process more memory",
               Gigabytes(needed), Gigabytes(present), which);
}

int64_t ChoosePages(const EngineOptions& options, int context,
                    int64_t pages_that_fit) {
  if (options.kv_cache_tokens > 0) {
    return DivideRoundingUp(options.kv_cache_tokens, kPageTokens);
  }
  const int64_t one_context = DivideRoundingUp(context, kPageTokens);
  const int64_t least = options.context > 0 ? one_context : 1;
  return std::clamp(pages_that_fit / kDefaultShareOfSpareMemory, least,
                    std::min(one_context * options.max_running, kMaxPages));
}

}  // namespace

absl::StatusOr<MemoryPlan> PlanMemory(const EngineOptions& options,
                                      const Footprint& footprint,
                                      const MemoryBudget& memory) {
  if (footprint.weight_bytes > memory.total_bytes) {
    return TooLarge(footprint.weight_bytes, memory.total_bytes, "all there is");
  }
  if (footprint.own_weight_bytes > memory.available_bytes) {
    return TooLarge(footprint.own_weight_bytes, memory.available_bytes, "free");
  }
  if (options.context > footprint.max_positions) {
    return Invalid("--context is %d, but the model has only %d positions",
                   options.context, footprint.max_positions);
  }
  const int context =
      options.context > 0 ? options.context : footprint.max_positions;
  const int64_t spare = memory.total_bytes - footprint.weight_bytes;
  const int64_t pages_that_fit = spare / footprint.bytes_per_page;
  const int64_t pages = ChoosePages(options, context, pages_that_fit);
  const int64_t tokens = pages * kPageTokens;
  if (pages > pages_that_fit) {
    return Error(
        absl::StatusCode::kResourceExhausted,
        "a KV cache of %d tokens is too large for memory: %.2f GB is "
        "left beside the weights, which holds %d; lower %s",
        tokens, Gigabytes(spare), pages_that_fit * kPageTokens,
        options.kv_cache_tokens > 0 ? "--kv-cache-tokens" : "--context");
  }
  if (options.context > tokens) {
    return Invalid("--kv-cache-tokens (%d) must be at least --context (%d)",
                   options.kv_cache_tokens, options.context);
  }
  return MemoryPlan{
      .context_length = static_cast<int>(std::min<int64_t>(context, tokens)),
      .pages = pages};
}

}  // namespace lockstep
