#include "worker/memory_plan.h"

#include <algorithm>
#include <bit>
#include <limits>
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
// Recurrent state gets as much again on the CPU, and this on a GPU.
constexpr int64_t kStateShareOfSpareGpuMemory = 2;
// A token's place in the KV cache is numbered in 32 bits.
constexpr int64_t kMaxPages = (int64_t{1} << 31) / kPageTokens - 1;

double Gigabytes(int64_t bytes) { return static_cast<double>(bytes) / 1e9; }

int64_t Megabytes(int64_t bytes) { return DivideRoundingUp(bytes, 1'000'000); }

absl::Status TooLarge(int64_t needed, int64_t present, const char* which) {
  return Error(
      absl::StatusCode::kResourceExhausted,
      "the model is too large for memory: its weights need %.2f GB, "
      "and %.2f GB is %s; choose a smaller --model, a narrower "
      "--quantize or fewer --replicas, or give the process more memory",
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

// What `memory_bytes` leave for pages and slots.
int64_t SpareBeside(const Footprint::Sizes& sizes, int64_t memory_bytes) {
  return memory_bytes - sizes.weight_bytes - sizes.fixed_cache_bytes;
}

// There is room for any number of what takes no memory.
int64_t CountWithin(int64_t bytes, int64_t bytes_each) {
  if (bytes_each == 0) return std::numeric_limits<int32_t>::max();
  return std::max<int64_t>(bytes, 0) / bytes_each;
}

bool HasState(const Footprint& footprint) {
  return footprint.unsharded.bytes_per_slot > 0;
}

int64_t BytesOfReplica(const EngineOptions& options,
                       const MemoryBudget& memory) {
  return memory.total_bytes * options.machines /
         std::max(options.started_together, 1);
}

int64_t AllowedGpuBytes(const EngineOptions& options,
                        const MemoryBudget& memory) {
  return static_cast<int64_t>(options.gpu_memory_utilization *
                              static_cast<double>(memory.total_bytes));
}

// For graphs and cuBLASLt, and as much again for NCCL's buffers.
int64_t GpuReserve(const Footprint& footprint, const MemoryBudget& memory) {
  return (footprint.each_rank.size() > 1 ? 2 : 1) *
         std::min(int64_t{1} << 30, memory.total_bytes / 32);
}

int64_t SpareOnGpu(const Footprint::Sizes& rank, int64_t bytes,
                   int64_t reserve) {
  return SpareBeside(rank, bytes - rank.activation_bytes - reserve);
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

// The memory for pages and slots, and what one of each takes of it.
struct CacheRoom {
  int64_t spare_bytes = 0;
  Footprint::Sizes sizes;
  // By default, pages and slots each take one part in so many.
  int64_t page_share = 1;
  int64_t slot_share = 1;
  std::string_view remedy;  // Follows the flag to lower in an error.
};

// Slots give way to the pages that the flags or the context ask for.
absl::StatusOr<int64_t> CountSlots(const EngineOptions& options, int context,
                                   const CacheRoom& room) {
  const int64_t each = room.sizes.bytes_per_slot;
  const int64_t running = options.max_running;
  const int64_t page_bytes =
      DivideRoundingUp(std::max(context, options.kv_cache_tokens),
                       kPageTokens) *
      room.sizes.bytes_per_page;
  const int64_t fit = CountWithin(room.spare_bytes - page_bytes, each);
  if (fit <= running) {
    return Error(
        absl::StatusCode::kResourceExhausted,
        "the recurrent state of %d requests and one snapshot is too "
        "large for memory: each takes %d MB, and only %d fit beside "
        "the weights and a KV cache of %d MB; lower --max-running or "
        "%s%s",
        running, Megabytes(each), fit, Megabytes(page_bytes),
        options.kv_cache_tokens > 0 ? "--kv-cache-tokens" : "--context",
        room.remedy);
  }
  // A conversation leaves about three snapshots, and more of them may be idle
  // than may run.
  constexpr int64_t kIdleSnapshots = 64;
  const int64_t preferred =
      std::clamp(CountWithin(room.spare_bytes / room.slot_share, each),
                 running + running / 4 + 1, 4 * running + kIdleSnapshots);
  return std::min(preferred, fit);
}

// The pool gets its share, unless flags or the context ask for another size.
absl::StatusOr<MemoryPlan> SizePool(const EngineOptions& options, int context,
                                    bool has_state, const CacheRoom& room) {
  int64_t slots = 0;
  if (has_state) {
    ASSIGN_OR_RETURN(slots, CountSlots(options, context, room));
  }
  const int64_t each = room.sizes.bytes_per_page;
  const int64_t pages_that_fit = std::min(
      CountWithin(room.spare_bytes - slots * room.sizes.bytes_per_slot, each),
      kMaxPages);
  const int64_t preferred = std::min(
      CountWithin(room.spare_bytes / room.page_share, each), pages_that_fit);
  const int64_t one_context = DivideRoundingUp(context, kPageTokens);
  const int64_t pages =
      options.kv_cache_tokens > 0
          ? DivideRoundingUp(options.kv_cache_tokens, kPageTokens)
          : std::clamp(preferred, one_context,
                       one_context * options.max_running);
  if (pages > pages_that_fit) {
    return Error(
        absl::StatusCode::kResourceExhausted,
        "a KV cache of %d tokens is too large for memory: only %d fit "
        "beside the weights; lower %s%s",
        pages * kPageTokens, pages_that_fit * kPageTokens,
        options.kv_cache_tokens > 0 ? "--kv-cache-tokens" : "--context",
        room.remedy);
  }
  if (pages < one_context) {
    return Invalid("--kv-cache-tokens (%d) must be at least --context (%d)",
                   options.kv_cache_tokens, options.context);
  }
  return MemoryPlan{
      .context_length = context, .pages = pages, .state_slots = slots};
}

}  // namespace

int AffordableRunning(const EngineOptions& options, const Footprint& footprint,
                      const MemoryBudget& memory, bool on_gpu) {
  // Half of the slots are left for snapshots.
  int64_t slots = int64_t{2} * options.max_running;
  const auto limit = [&slots](const Footprint::Sizes& sizes, int64_t bytes) {
    slots = std::min(slots, CountWithin(bytes, sizes.bytes_per_slot));
  };
  if (on_gpu) {
    for (const Footprint::Sizes& rank : footprint.each_rank) {
      limit(rank, SpareOnGpu(rank, AllowedGpuBytes(options, memory),
                             GpuReserve(footprint, memory)) /
                      kStateShareOfSpareGpuMemory);
    }
  } else {
    limit(footprint.all_ranks,
          SpareBeside(footprint.all_ranks, BytesOfReplica(options, memory)) /
              kDefaultShareOfSpareMemory);
  }
  if (slots / 2 == options.max_running) return options.max_running;
  // Coarse, so that machines of about one size agree.
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::max<int64_t>(slots / 2, 1)));
}

