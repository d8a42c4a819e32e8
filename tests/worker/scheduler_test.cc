#include "worker/scheduler.h"

#include <map>
#include <queue>
#include <random>

#include "tests/support/status_matchers.h"

namespace lockstep {
namespace {

using ops::kPageTokens;
using ::testing::ElementsAre;
using testing::FailsWith;

constexpr int kVocabulary = 50;
constexpr int kContext = 256;

uint64_t Extend(uint64_t history, TokenId token) {
  return (history + token + 1) * 0x9E3779B97F4A7C15;
}

TokenId NextToken(uint64_t history, const SamplingParams& sampling) {
  return static_cast<TokenId>(((history ^ sampling.seed) >> 33) % kVocabulary);
}

// Stands for a model. A slot of its cache holds a hash of the tokens up to it,
// so a page that is wrong, stale or overwritten breaks the chain.
class HashModel {
 public:
  StepResult Run(const StepPlan& plan) {
    std::vector<TokenId> sampled;
    auto token = plan.tokens.begin();
    auto pages = plan.pages.begin();
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      uint64_t history = 0;
      for (int position = 0; position < chunk.end_position(); ++position) {
        auto& [slot_token, slot_history] =
            slots_[pages[position / kPageTokens] * kPageTokens +
                   position % kPageTokens];
        if (position >= chunk.first_position) {
          slot_token = *token < 0 ? last_sampled_.at(-1 - *token) : *token;
          ++token;
          slot_history = Extend(history, slot_token);
        }
        history = Extend(history, slot_token);
        if (slot_history != history) ADD_FAILURE() << "bad slot " << position;
      }
      if (chunk.samples) sampled.push_back(NextToken(history, chunk.sampling));
      pages += chunk.page_count();
    }
    last_sampled_ = sampled;
    return {.tokens = sampled};
  }

 private:
  std::vector<TokenId> last_sampled_;
  std::vector<std::pair<TokenId, uint64_t>> slots_{64 * kPageTokens};
};

// What the request gets with no scheduler at all.
std::vector<TokenId> SoloOutput(const ValidRequest& request) {
  uint64_t history = 0;
  for (const TokenId token : request.tokens) history = Extend(history, token);
  std::vector<TokenId> output;
  while (std::ssize(request.tokens) + std::ssize(output) < request.max_length) {
    output.push_back(NextToken(history, request.sampling));
    if (std::ranges::count(request.stop_tokens, output.back()) > 0) break;
    history = Extend(history, output.back());
  }
  return output;
}

ValidRequest Request(EngineRequest request) {
  return ValidRequest::From(std::move(request), kVocabulary, kContext).value();
}

ValidRequest Request(int prompt_length, int max_tokens, TokenId fill = 1) {
  return Request(
      {.prompt = std::vector(prompt_length, fill), .max_tokens = max_tokens});
}

// Drives a scheduler, and checks every step against the limits and every
// request against its solo output.
class Simulation {
 public:
  explicit Simulation(const SchedulerLimits& limits, size_t lookahead = 0)
      : limits_(limits), lookahead_(lookahead), scheduler_(limits) {}

  RequestId Submit(const ValidRequest& request) {
    EXPECT_OK(scheduler_.Submit(++last_id_, request));
    const std::vector<TokenId> output = SoloOutput(request);
    open_[last_id_] = {{output.rbegin(), output.rend()},
                       static_cast<int>(request.tokens.size())};
    return last_id_;
  }

  void Cancel(RequestId id) {
    scheduler_.Cancel(id);
    open_.erase(id);
  }

  // The size of each chunk.
  std::vector<int> Step() {
    std::vector<int32_t> words;
    scheduler_.Plan().Encode(words);
    StepPlan plan;
    plan.Decode(words);
    if (results_.empty()) {
      EXPECT_EQ(plan.empty(), open_.empty());
    }
    EXPECT_LE(plan.tokens.size(),
              limits_.max_prefill_tokens + limits_.max_running);
    EXPECT_LE(plan.chunks.size(), limits_.max_running);
    if (!plan.empty()) results_.push(model_.Run(plan));
    outputs_.clear();
    if (results_.size() > (plan.empty() ? 0 : lookahead_)) {
      outputs_ = scheduler_.Commit(results_.front());
      results_.pop();
    }
    for (const EngineOutput& output : outputs_) Check(output);
    const PagePool::Census census = scheduler_.pool().TakeCensus();
    EXPECT_EQ(census.leased + census.cached + census.free, limits_.pages);

    std::vector<int> sizes;
    sizes.reserve(plan.chunks.size());
    for (const auto& chunk : plan.chunks) sizes.push_back(chunk.token_count);
    return sizes;
  }

