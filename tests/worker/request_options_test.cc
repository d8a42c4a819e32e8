// What a request can ask for, on the CPU and on a simulated GPU.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/base/sample.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"
#include "tests/worker/thread_group.h"
#include "tests/worker/tiny_engine.h"
#include "worker/local_engine.h"

namespace lockstep::testing {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr TokenId kOpenThought = 300;
constexpr TokenId kCloseThought = 301;

std::vector<float> AdjustNaively(const EngineRequest& request,
                                 const std::vector<TokenId>& generated,
                                 std::vector<float> logits) {
  for (const auto& [token, bias] : request.logit_bias) logits[token] += bias;
  const SamplingParams& sampling = request.sampling;
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    const auto count = static_cast<float>(std::ranges::count(generated, token));
    if (count == 0) continue;
    float& logit = logits[token];
    logit = logit > 0 ? logit / sampling.repeat_penalty
                      : logit * sampling.repeat_penalty;
    logit -= sampling.presence_penalty + count * sampling.frequency_penalty;
  }
  if (std::ssize(generated) < request.min_tokens) {
    for (const TokenId token : request.stop_tokens) logits[token] = kBanned;
  }
  return logits;
}

// Min-p is applied here, and the reference operator draws among what is left.
TokenId DrawNaively(std::vector<float> logits, const SamplingParams& sampling,
                    int32_t position) {
  const float best = std::ranges::max(logits);
  for (float& logit : logits) {
    if (std::exp((logit - best) / sampling.temperature) < sampling.min_p) {
      logit = kBanned;
    }
  }
  const ops::Geometry real(ops::DType::kF32, {1});
  const ops::Geometry integer(ops::DType::kI32, {1});
  const float no_min_p = 0;
  TokenId token = -1;
  EXPECT_OK(ops::Sample::Call(
      {}, {ops::kReferenceSlot},
      {logits.data(), {ops::DType::kF32, {1, std::ssize(logits)}}},
      {{&sampling.temperature, real},
       {&sampling.top_k, integer},
       {&sampling.top_p, real},
       {&no_min_p, real},
       {&sampling.seed, {ops::DType::kI32, {1, 2}}},
       {&position, integer}},
      {&token, integer}));
  return token;
}

bool HasOverthought(const ThinkingBudget& budget,
                    const std::vector<TokenId>& generated) {
  bool thinking = budget.starts_open;
  int thoughts = 0;
  for (const TokenId token : generated) {
    const bool is_marker = token == budget.open || token == budget.close;
    if (is_marker) thinking = token == budget.open;
    if (thinking && !is_marker) ++thoughts;
  }
  return budget.tokens > 0 && thinking && thoughts >= budget.tokens;
}

void ExpectLogSoftmax(const TokenScores& scores, TokenId token, int top_count,
                      const std::vector<float>& logits) {
  double mass = 0;
  for (const float logit : logits) mass += std::exp(double{logit});
  EXPECT_NEAR(scores.logprob, logits[token] - std::log(mass), 1e-5);
  std::vector<TokenId> ranked(logits.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, std::greater(),
                           [&](TokenId id) { return logits[id]; });
  ASSERT_EQ(scores.top.size(), top_count);
  for (int i = 0; i < top_count; ++i) {
    EXPECT_EQ(scores.top[i].token, ranked[i]);
    EXPECT_NEAR(scores.top[i].logprob, logits[ranked[i]] - std::log(mass),
                1e-5);
  }
}

void ExpectFollowsFromTheRawLogits(const EngineRequest& request,
                                   const Outputs& outputs) {
  std::vector<TokenId> generated;
  for (const EngineOutput& output : outputs) {
    SCOPED_TRACE(generated.size());
    ASSERT_OK(output.status);
    const bool forced = HasOverthought(request.thinking, generated);
    EXPECT_EQ(output.forced, forced);
    ASSERT_EQ(
        output.token,
        forced ? request.thinking.close
               : DrawNaively(AdjustNaively(request, generated, output.logits),
                             request.sampling, output.position));
    ASSERT_EQ(output.scores.has_value(), request.logprobs.has_value());
    if (output.scores && request.logprobs) {
      ExpectLogSoftmax(*output.scores, output.token, *request.logprobs,
                       output.logits);
    }
    generated.push_back(output.token);
  }
}

