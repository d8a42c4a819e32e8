#include "worker/memory_plan.h"

#include "tests/support/status_matchers.h"

namespace lockstep {
namespace {

using testing::FailsWith;

// 1,000 pages fit beside the weights.
absl::StatusOr<MemoryPlan> Plan(EngineOptions options, int max_positions = 4096,
                                int64_t available = 2'000'000,
                                int64_t sharded_page_bytes = 1000) {
  if (options.max_running == 0) options.max_running = 64;
  return PlanMemory(options,
                    {.own = {500'000, 500},
                     .all_ranks = {1'000'000, sharded_page_bytes},
                     .unsharded = {1'000'000, 1000},
                     .max_positions = max_positions},
                    {.total_bytes = 2'000'000, .available_bytes = available});
}

TEST(MemoryPlanTest, SizesTheCacheAndTheContext) {
  const auto expect = [](const absl::StatusOr<MemoryPlan>& plan, int context,
                         int64_t pages) {
    ASSERT_OK(plan);
    EXPECT_EQ(plan->context_length, context);
    EXPECT_EQ(plan->pages, pages);
  };
  expect(Plan({}), 4096, 250);
  expect(Plan({.context = 100, .max_running = 2}), 100, 8);
  expect(Plan({.kv_cache_tokens = 250}), 256, 8);
  expect(Plan({}, 100'000), 4096, 250);
  // Duplicated KV heads shrink the pool, and never the context.
  expect(Plan({}, 100'000, 2'000'000, 3000), 4096, 128);
  expect(Plan({.context = 16'000}, 100'000), 16'000, 500);
  // Two machines have 3,000 pages beside the weights.
  expect(Plan({.machines = 2}), 4096, 750);
}

TEST(MemoryPlanTest, SaysWhichFlagToChange) {
  constexpr auto kFull = absl::StatusCode::kResourceExhausted;
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(Plan({}, 4096, 400'000), FailsWith(kFull, "smaller --model"));
  EXPECT_OK(Plan({}, 4096, 600'000));
  EXPECT_THAT(Plan({.started_together = 1}, 4096, 600'000),
              FailsWith(kFull, "is free"));
  EXPECT_OK(Plan({.started_together = 1, .restarted = true}, 4096, 600'000));
  EXPECT_THAT(Plan({.started_together = 3}), FailsWith(kFull, "--replicas"));
  EXPECT_THAT(Plan({.kv_cache_tokens = 40'000}),
              FailsWith(kFull, "lower --kv-cache-tokens"));
  EXPECT_THAT(Plan({.context = 40'000}, 100'000),
              FailsWith(kFull, "lower --context"));
  EXPECT_THAT(Plan({.context = 5000}), FailsWith(kInvalid, "only 4096"));
  EXPECT_THAT(Plan({.context = 500, .kv_cache_tokens = 100}),
              FailsWith(kInvalid, "at least --context"));
}

// A GPU of 1,600 MB, of which 100 are kept in reserve. Pages are 1 MB on this
// rank, and 2 MB on the other.
absl::StatusOr<MemoryPlan> PlanGpu(EngineOptions options,
                                   int64_t free_mb = 1600) {
  constexpr int64_t kMb = 1'000'000;
  constexpr Footprint::Sizes kOwn = {600 * kMb, kMb, 100 * kMb};
  options.max_running = 64;
  return PlanGpuMemory(
      options,
      {.own = kOwn,
       .each_rank = {kOwn, {600 * kMb, 2 * kMb, 100 * kMb}},
       .max_positions = 100'000},
      {.total_bytes = 1600 * kMb, .available_bytes = free_mb * kMb});
}

TEST(GpuMemoryPlanTest, ThePoolTakesWhatIsAllowedAndFree) {
  ASSERT_OK_AND_ASSIGN(const MemoryPlan roomy, PlanGpu({}));
  EXPECT_EQ(roomy.pages, 640);
  EXPECT_EQ(roomy.context_length, 8192);  // The other rank has 320 pages.
  ASSERT_OK_AND_ASSIGN(const MemoryPlan shared, PlanGpu({}, 1100));
  EXPECT_EQ(shared.pages, 300);
  EXPECT_EQ(shared.context_length, roomy.context_length);
  ASSERT_OK_AND_ASSIGN(const MemoryPlan modest,
                       PlanGpu({.gpu_memory_utilization = 0.75}));
  EXPECT_EQ(modest.pages, 400);
}

TEST(GpuMemoryPlanTest, SaysWhatWasNeededAndWhichFlagToChange) {
  constexpr auto kFull = absl::StatusCode::kResourceExhausted;
  EXPECT_THAT(
      PlanGpu({.gpu_memory_utilization = 0.5}),
      FailsWith(kFull,
                "600 MB for weights and 200 MB to work in, and 800 of the "
                "GPU's 1600 MB are allowed; raise --gpu-memory-utilization"));
  EXPECT_THAT(PlanGpu({}, 700),
              FailsWith(kFull, "free; choose another with --gpus"));
  EXPECT_THAT(PlanGpu({}, 900),
              FailsWith(kFull, "lower --context, or free more"));
  EXPECT_THAT(
      PlanGpu({.kv_cache_tokens = 32'000}),
      FailsWith(kFull,
                "only 20480 fit beside the weights; lower --kv-cache-tokens, "
                "or raise --gpu-memory-utilization"));
}

// 1,000 MB beside the weights. A page is 1 MB and a slot 10 MB, unless sharding
// duplicates them.
constexpr Footprint::Sizes kHybrid = {.weight_bytes = 990'000'000,
                                      .bytes_per_page = 1'000'000,
                                      .bytes_per_slot = 10'000'000,
                                      .fixed_cache_bytes = 10'000'000};
constexpr MemoryBudget kHybridMemory = {.total_bytes = 2'000'000'000,
                                        .available_bytes = 2'000'000'000};

Footprint HybridAs(const Footprint::Sizes& sharded) {
  return {.own = sharded,
          .all_ranks = sharded,
          .unsharded = kHybrid,
          .each_rank = {sharded},
          .max_positions = 100'000};
}

TEST(StateMemoryPlanTest, SlotsTakeAShareAndLeaveTheContextAlone) {
  const Footprint footprint = HybridAs(kHybrid);
  EXPECT_EQ(
      AffordableRunning({.max_running = 64}, footprint, kHybridMemory, false),
      8);
  EXPECT_EQ(
      AffordableRunning({.max_running = 11}, footprint, kHybridMemory, false),
      11);
  ASSERT_OK_AND_ASSIGN(
      const MemoryPlan plan,
      PlanMemory({.max_running = 8}, footprint, kHybridMemory));
  EXPECT_EQ(plan.state_slots, 25);
  EXPECT_EQ(plan.pages, 250);
  EXPECT_EQ(plan.context_length, 4096);

  Footprint::Sizes duplicated = kHybrid;
  duplicated.bytes_per_slot *= 2;
  ASSERT_OK_AND_ASSIGN(
      const MemoryPlan crowded,
      PlanMemory({.max_running = 40}, HybridAs(duplicated), kHybridMemory));
  EXPECT_EQ(crowded.state_slots, 43);
  EXPECT_EQ(crowded.pages, 140);
  EXPECT_EQ(crowded.context_length, 4096);
  EXPECT_THAT(PlanMemory({.max_running = 87}, footprint, kHybridMemory),
              FailsWith(absl::StatusCode::kResourceExhausted,
                        "each takes 10 MB, and only 87 fit beside the weights "
                        "and a KV cache of 128 MB; lower --max-running"));
}

TEST(StateMemoryPlanTest, OnAGpuTheSlotsAndPagesShareWhatIsFree) {
  // The reserve leaves 937.5 MB.
  const EngineOptions options = {.gpu_memory_utilization = 1,
                                 .max_running = 16};
  const Footprint footprint = HybridAs(kHybrid);
  ASSERT_OK_AND_ASSIGN(const MemoryPlan plan,
                       PlanGpuMemory(options, footprint, kHybridMemory));
  EXPECT_EQ(plan.state_slots, 46);
  EXPECT_EQ(plan.pages, 477);
  EXPECT_EQ(plan.context_length, 8192);
  const MemoryBudget busy = {.total_bytes = 2'000'000'000,
                             .available_bytes = 1'600'000'000};
  ASSERT_OK_AND_ASSIGN(const MemoryPlan less,
                       PlanGpuMemory(options, footprint, busy));
  EXPECT_EQ(less.state_slots, 26);
  EXPECT_EQ(less.context_length, plan.context_length);
  EXPECT_EQ(AffordableRunning({.gpu_memory_utilization = 1, .max_running = 256},
                              footprint, busy, true),
            16);
}

TEST(StateMemoryPlanTest, ARankWithoutPagesOrStateLimitsNeither) {
  ASSERT_OK_AND_ASSIGN(
      const MemoryPlan plan,
      PlanGpuMemory({.max_running = 2}, HybridAs({.weight_bytes = 1}),
                    kHybridMemory));
  EXPECT_EQ(plan.context_length, 100'000);
  EXPECT_EQ(plan.pages, 2 * 3125);
  EXPECT_EQ(plan.state_slots, 72);
}

}  // namespace
}  // namespace lockstep
