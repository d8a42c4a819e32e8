#ifndef LOCKSTEP_TESTS_WORKER_SCHEDULER_SIMULATION_H_
#define LOCKSTEP_TESTS_WORKER_SCHEDULER_SIMULATION_H_

#include <map>
#include <queue>
#include <random>

#include "absl/functional/function_ref.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/hash_model.h"
#include "worker/scheduler.h"

namespace lockstep::simulated {

inline constexpr int kContext = 256;

// What a request gets with no scheduler at all.
struct SoloRun {
  explicit SoloRun(ValidRequest valid)
      : request(std::move(valid)), tokens(request.tokens) {
    for (const PlacedImage& image : request.images) {
      std::fill(tokens.begin() + image.begin, tokens.begin() + image.end,
                TokenOfImage(image.pixels->rgb()) + image.end);
    }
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
                  static_cast<int>(tokens.size()), request.sampling);
    request.thinking.Take(token);
    return token;
  }

  ValidRequest request;
  std::vector<TokenId> tokens;  // The prompt's too.
  std::vector<float> scores;    // Of each token, which is also its key.
  int next_position = static_cast<int>(tokens.size());
};

inline ValidRequest Request(EngineRequest request, int context = kContext,
                            const std::optional<ImageFormat>& format = {}) {
  return ValidRequest::From(std::move(request), kVocabulary, context, format)
      .value();
}

inline ValidRequest Request(int prompt_length, int max_tokens,
                            TokenId fill = 1) {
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
    for (const PlacedImage& image : request.images) {
      image_tokens_ = image.end - image.begin;
    }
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
    EXPECT_LE(std::ssize(plan.tokens),
              std::max(limits_.max_prefill_tokens, image_tokens_) +
                  limits_.max_running);
    EXPECT_LE(plan.chunks.size(), limits_.max_running);
    EXPECT_LE(plan.Total(&StepPlan::Chunk::draw_count) +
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
    Audit(plan);

    std::vector<int> sizes;
    sizes.reserve(plan.chunks.size());
    for (const auto& chunk : plan.chunks) sizes.push_back(chunk.token_count);
    return sizes;
  }

  void Drain() {
    while (!open_.empty() && !::testing::Test::HasFailure()) Step();
    EXPECT_TRUE(scheduler_.idle());
    EXPECT_EQ(scheduler_.pool().TakeCensus().leased, 0);
    EXPECT_EQ(scheduler_.states().TakeCensus().held, 0);
  }

  // Runs `request` to its end. Returns how many prompt tokens were cached.
  int CachedTokensOf(const ValidRequest& request) {
    Submit(request);
    Drain();
    return outputs_.at(0).cached_tokens;
  }

  // The tokens of a request that is open, with those that it has yet to draw.
  std::vector<TokenId> WholeText(RequestId id) const {
    return open_.at(id).tokens;
  }

  Scheduler& scheduler() { return scheduler_; }
  const std::vector<EngineOutput>& outputs() const { return outputs_; }

 private:
  void Audit(const StepPlan& plan) const {
    const PagePool::Census pages = scheduler_.pool().TakeCensus();
    EXPECT_EQ(pages.leased + pages.cached + pages.free, limits_.pages);
    EXPECT_EQ(scheduler_.pool().cached(), pages.cached);
    const StatePool::Census slots = scheduler_.states().TakeCensus();
    EXPECT_EQ(slots.held + slots.cached + slots.free, limits_.state_slots);
    // A snapshot does not outlive its page.
    EXPECT_LE(slots.cached, pages.leased + pages.cached);
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      EXPECT_EQ(chunk.target_slot >= 0, limits_.state_slots > 0);
      EXPECT_LT(chunk.target_slot, limits_.state_slots);
    }
  }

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
  int image_tokens_ = 0;
};

inline constexpr SchedulerLimits kRoomy = {.pages = 64,
                                           .max_prefill_tokens = 100,
                                           .max_interleaved_tokens = 16,
                                           .max_running = 8,
                                           .max_waiting = 10000};

inline EngineRequest RandomRequest(std::mt19937& random) {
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
  if (below(2) == 0) return request;
  request.sampling.repeat_penalty = static_cast<float>(1 + below(2));
  request.logit_bias.resize(below(2), {below(kVocabulary), 1});
  request.min_tokens = below(2) * below(20);
  request.thinking = {below(5), 5, below(6), below(2) == 0};
  if (below(2) == 0) request.logprobs = 0;
  if (request.generated.empty()) {
    if (below(2) == 0) request.prompt_logprobs = 0;
    if (below(2) == 0) request.attention = AttentionParts::kKeys;
  }
  return request;
}

// For each seed: random limits, which `amend` may change, and requests from
// `make` that come and are cancelled at random. Sums up some of the totals.
inline SchedulerTotals RunMixedLoads(
    unsigned seeds,
    absl::FunctionRef<void(SchedulerLimits&, std::mt19937&)> amend,
    absl::FunctionRef<ValidRequest(std::mt19937&)> make) {
  SchedulerTotals sum;
  for (unsigned seed = 0; seed < seeds && !::testing::Test::HasFailure();
       ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int n) { return static_cast<int>(random() % n); };
    SchedulerLimits limits = {.pages = 8 + below(20),
                              .max_prefill_tokens = 1 + below(120),
                              .max_interleaved_tokens = 1 + below(40),
                              .max_running = 1 + below(12),
                              .max_waiting = 10000,
                              .double_cost_position = 1 + below(200),
                              .extra_logit_rows = below(30),
                              .max_inspected_tokens = 1 + below(60)};
    amend(limits, random);
    Simulation simulation(limits, /*lookahead=*/seed % 2);
    for (int i = 0; i < 100; ++i) {
      const RequestId id = simulation.Submit(make(random));
      if (below(3) == 0) simulation.Cancel(id - below(5));
      for (int steps = below(20); steps > 0; --steps) simulation.Step();
    }
    simulation.Drain();
    const SchedulerTotals& totals = simulation.scheduler().totals();
    sum.preemptions += totals.preemptions;
    sum.hit_tokens += totals.hit_tokens;
    sum.drafted_tokens += totals.drafted_tokens;
    sum.accepted_tokens += totals.accepted_tokens;
  }
  return sum;
}

}  // namespace lockstep::simulated

#endif  // LOCKSTEP_TESTS_WORKER_SCHEDULER_SIMULATION_H_