absl::StatusOr<MemoryPlan> PlanMemory(const EngineOptions& options,
                                      const Footprint& footprint,
                                      const MemoryBudget& memory) {
  RETURN_IF_ERROR(CheckWeightsFit(options, footprint, memory));
  const int64_t memory_bytes = BytesOfReplica(options, memory);
  const Footprint::Sizes& whole = footprint.unsharded;
  ASSIGN_OR_RETURN(const int context,
                   ChooseContext(options, footprint.max_positions,
                                 CountWithin(SpareBeside(whole, memory_bytes) /
                                                 kDefaultShareOfSpareMemory,
                                             whole.bytes_per_page)));
  return SizePool(
      options, context, HasState(footprint),
      {.spare_bytes = SpareBeside(footprint.all_ranks, memory_bytes),
       .sizes = footprint.all_ranks,
       .page_share = kDefaultShareOfSpareMemory,
       .slot_share = kDefaultShareOfSpareMemory});
}

absl::StatusOr<MemoryPlan> PlanGpuMemory(const EngineOptions& options,
                                         const Footprint& footprint,
                                         const MemoryBudget& memory) {
  const int64_t reserve = GpuReserve(footprint, memory);
  const int64_t allowed = AllowedGpuBytes(options, memory);
  const int64_t usable = std::min(allowed, memory.available_bytes);
  const Footprint::Sizes& own = footprint.own;
  if (SpareOnGpu(own, usable, reserve) < own.bytes_per_page) {
    const bool taken = usable < allowed;
    return Error(
        absl::StatusCode::kResourceExhausted,
        "the model is too large for GPU %d: a rank needs %d MB for weights and "
        "%d MB to work in, and %d of the GPU's %d MB are %s; %s, raise --tp, "
        "narrow the weights with --quantize, or lower --max-prefill-tokens and "
        "--max-running",
        options.gpu, Megabytes(own.weight_bytes),
        Megabytes(own.activation_bytes + own.fixed_cache_bytes + reserve),
        Megabytes(usable), Megabytes(memory.total_bytes),
        taken ? "free" : "allowed",
        taken ? "choose another with --gpus"
              : "raise --gpu-memory-utilization");
  }

  int64_t room = kMaxPages;
  for (const Footprint::Sizes& rank : footprint.each_rank) {
    int64_t bytes = SpareOnGpu(rank, allowed, reserve);
    if (rank.bytes_per_slot > 0) bytes -= bytes / kStateShareOfSpareGpuMemory;
    room = std::min(room, CountWithin(bytes, rank.bytes_per_page));
  }
  ASSIGN_OR_RETURN(const int context,
                   ChooseContext(options, footprint.max_positions, room));
  return SizePool(
      options, context, HasState(footprint),
      {.spare_bytes = SpareOnGpu(own, usable, reserve),
       .sizes = own,
       .slot_share = kStateShareOfSpareGpuMemory,
       .remedy = usable < allowed ? ", or free more of the GPU's memory"
                                  : ", or raise --gpu-memory-utilization"});
}

}  // namespace lockstep
