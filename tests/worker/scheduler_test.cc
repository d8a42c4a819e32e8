#include "worker/scheduler.h"

#include <random>

#include "tests/worker/scheduler_simulation.h"

namespace lockstep::simulated {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;

TEST(SchedulerTest, MixedRequestsGetTheirSoloOutputsAndLeakNoPage) {
  const SchedulerTotals totals = RunMixedLoads(
      40, [](SchedulerLimits& /*limits*/, std::mt19937& /*random*/) {},
      [](std::mt19937& random) { return Request(RandomRequest(random)); });
  EXPECT_GT(totals.preemptions, 50);
  EXPECT_GT(totals.hit_tokens, 0);
}

TEST(SchedulerTest, EightRequestsOf200TokensFinishInACacheOf256) {
  SchedulerLimits limits = kRoomy;
  limits.pages = 256 / kPageTokens;
  Simulation simulation(limits);
  for (int i = 0; i < 8; ++i) simulation.Submit(Request(10, 190, i));
  simulation.Drain();
  EXPECT_GT(simulation.scheduler().totals().preemptions, 0);
}

TEST(SchedulerTest, APromptTakesSmallChunksOnlyWhileAStreamDecodes) {
  Simulation simulation(kRoomy);
  simulation.Submit(Request(120, 3));
  EXPECT_THAT(simulation.Step(), ElementsAre(100));
  EXPECT_THAT(simulation.Step(), ElementsAre(20));
  simulation.Submit(Request(200, 1, 2));
  EXPECT_THAT(simulation.Step(), ElementsAre(1, 16));
  EXPECT_THAT(simulation.Step(), ElementsAre(1, 16));
  EXPECT_THAT(simulation.Step(), ElementsAre(100));
}

TEST(SchedulerTest, InterleavedChunksShrinkAsAttentionGrows) {
  SchedulerLimits limits = kRoomy;
  limits.double_cost_position = 32;
  Simulation simulation(limits);
  simulation.Submit(Request(1, 50));
  simulation.Step();
  simulation.Submit(Request(200, 1, 2));
  for (const int size : {16, 16, 8, 8, 8, 8, 5}) {
    EXPECT_THAT(simulation.Step(), ElementsAre(1, size));
  }
}

TEST(SchedulerTest, AShortPromptPassesALongOneWithoutStarvingIt) {
  Simulation simulation(kRoomy);
  simulation.Submit(Request(250, 1));
  simulation.Submit(Request(240, 1, 2));
  simulation.Submit(Request(3, 1, 3));
  EXPECT_THAT(simulation.Step(), ElementsAre(97, 3));
  simulation.Submit(Request(70, 1, 4));
  EXPECT_THAT(simulation.Step(), ElementsAre(50, 50));
}

TEST(SchedulerTest, PromptsThatArriveTogetherComputeTheirPrefixOnce) {
  Simulation simulation(kRoomy);
  for (int i = 0; i < 4; ++i) simulation.Submit(Request(200 + i, 1));
  EXPECT_THAT(simulation.Step(), ElementsAre(100));
  EXPECT_THAT(simulation.Step(), ElementsAre(100));
  EXPECT_THAT(simulation.Step(), ElementsAre(9, 10, 11));
  EXPECT_EQ(simulation.outputs().back().cached_tokens, 192);
}

TEST(SchedulerTest, ReusesWholePagesShortOfTheLastToken) {
  Simulation simulation(kRoomy);
  const auto cached_tokens = [&](ValidRequest request, bool reuse = true) {
    request.use_prefix_cache = reuse;
    simulation.Submit(request);
    simulation.Drain();
    return simulation.outputs().back().cached_tokens;
  };
  EXPECT_EQ(cached_tokens(Request(96, 1), false), 0);
  EXPECT_EQ(cached_tokens(Request(96, 1)), 0);
  EXPECT_EQ(cached_tokens(Request(96, 1)), 64);
  EXPECT_EQ(cached_tokens(Request(97, 1)), 96);
  EXPECT_EQ(cached_tokens(Request(97, 1), false), 0);

  // Eviction takes the end of a prefix before its start.
  for (int i = 2; i < 9; ++i) cached_tokens(Request(255, 1, i));
  cached_tokens(Request(255, 1, 9));
  cached_tokens(Request(192, 1, 10));
  EXPECT_EQ(cached_tokens(Request(97, 1)), 64);
}

TEST(SchedulerTest, RefusesRequestsPastTheQueueLimit) {
  SchedulerLimits limits = kRoomy;
  limits.max_running = 1;
  limits.max_waiting = 1;
  Scheduler scheduler(limits);
  ASSERT_OK(scheduler.Submit(1, Request(1, 1)));
  ASSERT_OK(scheduler.Submit(2, Request(1, 1)));
  EXPECT_THAT(scheduler.Submit(3, Request(1, 1)),
              FailsWith(absl::StatusCode::kResourceExhausted, "--max-waiting"));
  // An answer that has begun is not lost to a full queue.
  EXPECT_OK(scheduler.Submit(9, Request({.prompt = {1}, .generated = {2}})));
  EXPECT_OK(scheduler.Submit(8, Request({.prompt = {1}, .moved = true})));
  scheduler.Cancel(8);
  scheduler.Cancel(9);
  scheduler.Cancel(2);
  EXPECT_OK(scheduler.Submit(4, Request(1, 1)));
}

TEST(SchedulerTest, MovedRequestsStartInTheirOrderAheadOfNewOnes) {
  SchedulerLimits limits = kRoomy;
  limits.max_running = 1;
  Simulation simulation(limits);
  for (const int length : {3, 4, 5, 6}) {
    ValidRequest request = Request(length, 1);
    request.moved = length > 4;
    simulation.Submit(request);
  }
  EXPECT_EQ(simulation.scheduler().load().waiting, 4);
  for (const int length : {5, 6, 3, 4}) {
    EXPECT_THAT(simulation.Step(), ElementsAre(length));
  }
}

TEST(SchedulerTest, ANewRequestTakesNoPagesThatAMovedOneWaitsFor) {
  SchedulerLimits limits = kRoomy;
  limits.pages = 256 / kPageTokens;
  Simulation simulation(limits);
  simulation.Submit(Request(90, 3));
  simulation.Step();
  simulation.Submit(Request(1, 1));
  simulation.Submit(Request({.prompt = std::vector(200, 2), .moved = true}));
  EXPECT_THAT(simulation.Step(), ElementsAre(1));
  EXPECT_EQ(simulation.scheduler().load().waiting, 2);
  simulation.Drain();
}

TEST(SchedulerTest, BrokenLogitsFailOneRequestAlone) {
  Scheduler scheduler(kRoomy);
  ASSERT_OK(scheduler.Submit(1, Request(1, 5)));
  ASSERT_OK(scheduler.Submit(2, Request(1, 5)));
  scheduler.Plan();
  StepResult result = {.tokens = {-1, 3}};
  const std::vector<EngineOutput> outputs = scheduler.Commit(result);
  EXPECT_THAT(outputs[0].status, FailsWith(absl::StatusCode::kInternal, "NaN"));
  EXPECT_EQ(outputs[1].token, 3);
  EXPECT_THAT(scheduler.Plan().tokens, ElementsAre(3));
}

TEST(SchedulerTest, AStepThatIsPlannedAheadIsFedByTheOneBeforeIt) {
  Scheduler scheduler(kRoomy);
  ASSERT_OK(scheduler.Submit(1, Request(1, 1)));
  ASSERT_OK(scheduler.Submit(2, Request({.prompt = {1}, .stop_tokens = {8}})));
  ASSERT_OK(scheduler.Submit(3, Request(1, 5)));
  scheduler.Plan();
  // The first request is sure to end, and the second may.
  EXPECT_THAT(scheduler.Plan().tokens, ElementsAre(-2, -3));
  StepResult first = {.tokens = {7, 8, 9}};
  EXPECT_EQ(scheduler.Commit(first).size(), 3);
  StepResult second = {.tokens = {4, 5}};
  const std::vector<EngineOutput> outputs = scheduler.Commit(second);
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].id, 3);
  EXPECT_EQ(outputs[0].token, 5);
}

