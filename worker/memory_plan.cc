#include "worker/memory_plan.h"

#include <algorithm>
#include <bit>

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
               "and %.2f GB is %s; choose a smaller --model or fewer "
               "--replicas, or give the process more memory",
               Gigabytes(needed), Gigabytes(present), which);
}

absl::Status CheckWeightsFit(const EngineOptions& options,
                             const Footprint& footprint,
                             const MemoryBudget& memory) {
  const int64_t all =
      footprint.all_ranks.weight_bytes * std::max(options.started_together, 1);
  if (all > memory.total_bytes) {
    return TooLarge(all, memory.total_bytes, "all there is");
  }
  // A rank that started earlier has taken its share already.
  const int64_t unloaded =
      options.started_together > 0 ? all : footprint.own.weight_bytes;
  if (unloaded > memory.available_bytes) {
    return TooLarge(unloaded, memory.available_bytes, "free");
  }
  return absl::OkStatus();
}

int64_t PagesBeside(const Footprint::Sizes& sizes, int64_t memory_bytes) {
  return (memory_bytes - sizes.weight_bytes) / sizes.bytes_per_page;
}

int ChooseContext(const EngineOptions& options, const Footprint& footprint,
                  int64_t memory_bytes) {
  if (options.context > 0) return options.context;
  int64_t tokens = ops::RoundUp(options.kv_cache_tokens, kPageTokens);
  if (tokens == 0) {
    tokens = PagesBeside(footprint.unsharded, memory_bytes) /
             kDefaultShareOfSpareMemory * kPageTokens;
    // Coarse, so that machines of about one size agree on the fingerprint.
    if (tokens < footprint.max_positions) {
      tokens = std::bit_floor<uint64_t>(std::max(tokens, kPageTokens));
    }
  }
  return static_cast<int>(std::min<int64_t>(tokens, footprint.max_positions));
}

}  // namespace

absl::StatusOr<MemoryPlan> PlanMemory(const EngineOptions& options,
                                      const Footprint& footprint,
                                      const MemoryBudget& memory) {
  RETURN_IF_ERROR(CheckWeightsFit(options, footprint, memory));
  if (options.context > footprint.max_positions) {
    return Invalid("--context is %d, but the model has only %d positions",
                   options.context, footprint.max_positions);
  }
  const int64_t memory_bytes =
      memory.total_bytes / std::max(options.started_together, 1);
  const int context = ChooseContext(options, footprint, memory_bytes);
  const int64_t one_context = DivideRoundingUp(context, kPageTokens);
  const int64_t pages_that_fit =
      std::min(PagesBeside(footprint.all_ranks, memory_bytes), kMaxPages);
  const int64_t pages =
      options.kv_cache_tokens > 0
          ? DivideRoundingUp(options.kv_cache_tokens, kPageTokens)
          : std::clamp(pages_that_fit / kDefaultShareOfSpareMemory, one_context,
                       one_context * options.max_running);
  if (pages > pages_that_fit) {
    return Error(
        absl::StatusCode::kResourceExhausted,
        "a KV cache of %d tokens is too large for memory: only %d fit "
        "beside the weights; lower %s",
        pages * kPageTokens, pages_that_fit * kPageTokens,
        options.kv_cache_tokens > 0 ? "--kv-cache-tokens" : "--context");
  }
  if (pages < one_context) {
    return Invalid("--kv-cache-tokens (%d) must be at least --context (%d)",
                   options.kv_cache_tokens, options.context);
  }
  return MemoryPlan{.context_length = context, .pages = pages};
}

}  // namespace lockstep