  void Drain() {
    while (!open_.empty() && !::testing::Test::HasFailure()) Step();
    EXPECT_TRUE(scheduler_.idle());
    EXPECT_EQ(scheduler_.pool().TakeCensus().leased, 0);
  }

  Scheduler& scheduler() { return scheduler_; }
  const std::vector<EngineOutput>& outputs() const { return outputs_; }

 private:
  struct Expected {
    std::vector<TokenId> reversed;
    int position;
  };

  void Check(const EngineOutput& output) {
    ASSERT_TRUE(open_.contains(output.id));
    Expected& expected = open_[output.id];
    ASSERT_EQ(output.token, expected.reversed.back());
    EXPECT_EQ(output.position, expected.position++);
    expected.reversed.pop_back();
    EXPECT_EQ(output.ends_request(), expected.reversed.empty());
    if (expected.reversed.empty()) open_.erase(output.id);
  }

  const SchedulerLimits limits_;
  const size_t lookahead_;
  std::queue<StepResult> results_;  // Of the uncommitted steps.
  Scheduler scheduler_;
  HashModel model_;
  std::map<RequestId, Expected> open_;
  std::vector<EngineOutput> outputs_;
  RequestId last_id_ = 0;
};

constexpr SchedulerLimits kRoomy = {.pages = 64,
                                    .max_prefill_tokens = 100,
                                    .max_interleaved_tokens = 16,
                                    .max_running = 8,
                                    .max_waiting = 10000};

TEST(SchedulerTest, MixedRequestsGetTheirSoloOutputsAndLeakNoPage) {
  int64_t preemptions = 0;
  int64_t cached_tokens = 0;
  for (unsigned seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int n) { return static_cast<int>(random() % n); };
    Simulation simulation({.pages = 8 + below(20),
                           .max_prefill_tokens = 1 + below(120),
                           .max_interleaved_tokens = 1 + below(40),
                           .max_running = 1 + below(12),
                           .max_waiting = 10000,
                           .double_cost_position = 1 + below(200)},
                          /*lookahead=*/seed % 2);
    for (int i = 0; i < 100; ++i) {
      // Few beginnings, so that many requests share pages.
      std::vector<TokenId> prompt(below(130), below(3));
      prompt.resize(prompt.size() + 1 + below(40), below(3));
      const RequestId id = simulation.Submit(
          Request({.prompt = prompt,
                   .generated = std::vector(below(2), 7),
                   .sampling = {.seed = uint64_t{random() % 2} << 40},
                   .max_tokens = 2 + below(100),
                   .stop_tokens = {below(100), below(100)},
                   .use_prefix_cache = below(8) > 0}));
      if (below(3) == 0) simulation.Cancel(id - below(5));
      for (int steps = below(20); steps > 0; --steps) {
        simulation.Step();
        for (const EngineOutput& output : simulation.outputs()) {
          cached_tokens += output.cached_tokens;
        }
      }
    }
    simulation.Drain();
    preemptions += simulation.scheduler().preemptions();
  }
  EXPECT_GT(preemptions, 50);
  EXPECT_GT(cached_tokens, 0);
}

TEST(SchedulerTest, EightRequestsOf200TokensFinishInACacheOf256) {
  SchedulerLimits limits = kRoomy;
  limits.pages = 256 / kPageTokens;
  Simulation simulation(limits);
  for (int i = 0; i < 8; ++i) simulation.Submit(Request(10, 190, i));
  simulation.Drain();
  EXPECT_GT(simulation.scheduler().preemptions(), 0);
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
  scheduler.Cancel(9);
  scheduler.Cancel(2);
  EXPECT_OK(scheduler.Submit(4, Request(1, 1)));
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
  StepResult second = {.tokens = {4, 5}, .logits = {{0.4F}, {0.5F}}};
  const std::vector<EngineOutput> outputs = scheduler.Commit(second);
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].id, 3);
  EXPECT_EQ(outputs[0].token, 5);
  EXPECT_THAT(outputs[0].logits, ElementsAre(0.5F));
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
      {{.prompt = {1}, .max_tokens = -1}, "max_tokens"}};
  for (const auto& [request, message] : cases) {
    EXPECT_THAT(ValidRequest::From(request, kVocabulary, kContext),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
  EXPECT_EQ(Request(10, 1000).max_length, kContext);
}

}  // namespace
}  // namespace lockstep