TEST(SchedulerTest, AForcedTokenFeedsTheNextStepBeforeItsOwnHasEnded) {
  Scheduler scheduler(kRoomy);
  ASSERT_OK(scheduler.Submit(
      1, Request({.prompt = {1}, .thinking = {20, 21, 1, true}})));
  scheduler.Plan();
  EXPECT_THAT(scheduler.Plan().tokens, ElementsAre(-1));
  StepResult result = {.tokens = {7}};
  EXPECT_FALSE(scheduler.Commit(result).at(0).forced);
  EXPECT_THAT(scheduler.Plan().tokens, ElementsAre(21));
  EXPECT_EQ(scheduler.Commit(result).at(0).token, 21);
}

TEST(SchedulerTest, BiasesAreSentAgainOnlyWhenMinTokensAreOut) {
  Scheduler scheduler(kRoomy);
  ASSERT_OK(scheduler.Submit(1, Request({.prompt = {1},
                                         .stop_tokens = {2, 3},
                                         .logit_bias = {{3, 1}},
                                         .min_tokens = 2})));
  for (const size_t sent : {2, 0, 1, 0}) {
    EXPECT_EQ(scheduler.Plan().biases.size(), sent);
    StepResult result = {.tokens = {7}};
    scheduler.Commit(result);
  }
}

}  // namespace
}  // namespace lockstep::simulated
