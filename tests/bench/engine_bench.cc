// Times the engine in this process, as llama-bench times llama.cpp, and prints
// tokens a second as JSON, a line for each repeat. It suits a profiler too.

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <string>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "core/logging.h"
#include "tests/bench/engine_timer.h"
#include "worker/local_engine.h"

ABSL_FLAG(std::string, model, "", "The model's folder.");
ABSL_FLAG(bool, random_weights, false, "Run from config.json alone.");
ABSL_FLAG(int, threads, 0, "Threads; 0 takes all cores.");
ABSL_FLAG(std::string, quantize, "none", "As for `lockstep serve`.");
ABSL_FLAG(std::string, kv_cache_dtype, "auto", "As for `lockstep serve`.");
ABSL_FLAG(int, max_prefill_tokens, 0, "As for `lockstep serve`.");
ABSL_FLAG(int, prefill, 512, "Tokens of the timed prompt; 0 times none.");
ABSL_FLAG(int, decode, 64, "Tokens to time in each stream; 0 times none.");
ABSL_FLAG(int, depth, 0, "Tokens of context before the timed decode.");
ABSL_FLAG(int, streams, 1, "Streams that decode together.");
ABSL_FLAG(
    bool, one_request, false,
    "Decode on from the timed prompt, in place of --depth and --streams.");
ABSL_FLAG(int, repeats, 1, "Timed runs, after one to warm up.");
ABSL_FLAG(bool, on_demand, false,
          "In place of --repeats, run once for each line of standard input, "
          "which gives --prefill, --decode and --depth.");

namespace lockstep {
namespace {

constexpr int kMostWarmUpTokens = 512;

struct Work {
  int prefill = absl::GetFlag(FLAGS_prefill);
  int decode = absl::GetFlag(FLAGS_decode);
  int depth = absl::GetFlag(FLAGS_depth);
};

testing::EngineTimer::Speeds Measure(testing::EngineTimer& timer,
                                     const Work& work) {
  if (absl::GetFlag(FLAGS_one_request))
    return timer.PrefillThenDecode(work.prefill, work.decode);
  const int streams = absl::GetFlag(FLAGS_streams);
  return {work.prefill > 0 ? timer.Prefill(work.prefill) : 0,
          work.decode > 0 ? timer.Decode(work.decode, work.depth, streams) : 0};
}

void Print(testing::EngineTimer::Speeds speeds) {
  std::printf("{\"prefill\": %.2f, \"decode\": %.2f}\n", speeds.prefill,
              speeds.decode);
  std::fflush(stdout);
}

int Main() {
  const absl::StatusOr<std::unique_ptr<Engine>> engine = LoadLocalEngine(
      {.model_folder = absl::GetFlag(FLAGS_model),
       .random_weights = absl::GetFlag(FLAGS_random_weights),
       .threads = absl::GetFlag(FLAGS_threads),
       .quantize = absl::GetFlag(FLAGS_quantize),
       .speculate = "off",
       .kv_cache_dtype = absl::GetFlag(FLAGS_kv_cache_dtype),
       .max_prefill_tokens = absl::GetFlag(FLAGS_max_prefill_tokens)});
  if (!engine.ok()) {
    LogError("%s", engine.status().message());
    return 1;
  }
  testing::EngineTimer timer(**engine);
  Work work;
  timer.Prefill(std::clamp(work.prefill, 1, kMostWarmUpTokens));
  if (absl::GetFlag(FLAGS_on_demand)) {
    while (std::cin >> work.prefill >> work.decode >> work.depth) {
      Print(Measure(timer, work));
    }
    return 0;
  }
  for (int repeat = 0; repeat < absl::GetFlag(FLAGS_repeats); ++repeat) {
    Print(Measure(timer, work));
  }
  return 0;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  return lockstep::Main();
}
