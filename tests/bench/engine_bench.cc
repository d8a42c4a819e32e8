// Times the engine in this process, as llama-bench times llama.cpp, and prints
// tokens a second as JSON, a line for each repeat. It suits a profiler too.

#include <chrono>
#include <cstdio>
#include <random>
#include <string>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "core/logging.h"
#include "tests/support/engine_client.h"
#include "worker/local_engine.h"

ABSL_FLAG(std::string, model, "", "The model's folder.");
ABSL_FLAG(bool, random_weights, false, "Run from config.json alone.");
ABSL_FLAG(int, threads, 0, "Threads; 0 takes all cores.");
ABSL_FLAG(int, prefill, 512, "Tokens of the timed prompt.");
ABSL_FLAG(int, decode, 64, "Tokens to time in each stream.");
ABSL_FLAG(int, depth, 0, "Tokens of context before the timed decode.");
ABSL_FLAG(int, streams, 1, "Streams that decode together.");
ABSL_FLAG(int, repeats, 1, "Timed runs, after one to warm up.");

namespace lockstep {
namespace {

class Timer {
 public:
  explicit Timer(Engine& engine)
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

  testing::EngineClient client_;
  std::mt19937 random_{std::random_device()()};
  std::uniform_int_distribution<TokenId> token_;
};

int Main() {
  const absl::StatusOr<std::unique_ptr<Engine>> engine =
      LoadLocalEngine({.model_folder = absl::GetFlag(FLAGS_model),
                       .random_weights = absl::GetFlag(FLAGS_random_weights),
                       .threads = absl::GetFlag(FLAGS_threads)});
  if (!engine.ok()) {
    LogError("%s", engine.status().message());
    return 1;
  }
  Timer timer(**engine);
  timer.Prefill(absl::GetFlag(FLAGS_prefill));
  for (int repeat = 0; repeat < absl::GetFlag(FLAGS_repeats); ++repeat) {
    const double prefill = timer.Prefill(absl::GetFlag(FLAGS_prefill));
    const double decode =
        timer.Decode(absl::GetFlag(FLAGS_decode), absl::GetFlag(FLAGS_depth),
                     absl::GetFlag(FLAGS_streams));
    std::printf("{\"prefill\": %.2f, \"decode\": %.2f}\n", prefill, decode);
  }
  return 0;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  return lockstep::Main();
}