// Their biases are strong enough to be sure that each option has an effect.
std::vector<EngineRequest> RequestsWithEveryOption() {
  std::vector<EngineRequest> requests = {
      {.prompt = TinyPrompt(29, 0),
       .sampling = {.repeat_penalty = 2},
       .logit_bias = {{5, 4}, {6, 5}}},
      {.prompt = TinyPrompt(29, 0), .logprobs = 0},
      {.prompt = TinyPrompt(28, 1),
       .sampling = {.temperature = 0.8F,
                    .seed = 1,
                    .min_p = 0.2F,
                    .presence_penalty = 1,
                    .frequency_penalty = 1.5F},
       .logit_bias = {{9, 9}, {3, 8}, {4, kBanned}},
       .logprobs = 20},
      {.prompt = TinyPrompt(1, 2),
       .stop_tokens = {7, 8, 7},
       .logit_bias = {{7, 50}, {2, 1}},
       .min_tokens = 4,
       .attention = AttentionParts::kKeys},
      // It opens a thought whenever it may, the last with nothing left to
      // spend.
      {.prompt = TinyPrompt(3, 3),
       .sampling = {.frequency_penalty = 12},
       .logit_bias =
           {{kOpenThought, 30}, {1, 24}, {2, 23}, {kCloseThought, kBanned}},
       .thinking = {kOpenThought, kCloseThought, 2},
       .logprobs = 2},
      {.prompt = TinyPrompt(4, 4),
       .sampling = {.temperature = 1, .top_k = 40, .seed = 2},
       .thinking = {kOpenThought, kCloseThought, 3, /*starts_open=*/true}},
      {.prompt = TinyPrompt(40, 0), .logprobs = 1, .prompt_logprobs = 3},
      {.prompt = TinyPrompt(45, 0),
       .prompt_logprobs = 0,
       .attention = AttentionParts::kKeysAndQueries}};
  for (EngineRequest& request : requests) {
    request.max_tokens = 8;
    request.want_logits = true;
  }
  return requests;
}

