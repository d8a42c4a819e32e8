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

// Stands for what penalties and biases do to a draw.
uint64_t Adjust(uint64_t history, std::span<const TokenId> penalized,
                std::span<const TokenBias> biases) {
  for (const TokenId token : penalized) history = Extend(history, token);
  for (const TokenBias& bias : biases) history = Extend(history, bias.token);
  return history;
}

TokenId NextToken(uint64_t history, const SamplingParams& sampling) {
  return static_cast<TokenId>(((history ^ sampling.seed) >> 33) % kVocabulary);
}

float ScoreOf(uint64_t history, TokenId token) {
  return static_cast<float>(Extend(history, token) >> 48);
}

// Stands for a model. A slot of its cache holds a hash of the tokens up to it,
// so a page that is wrong, stale or overwritten breaks the chain.
class HashModel {
 public:
  StepResult Run(StepPlan plan) {
    for (std::vector<TokenId>* tokens : {&plan.tokens, &plan.history}) {
      for (TokenId& token : *tokens) {
        if (token < 0) token = last_sampled_.at(-1 - token);
      }
    }
    StepResult result;
    Unread unread = {plan.tokens, plan.pages, plan.history, plan.biases};
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      const uint64_t history = Forward(chunk, unread, result);
      if (chunk.samples) Draw(chunk, history, unread, result);
    }
    last_sampled_ = result.tokens;
    return result;
  }

 private:
  struct Unread {
    std::span<const TokenId> tokens;
    std::span<const PageId> pages;
    std::span<const TokenId> history;
    std::span<const TokenBias> biases;
  };

  template <typename T>
  static std::span<const T> Read(std::span<const T>& unread, size_t count) {
    return std::exchange(unread, unread.subspan(count)).first(count);
  }

  uint64_t Forward(const StepPlan::Chunk& chunk, Unread& unread,
                   StepResult& result) {
    const auto tokens = Read(unread.tokens, chunk.token_count);
    const auto pages = Read(unread.pages, chunk.page_count());
    std::vector<float> keys;
    uint64_t history = 0;
    for (int position = 0; position < chunk.end_position(); ++position) {
      auto& [slot_token, slot_history] =
          slots_[pages[position / kPageTokens] * kPageTokens +
                 position % kPageTokens];
      const int row = position - chunk.first_position;
      if (row >= 0) {
        slot_token = tokens[row];
        slot_history = Extend(history, slot_token);
        keys.push_back(ScoreOf(history, slot_token));
      }
      history = Extend(history, slot_token);
      if (slot_history != history) ADD_FAILURE() << "bad slot " << position;
    }
    if (chunk.inspected_count() > 0) {
      result.attention.push_back({.head_dim = 1, .layers = {{.keys = {keys}}}});
    }
    keys.push_back(ScoreOf(history, chunk.next_token));
    for (int row = 1; row <= chunk.prompt_score_count(); ++row) {
      result.scores.push_back({keys[row]});
    }
    return history;
  }

  void Draw(const StepPlan::Chunk& chunk, uint64_t history, Unread& unread,
            StepResult& result) {
    std::vector<TokenBias>& biases = seats_[chunk.seat];
    if (chunk.sends_biases) {
      const auto sent = Read(unread.biases, chunk.bias_count);
      biases.assign(sent.begin(), sent.end());
    }
    result.tokens.push_back(NextToken(
        Adjust(history, Read(unread.history, chunk.history_count), biases),
        chunk.sampling));
    if (chunk.top_logprobs != StepPlan::kNone) {
      result.scores.push_back({ScoreOf(history, result.tokens.back())});
    }
    if (chunk.also_scored != StepPlan::kNone) {
      result.scores.push_back({ScoreOf(history, chunk.also_scored)});
    }
  }

  std::vector<TokenId> last_sampled_;
  std::vector<std::pair<TokenId, uint64_t>> slots_{64 * kPageTokens};
  std::map<int, std::vector<TokenBias>> seats_;
};

// What a request gets with no scheduler at all.
struct SoloRun {
  explicit SoloRun(ValidRequest valid)
      : request(std::move(valid)), tokens(request.tokens) {
    uint64_t history = 0;
    for (int position = 0; position < request.max_length; ++position) {
      const bool is_drawn = position == std::ssize(tokens);
      if (is_drawn) tokens.push_back(Draw(history));
      scores.push_back(ScoreOf(history, tokens[position]));
      history = Extend(history, tokens[position]);
      if (is_drawn && position >= request.min_length &&
          std::ranges::count(request.stop_tokens, tokens.back()) > 0) {
        break;
      }
    }
  }

  TokenId Draw(uint64_t history) {
    const size_t unpenalized = request.sampling.repeat_penalty == 1
                                   ? tokens.size()
                                   : request.prompt_length;
    const bool is_early = std::ssize(tokens) < request.min_length;
    const TokenId token =
        request.thinking.must_close()
            ? request.thinking.close()
            : NextToken(
                  Adjust(history, std::span(tokens).subspan(unpenalized),
                         is_early ? request.early_biases : request.biases),
                  request.sampling);
    request.thinking.Take(token);
    return token;
  }

