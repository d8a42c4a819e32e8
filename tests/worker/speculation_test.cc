// Speculation changes no bit, on the CPU and on a simulated GPU.

#include "telemetry/exposition.h"
#include "tests/support/temp_folder.h"
#include "tests/worker/thread_group.h"
#include "tests/worker/tiny_engine.h"

namespace lockstep::testing {
namespace {

// Of all engines that live.
int CountOfGuesses(const std::string& kind) {
  const std::string page = telemetry::RenderMetrics();
  const std::string name = "\nlockstep_speculation_" + kind + "_tokens_total ";
  return std::stoi(page.substr(page.find(name) + name.size()));
}

// Whatever the model, they mostly draw the token that ends their prompt, and
// now and then another. So guesses are often right, and often wrong.
std::vector<EngineRequest> RepetitiveRequests(int prompt_length,
                                              int max_tokens) {
  std::vector<EngineRequest> requests = {
      {.logprobs = 2},
      {.sampling = {.repeat_penalty = 1.01F,
                    .presence_penalty = 1,
                    .frequency_penalty = 0.5F}},
      {.thinking = {300, 301, 5, /*starts_open=*/true}, .logprobs = 0},
      {.stop_tokens = {6}, .min_tokens = max_tokens / 2}};
  uint64_t seed = 0;
  for (EngineRequest& request : requests) {
    request.prompt = TinyPrompt(prompt_length - 20, static_cast<int>(++seed));
    request.prompt.resize(prompt_length, 5);
    request.sampling.temperature = 20;
    request.sampling.top_k = 2;
    request.sampling.seed = seed;
    request.logit_bias = {{5, 100}, {6, 60}};
    request.max_tokens = max_tokens;
    request.want_logits = true;
  }
  return requests;
}

std::vector<Outputs> AnswersWithoutDrafts(
    EngineOptions options, const std::vector<EngineRequest>& requests) {
  options.speculate = "off";
  const auto engine = LoadLocalEngine(options).value();
  std::vector<Outputs> answers = RunTogether(*engine, requests);
  EXPECT_EQ(CountOfGuesses("drafted"), 0);
  return answers;
}

void ExpectTheSameWithDrafts(Engine& engine,
                             const std::vector<EngineRequest>& requests,
                             const std::vector<Outputs>& expected) {
  const std::vector<Outputs> answers = RunTogether(engine, requests);
  for (size_t i = 0; i < answers.size(); ++i) {
    SCOPED_TRACE(i);
    ExpectEqualAnswers(answers[i], expected[i]);
  }
  EXPECT_GT(CountOfGuesses("accepted"), 0);
  EXPECT_GT(CountOfGuesses("drafted"), CountOfGuesses("accepted"));
}

TEST(SpeculationTest, ChangesNoBitOnAnyNumberOfRanks) {
  for (const char* family : {"qwen3", "gemma3", "gpt2"}) {
    EngineOptions options = TinyModel();
    options.model_folder.replace_filename(family);
    const auto requests = RepetitiveRequests(25, 60);
    const auto expected = AnswersWithoutDrafts(options, requests);
    for (const int ranks : {1, 2, 3}) {
      SCOPED_TRACE(absl::StrFormat("%s on %d ranks", family, ranks));
      ExpectTheSameWithDrafts(ThreadGroup(options, ranks).engine(), requests,
                              expected);
    }
  }
}

TEST(SpeculationTest, ChangesNoBitWithAnyFormatOrWithExperts) {
  std::vector<EngineOptions> variants(3, TinyModel());
  variants[0].quantize = "int8";
  variants[1].quantize = "int4";
  variants[1].kv_cache_dtype = "int8";
  variants[2].model_folder.replace_filename("qwen3_moe");
  const std::vector requests = {RepetitiveRequests(25, 60).front()};
  for (const EngineOptions& options : variants) {
    const auto expected = AnswersWithoutDrafts(options, requests);
    ExpectTheSameWithDrafts(*LoadLocalEngine(options).value(), requests,
                            expected);
  }
}

TEST(SpeculationTest, LeavesPagesThatPreemptedAndLaterRequestsCanUse) {
  EngineOptions options = TinyModel();
  options.kv_cache_tokens = 160;
  const auto requests = RepetitiveRequests(25, 100);
  const auto expected = AnswersWithoutDrafts(options, requests);
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(options));
  ExpectTheSameWithDrafts(*engine, requests, expected);

  EngineRequest request = requests[0];
  ExpectEqualAnswers(RunAlone(*engine, request), expected[0]);
  const std::vector<TokenId> answer = TokensOf(expected[0]);
  request.prompt.insert(request.prompt.end(), answer.begin(), answer.end() - 1);
  request.max_tokens = 1;
  const Outputs last = RunAlone(*engine, request);
  EXPECT_EQ(last[0].cached_tokens, 96);
  ExpectEqualAnswers(last, std::span(expected[0]).last(1));
}

TEST(SpeculationTest, LeavesNoPooledKeyOfAWrongGuess) {
  const TempFolder folder;
  folder.Write("config.json", R"({
    "model_type": "minicpm_sala", "vocab_size": 331, "hidden_size": 32,
    "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "max_position_embeddings": 512,
    "mixer_types": ["minicpm4", "minicpm4"],
    "sparse_config": {"block_size": 32, "dense_len": 140, "init_blocks": 1,
      "kernel_size": 8, "kernel_stride": 4, "topk": 3, "window_size": 32}})");
  EngineOptions options = TinyModel();
  options.model_folder = folder.path();
  options.random_weights = true;
  const std::vector requests = {RepetitiveRequests(25, 300).front()};
  const auto expected = AnswersWithoutDrafts(options, requests);
  ExpectTheSameWithDrafts(*LoadLocalEngine(options).value(), requests,
                          expected);
}

#ifdef LOCKSTEP_SIMULATES_GPUS
TEST(SpeculationTest, ChangesNoBitOnAGpu) {
  const EngineOptions options = TinyModel("cuda");
  std::vector<EngineRequest> requests = RepetitiveRequests(21, 14);
  requests = {requests[1], requests[2]};
  const auto expected = AnswersWithoutDrafts(options, requests);
  ExpectTheSameWithDrafts(*LoadLocalEngine(options).value(), requests,
                          expected);
}
#endif

}  // namespace
}  // namespace lockstep::testing
