#ifndef LOCKSTEP_TESTS_BENCH_ENGINE_TIMER_H_
#define LOCKSTEP_TESTS_BENCH_ENGINE_TIMER_H_

#include <chrono>
#include <random>
#include <vector>

#include "core/logging.h"
#include "tests/support/engine_client.h"

namespace lockstep::testing {

// Measures an engine in tokens a second, on prompts that it has not seen.
class EngineTimer {
 public:
  struct Speeds {
    double prefill;
    double decode;
  };

  explicit EngineTimer(Engine& engine)
      : client_(engine), token_(0, engine.info().vocab_size - 1) {}

  double Prefill(int tokens) {
    return tokens /
           Seconds({.prompt = FreshPrompt(tokens), .max_tokens = 1}, 1);
  }

  // The context comes from the prefix cache, so every step is of one token.
  // Another run at the same depth finds it there still.
  double Decode(int tokens, int depth, int streams) {
    const int length = depth / 32 * 32 + 1;
    if (length > std::ssize(context_)) context_ = FreshPrompt(length);
    EngineRequest request = {
        .prompt = {context_.begin(), context_.begin() + length},
        .max_tokens = 1};
    request.prompt.back() = token_(random_);
    Seconds(request, 1);
    request.max_tokens = tokens;
    return tokens * streams / Seconds(request, streams);
  }

  // Both parts of one request, which owes nothing to the prefix cache.
  Speeds PrefillThenDecode(int prompt_tokens, int tokens) {
    const Clock::time_point start = Clock::now();
    const RequestId id = client_.Submit(
        {.prompt = FreshPrompt(prompt_tokens), .max_tokens = tokens + 1});
    client_.AwaitFirstOutput(id);
    const double prefill = prompt_tokens / SecondsSince(start);
    const Clock::time_point first_token = Clock::now();
    CHECK(std::ssize(client_.Finish(id)) == tokens + 1);
    return {prefill, tokens / SecondsSince(first_token)};
  }

 private:
  using Clock = std::chrono::steady_clock;

  static double SecondsSince(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  std::vector<TokenId> FreshPrompt(int length) {
    std::vector<TokenId> prompt(length);
    for (TokenId& id : prompt) id = token_(random_);
    return prompt;
  }

  double Seconds(EngineRequest request, int streams) {
    const Clock::time_point start = Clock::now();
    std::vector<RequestId> ids(streams);
    for (RequestId& id : ids) {
      id = client_.Submit(request);
      request.prompt.back() = token_(random_);
    }
    for (const RequestId id : ids) {
      CHECK(std::ssize(client_.Finish(id)) == request.max_tokens);
    }
    return SecondsSince(start);
  }

  EngineClient client_;
  std::vector<TokenId> context_;
  std::mt19937 random_{std::random_device()()};
  std::uniform_int_distribution<TokenId> token_;
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_BENCH_ENGINE_TIMER_H_
