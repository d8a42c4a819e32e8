// Writes a model's logits at every position of some texts. Each line of the
// input holds the token ids of one. The output is a line with the bytes that
// the weights take, then f32[positions, vocabulary].

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <memory>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/layouts.h"
#include "worker/shard.h"
#include "worker/sharding_plan.h"

ABSL_FLAG(std::string, model, "", "The model's folder. It must be dense.");
ABSL_FLAG(int, threads, 0, "Threads; 0 takes all cores.");
ABSL_FLAG(std::string, quantize, "none", "As for `lockstep serve`.");
ABSL_FLAG(std::string, kv_cache_dtype, "auto", "As for `lockstep serve`.");

namespace lockstep {
namespace {

constexpr int kMostTokens = 2048;
constexpr int kStepTokens = 128;

// Only a chunk's last token has logits, so each token is a chunk. They share
// their pages, and a step writes all its keys before it reads any.
StepPlan PlanFrom(int begin, std::span<const TokenId> text) {
  StepPlan plan;
  const int end = std::min<int>(begin + kStepTokens, std::ssize(text));
  for (int position = begin; position < end; ++position) {
    plan.chunks.push_back({.first_position = position,
                           .token_count = 1,
                           .samples = true,
                           .returns_logits = true});
    plan.tokens.push_back(text[position]);
    for (PageId page = 0; page < plan.chunks.back().page_count(); ++page) {
      plan.pages.push_back(page);
    }
  }
  return plan;
}

absl::Status WriteLogits(std::span<const TokenId> text, Shard& shard,
                         ops::Communicator& communicator) {
  if (text.size() > kMostTokens) {
    return Invalid("a text has more than %d tokens", kMostTokens);
  }
  for (int begin = 0; begin < std::ssize(text); begin += kStepTokens) {
    StepResult result;
    RETURN_IF_ERROR(shard.Start(PlanFrom(begin, text), communicator));
    RETURN_IF_ERROR(shard.Finish(communicator, result));
    for (const std::vector<float>& row : result.logits) {
      if (std::fwrite(row.data(), sizeof(float), row.size(), stdout) !=
          row.size()) {
        return absl::UnavailableError("the output cannot be written");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Run() {
  const EngineOptions options = {
      .model_folder = absl::GetFlag(FLAGS_model),
      .device = "cpu",
      .threads = absl::GetFlag(FLAGS_threads),
      .quantize = absl::GetFlag(FLAGS_quantize),
      .context = kMostTokens,
      .kv_cache_tokens = kMostTokens,
      .kv_cache_dtype = absl::GetFlag(FLAGS_kv_cache_dtype),
      .max_running = kStepTokens};
  ASSIGN_OR_RETURN(const auto shard, Shard::Load(options, 0, 1));
  ASSIGN_OR_RETURN(
      const ShardingPlan plan,
      PlanSharding(options.model_folder / "config.json", options, 1));
  std::puts(std::to_string(plan.all.weight_bytes).c_str());

  const std::unique_ptr<ops::Communicator> solo = ops::NewSoloCommunicator();
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    const std::vector<TokenId> text(std::istream_iterator<TokenId>(ids), {});
    RETURN_IF_ERROR(WriteLogits(text, *shard, *solo));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = lockstep::Run();
  if (!status.ok()) lockstep::LogError("%s", status.message());
  return status.ok() ? 0 : 1;
}
