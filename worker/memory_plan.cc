#include "worker/memory_plan.h"

#include <algorithm>
#include <bit>
#include <string_view>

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

int64_t Megabytes(int64_t bytes) { return DivideRoundingUp(bytes, 1'000'000); }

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
  const int64_t all = footprint.all_ranks.weight_bytes *
                      std::max(options.started_together, 1) / options.machines;
  if (all > memory.total_bytes) {
    return TooLarge(all, memory.total_bytes, "all there is");
  }
  // A rank that started earlier has taken its share already.
  const bool all_load_now = options.started_together > 0 && !options.restarted;
  const int64_t unloaded = all_load_now ? all : footprint.own.weight_bytes;
  if (unloaded > memory.available_bytes) {
    return TooLarge(unloaded, memory.available_bytes, "free");
  }
  return absl::OkStatus();
}

int64_t PagesBeside(const Footprint::Sizes& sizes, int64_t memory_bytes) {
  return (memory_bytes - sizes.weight_bytes) / sizes.bytes_per_page;
}

// `room` is how many pages the default context may take.
absl::StatusOr<int> ChooseContext(const EngineOptions& options,
                                  int max_positions, int64_t room) {
  if (options.context > max_positions) {
    return Invalid("--context is %d, but the model has only %d positions",
                   options.context, max_positions);
  }
  if (options.context > 0) return options.context;
  int64_t tokens = ops::RoundUp(options.kv_cache_tokens, kPageTokens);
  if (tokens == 0) {
    tokens = room * kPageTokens;
    // Coarse, so that machines of about one size agree on the fingerprint.
    if (tokens < max_positions) {
      tokens = std::bit_floor<uint64_t>(std::max(tokens, kPageTokens));
    }
  }
  return static_cast<int>(std::min<int64_t>(tokens, max_positions));
}

// The pool gets `preferred` pages, unless flags or the context ask for others.
// `remedy` follows the flag to lower in an error.
absl::StatusOr<MemoryPlan> SizePool(const EngineOptions& options, int context,
                                    int64_t preferred, int64_t pages_that_fit,
                                    std::string_view remedy) {
  pages_that_fit = std::min(pages_that_fit, kMaxPages);
  const int64_t one_context = DivideRoundingUp(context, kPageTokens);
  const int64_t pages =
      options.kv_cache_tokens > 0
          ? DivideRoundingUp(options.kv_cache_tokens, kPageTokens)
          : std::clamp(std::min(preferred, kMaxPages), one_context,
                       one_context * options.max_running);
  if (pages > pages_that_fit) {
    return Error(
        absl::StatusCode::kResourceExhausted,
        "a KV cache of %d tokens is too large for memory: only %d fit "
        "beside the weights; lower %s%s",
        pages * kPageTokens, pages_that_fit * kPageTokens,
        options.kv_cache_tokens > 0 ? "--kv-cache-tokens" : "--context",
        remedy);
  }
  if (pages < one_context) {
    return Invalid("--kv-cache-tokens (%d) must be at least --context (%d)",
                   options.kv_cache_tokens, options.context);
  }
  return MemoryPlan{.context_length = context, .pages = pages};
}

}  // namespace

absl::StatusOr<MemoryPlan> PlanMemory(const EngineOptions& options,
                                      const Footprint& footprint,
                                      const MemoryBudget& memory) {
  RETURN_IF_ERROR(CheckWeightsFit(options, footprint, memory));
  const int64_t memory_bytes = memory.total_bytes * options.machines /
                               std::max(options.started_together, 1);
  ASSIGN_OR_RETURN(
      const int context,
      ChooseContext(options, footprint.max_positions,
                    PagesBeside(footprint.unsharded, memory_bytes) /
                        kDefaultShareOfSpareMemory));
  const int64_t pages_that_fit = PagesBeside(footprint.all_ranks, memory_bytes);
  return SizePool(options, context, pages_that_fit / kDefaultShareOfSpareMemory,
                  pages_that_fit, "");
}

absl::StatusOr<MemoryPlan> PlanGpuMemory(const EngineOptions& options,
                                         const Footprint& footprint,
                                         const MemoryBudget& memory) {
  // For graphs and cuBLASLt, and as much again for NCCL's buffers.
  const int64_t reserve = (footprint.each_rank.size() > 1 ? 2 : 1) *
                          std::min(int64_t{1} << 30, memory.total_bytes / 32);
  const auto allowed = static_cast<int64_t>(
      options.gpu_memory_utilization * static_cast<double>(memory.total_bytes));
  const int64_t usable = std::min(allowed, memory.available_bytes);
  const Footprint::Sizes& own = footprint.own;
  if (own.weight_bytes + own.activation_bytes + reserve + own.bytes_per_page >
      usable) {
    const bool taken = usable < allowed;
    return Error(
        absl::StatusCode::kResourceExhausted,
        "the model is too large for GPU %d: a rank needs %d MB for weights and "
        "%d MB to work in, and %d of the GPU's %d MB are %s; %s, raise --tp, "
        "or lower --max-prefill-tokens and --max-running",
        options.gpu, Megabytes(own.weight_bytes),
        Megabytes(own.activation_bytes + reserve), Megabytes(usable),
        Megabytes(memory.total_bytes), taken ? "free" : "allowed",
        taken ? "choose another with --gpus"
              : "raise --gpu-memory-utilization");
  }

  const auto pages_within = [reserve](const Footprint::Sizes& rank,
                                      int64_t bytes) {
    return PagesBeside(rank, bytes - rank.activation_bytes - reserve);
  };
  int64_t room = kMaxPages;
  for (const Footprint::Sizes& rank : footprint.each_rank) {
    room = std::min(room, pages_within(rank, allowed));
  }
  ASSIGN_OR_RETURN(const int context,
                   ChooseContext(options, footprint.max_positions, room));
  const int64_t pages_that_fit = pages_within(own, usable);
  return SizePool(options, context, pages_that_fit, pages_that_fit,
                  usable < allowed ? ", or free more of the GPU's memory"
                                   : ", or raise --gpu-memory-utilization");
}

}  // namespace lockstep
