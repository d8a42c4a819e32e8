#include "tests/worker/scheduler_simulation.h"

namespace lockstep::simulated {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Gt;

constexpr int kNeverStrays = 1 << 30;

SchedulerLimits Drafting(const DraftCosts& costs = {15, 8}) {
  SchedulerLimits limits = kRoomy;
  limits.max_running = 32;
  limits.extra_logit_rows = 32;
  limits.drafts = costs;
  return limits;
}

// Its prompt is the model's cycle, from which one draw in `strays` departs.
ValidRequest Cycling(int strays, int max_tokens, uint64_t seed = 0) {
  std::vector<TokenId> prompt(40);
  for (int i = 0; i < std::ssize(prompt); ++i) prompt[i] = i % 7;
  return Request({.prompt = prompt,
                  .sampling = {.top_k = strays, .seed = seed},
                  .max_tokens = max_tokens});
}

SchedulerTotals TotalsOf(const SchedulerLimits& limits, int requests,
                         int strays, int max_tokens) {
  Simulation simulation(limits);
  for (int i = 0; i < requests; ++i) {
    simulation.Submit(Cycling(strays, max_tokens, uint64_t{1} * i << 40));
  }
  simulation.Drain();
  return simulation.scheduler().totals();
}

TEST(DraftSchedulingTest, MixedRequestsGetTheirSoloOutputsAndLeakNoPage) {
  const SchedulerTotals totals = RunMixedLoads(
      16,
      [](SchedulerLimits& limits, std::mt19937& random) {
        limits.drafts = {.longest_draft = 1 + static_cast<int>(random() % 40),
                         .step = static_cast<float>(random() % 100),
                         .verifying = static_cast<float>(random() % 3)};
      },
      [](std::mt19937& random) {
        EngineRequest request = RandomRequest(random);
        request.sampling.top_k = 2 << random() % 6;
        request.thinking.tokens *= 1 + static_cast<int>(random() % 6);
        request.min_tokens *= 3;
        return Request(request);
      });
  EXPECT_GT(totals.accepted_tokens, 5000);
  EXPECT_GT(totals.drafted_tokens - totals.accepted_tokens, 5000);
  EXPECT_GT(totals.preemptions, 20);
  EXPECT_GT(totals.hit_tokens, 0);
}

TEST(DraftSchedulingTest, ACopyTakesFewStepsAndLeavesItsPagesInTheCache) {
  Simulation simulation(Drafting());
  std::vector<TokenId> whole =
      simulation.WholeText(simulation.Submit(Cycling(kNeverStrays, 161)));
  int steps = 0;
  for (; !simulation.scheduler().idle(); ++steps) simulation.Step();
  EXPECT_LE(steps, 16);
  const SchedulerTotals& totals = simulation.scheduler().totals();
  EXPECT_EQ(totals.drafted_tokens, 161 - steps);
  EXPECT_EQ(totals.accepted_tokens, 161 - steps);
  EXPECT_EQ(totals.decode_tokens, 160);
  EXPECT_EQ(
      simulation.CachedTokensOf(Request({.prompt = whole, .max_tokens = 1})),
      192);
}

TEST(DraftSchedulingTest, TheOutputsOfAStepShareItsTime) {
  Scheduler scheduler(Drafting({2, 8}));
  ValidRequest request = Request(40, 9);
  request.want_step_times = true;
  ASSERT_OK(scheduler.Submit(1, request));
  scheduler.Plan();
  StepResult result = {.tokens = {1}};
  scheduler.Commit(result);
  ASSERT_THAT(scheduler.Plan().tokens, ElementsAre(1, 1, 1));
  // The last draw followed a wrong guess, so it does not fail the request.
  result = {.tokens = {1, 2, -1},
            .times = {.compute = std::chrono::nanoseconds(10)}};
  const std::vector<EngineOutput> outputs = scheduler.Commit(result);
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[1].token, 2);
  EXPECT_EQ(outputs[1].step_times.compute.count(), 5);
  EXPECT_FALSE(scheduler.idle());
}

TEST(DraftSchedulingTest, ItBacksOffWhereGuessesFailAndInABusyBatch) {
  EXPECT_LT(TotalsOf(Drafting(), 1, /*strays=*/1, 200).drafted_tokens, 20);
  const int64_t alone = TotalsOf(Drafting(), 1, 4, 24).drafted_tokens;
  EXPECT_GT(alone, 10);
  EXPECT_LT(TotalsOf(Drafting(), 32, 4, 24).drafted_tokens, 32 * alone / 4);
}

TEST(DraftSchedulingTest, NothingIsDraftedBesideAPromptOrWithRecurrentState) {
  Simulation simulation(Drafting());
  simulation.Submit(Cycling(kNeverStrays, 100));
  simulation.Step();
  EXPECT_THAT(simulation.Step(), ElementsAre(Gt(1)));
  simulation.Submit(Request(10, 1, 9));
  EXPECT_THAT(simulation.Step(), ElementsAre(1, 10));

  SchedulerLimits limits = Drafting();
  limits.state_slots = 40;
  EXPECT_EQ(TotalsOf(limits, 1, kNeverStrays, 50).drafted_tokens, 0);
}

TEST(DraftSchedulingTest, OnlyAStepWithDraftsStopsTheLookahead) {
  const auto first_chunks = [](int strays) {
    Simulation simulation(Drafting({15, 64, 65}), /*lookahead=*/1);
    simulation.Submit(Cycling(strays, 100));
    std::vector<int> sizes;
    while (!simulation.scheduler().idle()) {
      const std::vector<int> chunks = simulation.Step();
      sizes.push_back(chunks.empty() ? 0 : chunks.front());
    }
    return std::vector(sizes.begin() + 1, sizes.end() - 1);
  };
  EXPECT_THAT(first_chunks(kNeverStrays),
              ::testing::AllOf(Contains(0), Contains(Gt(1))));
  const std::vector<int> free_text = first_chunks(1);
  // Its first guess continues the prompt, and is made before any draw is known.
  EXPECT_THAT(std::span(free_text).subspan(2), Each(1));
}

}  // namespace
}  // namespace lockstep::simulated
