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

std::vector<TokenBias> BansBelow(TokenId end) {
  std::vector<TokenBias> bans;
  bans.reserve(end);
  for (TokenId id = 0; id < end; ++id) bans.push_back({id, -INFINITY});
  return bans;
}

TEST(ValidRequestTest, NamesWhatIsWrong) {
  const std::vector<std::pair<EngineRequest, std::string>> cases = {
      {{}, "no tokens"},
      {{.prompt = {50}}, "id 50, but the model's ids are 0 to 49"},
      {{.prompt = {1}, .generated = {-1}}, "id -1"},
      {{.prompt = std::vector(256, 1)}, "256 tokens"},
      {{.prompt = {1}, .generated = {1}, .max_tokens = 1}, "limit is 1"},
      {{.prompt = {1}, .sampling = {.temperature = NAN}}, "temperature"},
      {{.prompt = {1}, .sampling = {.top_k = -1}}, "top_k"},
      {{.prompt = {1}, .max_tokens = -1}, "max_tokens"},
      {{.prompt = {1}, .sampling = {.min_p = 1.5F}}, "min_p"},
      {{.prompt = {1}, .sampling = {.repeat_penalty = 0}}, "repeat_penalty"},
      {{.prompt = {1}, .sampling = {.presence_penalty = NAN}}, "presence"},
      {{.prompt = {1}, .sampling = {.frequency_penalty = INFINITY}},
       "frequency"},
      {{.prompt = {1}, .logit_bias = {{50, 1}}}, "logit_bias holds the id 50"},
      {{.prompt = {1}, .logit_bias = {{4, 1}, {2, 1}, {4, 2}}}, "id 4 twice"},
      {{.prompt = {1}, .logit_bias = {{4, INFINITY}}}, "must be finite"},
      {{.prompt = {1}, .logit_bias = BansBelow(50)}, "ban all 50 tokens"},
      {{.prompt = {1},
        .stop_tokens = {49},
        .logit_bias = BansBelow(49),
        .min_tokens = 1},
       "under min_tokens ban all 50"},
      {{.prompt = {1}, .min_tokens = -1}, "min_tokens"},
      {{.prompt = {1}, .thinking = {.close = 50, .tokens = 1}}, "thinking"},
      {{.prompt = {1}, .thinking = {.tokens = -1}}, "thinking"},
      {{.prompt = {1}, .logprobs = 21}, "logprobs must be from 0 to 20"},
      {{.prompt = {1}, .prompt_logprobs = -1}, "prompt_logprobs"},
      {{.prompt = {1}, .generated = {1}, .prompt_logprobs = 0}, "resumes"}};
  for (const auto& [request, message] : cases) {
    EXPECT_THAT(ValidRequest::From(request, kVocabulary, kContext),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
  EXPECT_THAT(
      ValidRequest::From({.prompt = {1}, .logit_bias = BansBelow(20481)}, 30000,
                         kContext),
      FailsWith(absl::StatusCode::kInvalidArgument, "limit is 20480"));
  EXPECT_EQ(Request(10, 1000).max_length, kContext);
}

}  // namespace
}  // namespace lockstep::simulated
