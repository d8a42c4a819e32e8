#ifndef LOCKSTEP_TESTS_WORKER_TINY_ENGINE_H_
#define LOCKSTEP_TESTS_WORKER_TINY_ENGINE_H_

#include <future>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "core/engine.h"
#include "tests/support/status_matchers.h"
#include "worker/engine_options.h"

namespace lockstep::testing {

inline constexpr int kTinyVocabulary = 331;

using Outputs = std::vector<EngineOutput>;

inline EngineOptions TinyModel(const std::string& device = "cpu") {
  return {.model_folder = LOCKSTEP_SOURCE_DIR "/tests/data/tiny_models/qwen3",
          .device = device,
          .threads = 1,
          .kv_cache_tokens = 2048};
}

// Different for each `seed`.
inline std::vector<TokenId> TinyPrompt(int length, int seed) {
  std::vector<TokenId> prompt;
  prompt.reserve(length);
  for (int i = 0; i < length; ++i) {
    prompt.push_back((i * i * 7 + i + seed * 31) % kTinyVocabulary);
  }
  return prompt;
}

inline std::vector<TokenId> TokensOf(const Outputs& outputs) {
  std::vector<TokenId> tokens;
  tokens.reserve(outputs.size());
  for (const EngineOutput& output : outputs) tokens.push_back(output.token);
  return tokens;
}

// Submits `requests` at once, so that timing has no say in how they meet.
// `step_sizes` gets the number of outputs of each step.
inline std::vector<Outputs> RunTogether(
    Engine& engine, const std::vector<EngineRequest>& requests,
    std::vector<size_t>* step_sizes = nullptr) {
  std::vector<Outputs> answers(requests.size());
  size_t open = requests.size();
  std::promise<void> done;
  const auto session = engine.OpenSession([&](Outputs outputs) {
    if (step_sizes != nullptr) step_sizes->push_back(outputs.size());
    for (EngineOutput& output : outputs) {
      if (output.ends_request()) --open;
      answers[output.id].push_back(std::move(output));
    }
    if (open == 0) done.set_value();
  });
  std::vector<std::pair<RequestId, EngineRequest>> numbered;
  numbered.reserve(requests.size());
  for (const EngineRequest& request : requests) {
    numbered.emplace_back(numbered.size(), request);
  }
  session->SubmitAll(std::move(numbered));
  done.get_future().wait();
  return answers;
}

inline Outputs RunAlone(Engine& engine, const EngineRequest& request) {
  return RunTogether(engine, {request}).front();
}

inline void ExpectEqualAnswers(std::span<const EngineOutput> actual,
                               std::span<const EngineOutput> expected) {
  const auto fields = [](const EngineOutput& output) {
    return std::tie(output.token, output.finish_reason, output.forced,
                    output.logits, output.scores, output.prompt_scores);
  };
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_OK(actual[i].status);
    ASSERT_TRUE(fields(actual[i]) == fields(expected[i])) << "token " << i;
    ASSERT_EQ(actual[i].attention == nullptr, expected[i].attention == nullptr);
    ASSERT_TRUE(actual[i].attention == nullptr ||
                *actual[i].attention == *expected[i].attention);
  }
}

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_WORKER_TINY_ENGINE_H_
