#include "tests/worker/scheduler_simulation.h"

namespace lockstep::simulated {
namespace {

constexpr int kLongContext = 2048;

SchedulerLimits WithSlots(int slots, int max_running = 4) {
  SchedulerLimits limits = kRoomy;
  limits.max_running = max_running;
  limits.state_slots = slots;
  return limits;
}

// `shared` tokens that all such prompts have, then `own` times `fill`.
ValidRequest Asking(int shared, int own, TokenId fill, int max_tokens = 1) {
  std::vector<TokenId> prompt(shared, 0);
  prompt.resize(shared + own, fill);
  return Request({.prompt = prompt, .max_tokens = max_tokens}, kLongContext);
}

TEST(StateSchedulingTest, MixedRequestsGetTheirSoloOutputsAndLeakNoSlot) {
  const SchedulerTotals totals = RunMixedLoads(
      24,
      [](SchedulerLimits& limits, std::mt19937& random) {
        const unsigned most_spare = random() % 2 == 0 ? 3 : 30;
        limits.state_slots =
            limits.max_running + static_cast<int>(random() % most_spare);
      },
      [](std::mt19937& random) { return Request(RandomRequest(random)); });
  EXPECT_GT(totals.preemptions, 50);
  EXPECT_GT(totals.hit_tokens, 10'000);
}

TEST(StateSchedulingTest, APromptThatComesAgainComputesOnlyItsLastPage) {
  for (const auto& [length, cached] :
       {std::pair(32, 0), {33, 32}, {96, 64}, {150, 128}}) {
    Simulation simulation(WithSlots(8));
    EXPECT_EQ(simulation.CachedTokensOf(Asking(0, length, 1, 70)), 0);
    EXPECT_EQ(simulation.CachedTokensOf(Asking(0, length, 1)), cached);
  }
}

TEST(StateSchedulingTest, ASharedBeginningHitsInPartAtOnceAndThenInFull) {
  Simulation simulation(WithSlots(16));
  EXPECT_EQ(simulation.CachedTokensOf(Asking(700, 100, 1)), 0);
  EXPECT_EQ(simulation.CachedTokensOf(Asking(700, 100, 2)), 512);
  EXPECT_EQ(simulation.CachedTokensOf(Asking(700, 100, 3)), 672);
}

TEST(StateSchedulingTest, PromptsThatArriveTogetherShareTheirBeginning) {
  Simulation simulation(WithSlots(24, 8));
  for (int i = 1; i <= 8; ++i) simulation.Submit(Asking(400, 70, i));
  simulation.Drain();
  EXPECT_GE(simulation.scheduler().totals().hit_tokens, 5 * 384);
}

TEST(StateSchedulingTest, TheNextTurnResumesNearTheEndOfTheAnswer) {
  for (const size_t lookahead : {0, 1}) {
    Simulation simulation(WithSlots(8), lookahead);
    std::vector<TokenId> turn =
        simulation.WholeText(simulation.Submit(Asking(0, 40, 1, 170)));
    simulation.Drain();
    // The prompt's, and only the latest of the answer's.
    EXPECT_EQ(simulation.scheduler().states().TakeCensus().cached, 2);
    turn.resize(240, 2);
    EXPECT_EQ(
        simulation.CachedTokensOf(Request({.prompt = turn, .max_tokens = 1})),
        192);
  }
}

TEST(StateSchedulingTest, TheLeastRecentlyUsedSnapshotGoesFirst) {
  Simulation simulation(WithSlots(4, 1));
  for (const TokenId fill : {1, 2, 3, 1, 4})
    simulation.CachedTokensOf(Asking(0, 40, fill));
  EXPECT_EQ(simulation.CachedTokensOf(Asking(0, 40, 1)), 32);
  EXPECT_EQ(simulation.CachedTokensOf(Asking(0, 40, 3)), 32);
  EXPECT_EQ(simulation.CachedTokensOf(Asking(0, 40, 2)), 0);
}

TEST(StateSchedulingTest, WithoutThePrefixCacheNoPromptPauses) {
  Simulation simulation(WithSlots(8));
  ValidRequest request = Asking(0, 90, 1);
  request.use_prefix_cache = false;
  simulation.Submit(request);
  EXPECT_EQ(simulation.Step(), std::vector{90});
  EXPECT_EQ(simulation.scheduler().states().TakeCensus().cached, 0);
}

TEST(StateSchedulingTest, TheMemoryFiguresCountTheSlotsThatAreHeld) {
  SchedulerLimits limits = WithSlots(8);
  limits.bytes_per_slot = 1000;
  Simulation simulation(limits);
  simulation.CachedTokensOf(Asking(0, 40, 1, 3));
  EXPECT_EQ(simulation.outputs().at(0).memory.active_bytes, 1000);
  EXPECT_EQ(simulation.outputs().at(0).memory.peak_bytes, 2000);
}

}  // namespace
}  // namespace lockstep::simulated
