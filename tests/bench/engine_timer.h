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
  explicit EngineTimer(Engine& engine)
      : client_(engine), token_(0, engine.info().vocab_size - 1) {}

  double Prefill(int tokens) {
    return tokens /
           Seconds({.prompt = FreshPrompt(tokens), .max_tokens = 1}, 1);
  }

  // The context comes from the prefix cache, so every step is of one token.
  double Decode(int tokens, int depth, int streams) {
    EngineRequest request = {.prompt = FreshPrompt(depth / 32 * 32 + 1),
                             .max_tokens = 1};
    Seconds(request, 1);
    request.max_tokens = tokens;
    return tokens * streams / Seconds(request, streams);
  }

 private:
  std::vector<TokenId> FreshPrompt(int length) {
    std::vector<TokenId> prompt(length);
    for (TokenId& id : prompt) id = token_(random_);
    return prompt;
  }

  double Seconds(EngineRequest request, int streams) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<RequestId> ids(streams);
    for (RequestId& id : ids) {
      id = client_.Submit(request);
      request.prompt.back() = token_(random_);
    }
    for (const RequestId id : ids) {
      CHECK(std::ssize(client_.Finish(id)) == request.max_tokens);
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                         start)
        .count();
  }

  EngineClient client_;
  std::mt19937 random_{std::random_device()()};
  std::uniform_int_distribution<TokenId> token_;
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_BENCH_ENGINE_TIMER_H_