  ValidRequest request;
  std::vector<TokenId> tokens;  // The prompt's too.
  std::vector<float> scores;    // Of each token, which is also its key.
  int next_position = static_cast<int>(tokens.size());
};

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
    open_.emplace(last_id_, request);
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
    EXPECT_LE(plan.Total(&StepPlan::Chunk::samples) +
                  plan.Total(&StepPlan::Chunk::prompt_score_count),
              limits_.max_running + limits_.extra_logit_rows);
    EXPECT_LE(plan.Total(&StepPlan::Chunk::inspected_count),
              limits_.max_inspected_tokens);
    EXPECT_LE(plan.history.size(), limits_.pages * kPageTokens);
    if (!plan.empty()) results_.push(model_.Run(plan));
    outputs_.clear();
    if (results_.size() > (plan.empty() ? 0 : lookahead_)) {
      outputs_ = scheduler_.Commit(results_.front());
      results_.pop();
    }
    for (const EngineOutput& output : outputs_) Check(output);
    const PagePool::Census census = scheduler_.pool().TakeCensus();
    EXPECT_EQ(census.leased + census.cached + census.free, limits_.pages);
    EXPECT_EQ(scheduler_.pool().cached(), census.cached);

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
  static void CheckPrompt(const EngineOutput& output, const SoloRun& solo) {
    const bool is_first = output.position == solo.request.prompt_length;
    const auto prompt =
        std::span(solo.scores).first(solo.request.prompt_length);
    ASSERT_EQ(output.prompt_scores.size(),
              is_first && solo.request.prompt_logprobs ? prompt.size() - 1 : 0);
    EXPECT_TRUE(std::ranges::equal(
        output.prompt_scores, prompt.subspan(1, output.prompt_scores.size()),
        {}, &TokenScores::logprob));
    ASSERT_EQ(output.attention != nullptr,
              is_first && solo.request.attention != AttentionParts::kNone);
    EXPECT_TRUE(
        output.attention == nullptr ||
        std::ranges::equal(output.attention->layers[0].keys[0], prompt));
  }

  void Check(const EngineOutput& output) {
    ASSERT_TRUE(open_.contains(output.id));
    SoloRun& solo = open_.at(output.id);
    ASSERT_EQ(output.position, solo.next_position++);
    ASSERT_EQ(output.token, solo.tokens[output.position]);
    if (solo.request.logprobs) {
      EXPECT_TRUE(output.scores == TokenScores{solo.scores[output.position]});
    }
    CheckPrompt(output, solo);
    const bool is_last = solo.next_position == std::ssize(solo.tokens);
    EXPECT_EQ(output.ends_request(), is_last);
    if (is_last) open_.erase(output.id);
  }

  const SchedulerLimits limits_;
  const size_t lookahead_;
  std::queue<StepResult> results_;  // Of the uncommitted steps.
  Scheduler scheduler_;
  HashModel model_;
  std::map<RequestId, SoloRun> open_;
  std::vector<EngineOutput> outputs_;
  RequestId last_id_ = 0;
};

constexpr SchedulerLimits kRoomy = {.pages = 64,
                                    .max_prefill_tokens = 100,
                                    .max_interleaved_tokens = 16,
                                    .max_running = 8,
                                    .max_waiting = 10000};

ValidRequest RandomRequest(std::mt19937& random) {
  const auto below = [&](int n) { return static_cast<int>(random() % n); };
  // Few beginnings, so that many requests share pages.
  std::vector<TokenId> prompt(below(130), below(3));
  prompt.resize(prompt.size() + 1 + below(40), below(3));
  EngineRequest request = {.prompt = prompt,
                           .generated = std::vector(below(2), 7),
                           .sampling = {.seed = uint64_t{random() % 2} << 40},
                           .max_tokens = 2 + below(100),
                           .stop_tokens = {below(100), below(100)},
                           .use_prefix_cache = below(8) > 0};
  if (below(2) == 0) return Request(request);
  request.sampling.repeat_penalty = static_cast<float>(1 + below(2));
  request.logit_bias.resize(below(2), {below(kVocabulary), 1});
  request.min_tokens = below(2) * below(20);
  request.thinking = {below(5), 5, below(6), below(2) == 0};
  if (below(2) == 0) request.logprobs = 0;
  if (request.generated.empty()) {
    if (below(2) == 0) request.prompt_logprobs = 0;
    if (below(2) == 0) request.attention = AttentionParts::kKeys;
  }
  return Request(request);
}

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
                           .double_cost_position = 1 + below(200),
                           .extra_logit_rows = below(30),
                           .max_inspected_tokens = 1 + below(60)},
                          /*lookahead=*/seed % 2);
    for (int i = 0; i < 100; ++i) {
      const RequestId id = simulation.Submit(RandomRequest(random));
      if (below(3) == 0) simulation.Cancel(id - below(5));
      for (int steps = below(20); steps > 0; --steps) {
        simulation.Step();
        for (const EngineOutput& output : simulation.outputs()) {
          cached_tokens += output.cached_tokens;
        }
      }
    }
    simulation.Drain();
    preemptions += simulation.scheduler().totals().preemptions;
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
}  // namespace lockstep