// Has requests, and what each gives alone.
class RequestOptions : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(engine_, LoadLocalEngine(options_));
    ASSERT_EQ(engine_->info().device, GetParam());
    for (EngineRequest request : requests_) {
      request.use_prefix_cache = false;
      alone_.push_back(RunAlone(*engine_, request));
    }
  }

  std::vector<size_t> InOrder() const {
    std::vector<size_t> order(requests_.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  std::vector<Outputs> ExpectTheSameTogether(Engine& engine,
                                             const std::vector<size_t>& order) {
    std::vector<EngineRequest> requests;
    requests.reserve(order.size());
    for (const size_t index : order) requests.push_back(requests_[index]);
    std::vector<Outputs> answers = RunTogether(engine, requests);
    for (size_t i = 0; i < order.size(); ++i) {
      SCOPED_TRACE(order[i]);
      ExpectEqualAnswers(answers[i], alone_[order[i]]);
    }
    return answers;
  }

  void ExpectThemToFollowFromTheRawLogits();
  void ExpectTheSameInEitherOrderAndFromAWarmCache();
  void ExpectTheSameInSmallChunksAndAfterPreemption();
  void ExpectTheSameWhenResumed();
  void ExpectTheSameScoresByPrefill();

  EngineOptions options_ = TinyModel(GetParam());
  std::unique_ptr<Engine> engine_;
  std::vector<EngineRequest> requests_ = RequestsWithEveryOption();
  std::vector<Outputs> alone_;
};

void RequestOptions::ExpectThemToFollowFromTheRawLogits() {
  for (size_t i = 0; i < requests_.size(); ++i) {
    SCOPED_TRACE(i);
    ExpectFollowsFromTheRawLogits(requests_[i], alone_[i]);
  }
  EXPECT_EQ(alone_[0][0].logits, alone_[1][0].logits);
  EXPECT_EQ(alone_[3].size(), 5);
  EXPECT_EQ(alone_[3].back().finish_reason, FinishReason::kStop);
  EXPECT_GE(std::ranges::count(alone_[4], true, &EngineOutput::forced), 2);
  EXPECT_TRUE(alone_[5][3].forced);

  const AttentionSnapshot& keys_only = *alone_[3][0].attention;
  EXPECT_EQ(keys_only.model_type, "qwen3");
  EXPECT_EQ(keys_only.num_query_heads, 0);
  EXPECT_EQ(keys_only.layers.at(1).keys.at(2).size(), 38);
  EXPECT_TRUE(keys_only.layers[1].queries.empty());
  EXPECT_EQ(alone_[7][0].attention->seq_len, 45);
  EXPECT_EQ(alone_[7][0].attention->layers.at(1).queries.at(5).size(), 45 * 38);
}

void RequestOptions::ExpectTheSameInEitherOrderAndFromAWarmCache() {
  std::vector<size_t> order = InOrder();
  ExpectTheSameTogether(*engine_, order);
  std::ranges::reverse(order);
  // A scored or inspected prompt is computed even so.
  for (const Outputs& answer : ExpectTheSameTogether(*engine_, order)) {
    EXPECT_EQ(answer[0].cached_tokens, 0);
  }
  EngineRequest warm = requests_[6];
  warm.prompt_logprobs.reset();
  Outputs answer = RunAlone(*engine_, warm);
  EXPECT_EQ(answer[0].cached_tokens, 32);
  answer[0].prompt_scores = alone_[6][0].prompt_scores;
  ExpectEqualAnswers(answer, alone_[6]);
}

void RequestOptions::ExpectTheSameInSmallChunksAndAfterPreemption() {
  options_.kv_cache_tokens = 96;
  options_.max_prefill_tokens = 7;
  options_.max_running = 3;
  ASSERT_OK_AND_ASSIGN(engine_, LoadLocalEngine(options_));
  // The first outgrows its page while the second's prompt is half done.
  ExpectTheSameTogether(*engine_, {0, 7, 2, 4});
}

void RequestOptions::ExpectTheSameWhenResumed() {
  for (const auto& [index, cut] :
       {std::pair(2, 5), {3, 3}, {3, 4}, {4, 3}, {4, 4}, {5, 3}}) {
    SCOPED_TRACE(absl::StrFormat("request %d after %d", index, cut));
    EngineRequest request = requests_[index];
    request.attention = AttentionParts::kNone;
    request.generated = TokensOf(alone_[index]);
    request.generated.resize(cut);
    ExpectEqualAnswers(RunAlone(*engine_, request),
                       std::span(alone_[index]).subspan(cut));
  }
}

void RequestOptions::ExpectTheSameScoresByPrefill() {
  EngineRequest request = requests_[2];
  const size_t first = request.prompt.size() - 1;
  for (const TokenId token : TokensOf(alone_[2]))
    request.prompt.push_back(token);
  request.prompt_logprobs = request.logprobs;
  request.max_tokens = 1;
  const auto scores = RunAlone(*engine_, request)[0].prompt_scores;
  ASSERT_EQ(scores.size(), request.prompt.size() - 1);
  for (size_t i = 0; i < alone_[2].size(); ++i) {
    EXPECT_TRUE(scores[first + i] == alone_[2][i].scores) << i;
  }
}

// One test, since the answers alone are slow to make on a simulated GPU.
TEST_P(RequestOptions, AreHonouredWithTheSameBitsHoweverTheyRun) {
  ASSERT_NO_FATAL_FAILURE(ExpectThemToFollowFromTheRawLogits());
  ExpectTheSameWhenResumed();
  ExpectTheSameScoresByPrefill();
  ExpectTheSameInEitherOrderAndFromAWarmCache();
  ExpectTheSameInSmallChunksAndAfterPreemption();
}

INSTANTIATE_TEST_SUITE_P(Cpu, RequestOptions, ::testing::Values("cpu"));
#ifdef LOCKSTEP_SIMULATES_GPUS
INSTANTIATE_TEST_SUITE_P(Gpu, RequestOptions, ::testing::Values("cuda"));
#endif

using RequestOptionsOnRanks = RequestOptions;

// On four ranks and on five, some hold the same KV head.
TEST_P(RequestOptionsOnRanks, AreTheSame) {
  for (const int size : {2, 4, 5}) {
    ThreadGroup group(options_, size);
    const std::vector<Outputs> answers =
        ExpectTheSameTogether(group.engine(), InOrder());
    EXPECT_GT(answers[0][0].memory.active_bytes,
              alone_[0][0].memory.active_bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, RequestOptionsOnRanks, ::testing::Values("cpu"));

TEST(LargePlanTest, Each256RowsKeepTheirOwnThousandsOfBiases) {
  constexpr int kRows = 256;
  constexpr int kBans = 2000;
  const TempFolder folder;
  folder.Write("config.json", R"({
    "model_type": "llama", "vocab_size": 2001, "hidden_size": 8,
    "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2,
    "max_position_embeddings": 64})");
  ThreadGroup group({.model_folder = folder.path(),
                     .random_weights = true,
                     .device = "cpu",
                     .threads = 1,
                     .max_prefill_tokens = kRows,
                     .max_running = kRows},
                    2);
  std::vector<EngineRequest> requests(kRows, {.prompt = {1}, .max_tokens = 2});
  for (int row = 0; row < kRows; ++row) {
    for (int i = 0; i < kBans; ++i) {
      requests[row].logit_bias.push_back({i < row ? i : i + 1, kBanned});
    }
  }
  std::vector<size_t> step_sizes;
  const auto answers = RunTogether(group.engine(), requests, &step_sizes);
  EXPECT_THAT(step_sizes, ::testing::ElementsAre(kRows, kRows));
  for (int row = 0; row < kRows; ++row) {
    ASSERT_THAT(TokensOf(answers[row]), ::testing::ElementsAre(row, row));
  }
}

}  // namespace
}  // namespace lockstep::testing
