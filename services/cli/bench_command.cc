#include "services/cli/bench_command.h"

#include <sys/resource.h>

#include <array>
#include <cmath>
#include <iostream>
#include <memory>
#include <random>
#include <string>
#include <utility>

#include "absl/flags/flag.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/access_flags.h"
#include "services/cli/bench/report.h"
#include "services/cli/bench/target.h"
#include "services/cli/bench/workload.h"
#include "services/cli/client_flags.h"
#include "services/cli/flags.h"
#include "worker/option_checks.h"

ABSL_FLAG(std::string, url, "",
          "Call the OpenAI API there, such as http://127.0.0.1:8000, in place "
          "of gRPC");
ABSL_FLAG(bool, json, false, "Print the report as JSON");
ABSL_FLAG(int, requests, 32, "How many requests to send");
ABSL_FLAG(int, concurrency, 0,
          "The most that are open at once (default: 8, or with --rate 1024)");
ABSL_FLAG(double, rate, 0,
          "Requests a second, at random times (default: each as another ends)");
ABSL_FLAG(int, prompt_tokens, 128,
          "Random words in a prompt, each a token in most models");
ABSL_FLAG(int, shared_prefix_tokens, 0,
          "How many of them are the same in all prompts");
ABSL_FLAG(int, output_tokens, 64, "Tokens in an answer");
ABSL_FLAG(bool, prompt_ids, false, "Send token ids in place of words");
ABSL_FLAG(bool, chat, false, "Send each prompt as a user's turn");
ABSL_FLAG(bool, allow_eos, false,
          "Let answers end early; for a server that refuses `ignore_eos`");
ABSL_FLAG(double, request_timeout, 600, "A request fails after this long");

namespace lockstep {
namespace {

constexpr int kMaxBenchRequests = 1'000'000;
constexpr int kMaxBenchClients = 4096;  // Each is a thread.
constexpr int kMaxBenchTokens = 1 << 20;
constexpr double kMinBenchRate = 0.001;

constexpr auto kLoadFlags = std::to_array<FlagUse>({
    {"requests", "N"},
    {"concurrency", "N"},
    {"rate", "NUMBER"},
    {"prompt-tokens", "N"},
    {"shared-prefix-tokens", "N"},
    {"output-tokens", "N"},
    {"prompt-ids", ""},
    {"chat", ""},
    {"allow-eos", ""},
    {.name = "temperature",
     .value = "NUMBER",
     .help = "0 is greedy (default: 0)"},
    {"seed", "N"},
    {"request-timeout", "SECONDS"},
});

absl::StatusOr<bench::Workload> WorkloadFromFlags() {
  bench::Workload load{
      .requests = absl::GetFlag(FLAGS_requests),
      .concurrency = absl::GetFlag(FLAGS_concurrency),
      .rate = absl::GetFlag(FLAGS_rate),
      .prompt_tokens = absl::GetFlag(FLAGS_prompt_tokens),
      .shared_prefix_tokens = absl::GetFlag(FLAGS_shared_prefix_tokens),
      .prompt_ids = absl::GetFlag(FLAGS_prompt_ids),
      // A fixed seed would let a second run find its prompts in the cache.
      .seed = absl::GetFlag(FLAGS_seed).value_or(std::random_device()())};
  if (!IsGiven("concurrency")) load.concurrency = IsGiven("rate") ? 1024 : 8;
  RETURN_IF_ERROR(CheckRange("requests", load.requests, 1, kMaxBenchRequests));
  RETURN_IF_ERROR(
      CheckRange("concurrency", load.concurrency, 1, kMaxBenchClients));
  RETURN_IF_ERROR(
      CheckRange("prompt-tokens", load.prompt_tokens, 1, kMaxBenchTokens));
  RETURN_IF_ERROR(CheckRange("shared-prefix-tokens", load.shared_prefix_tokens,
                             0, load.prompt_tokens));
  if (IsGiven("rate") &&
      (!std::isfinite(load.rate) || load.rate < kMinBenchRate)) {
    return Invalid("--rate is %g; it must be at least %g", load.rate,
                   kMinBenchRate);
  }
  return load;
}

absl::StatusOr<bench::Asking> AskingFromFlags() {
  bench::Asking asking{
      .chat = absl::GetFlag(FLAGS_chat),
      .max_tokens = absl::GetFlag(FLAGS_output_tokens),
      .ignore_eos = !absl::GetFlag(FLAGS_allow_eos),
      .temperature = absl::GetFlag(FLAGS_temperature).value_or(0)};
  if (asking.chat && absl::GetFlag(FLAGS_prompt_ids)) {
    return Invalid("--chat sends text, so it cannot go with --prompt-ids");
  }
  RETURN_IF_ERROR(
      CheckRange("output-tokens", asking.max_tokens, 1, kMaxBenchTokens));
  ASSIGN_OR_RETURN(
      asking.timeout,
      Timeout("request-timeout", absl::GetFlag(FLAGS_request_timeout), 0.001));
  return asking;
}

// Each HTTP client has a connection, and the usual soft limit is 1024.
void AllowAllOpenFiles() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

absl::StatusOr<std::unique_ptr<bench::Target>> TargetFromFlags(
    const bench::Asking& asking) {
  if (!IsGiven("url")) {
    ASSIGN_OR_RETURN(std::unique_ptr<TextModel> model, ConnectToServer());
    return bench::TextModelTarget(std::move(model), asking);
  }
  if (IsGiven("grpc") || IsGiven("tls")) {
    return Invalid("--grpc and --tls are for gRPC, but --url calls HTTP");
  }
  AllowAllOpenFiles();
  bench::OpenAiAddress address{.url = absl::GetFlag(FLAGS_url),
                               .model = absl::GetFlag(FLAGS_model_name),
                               .ca_file = absl::GetFlag(FLAGS_tls_ca)};
  ASSIGN_OR_RETURN(address.api_key, ClientKeyFromFlags());
  return bench::OpenAiTarget(std::move(address), asking);
}

}  // namespace

std::span<const FlagUse> LoadFlags() { return kLoadFlags; }

absl::Status RunBench() {
  ASSIGN_OR_RETURN(const bench::Workload workload, WorkloadFromFlags());
  ASSIGN_OR_RETURN(const bench::Asking asking, AskingFromFlags());
  ASSIGN_OR_RETURN(const std::unique_ptr<bench::Target> target,
                   TargetFromFlags(asking));
  LogInfo("sending %d requests to %s, with --seed %d", workload.requests,
          target->model(), workload.seed);
  const bench::Measurements measured = bench::RunWorkload(
      workload, *target, [&workload](const bench::Totals& so_far) {
        LogInfo("%d of %d ended, %d failed, after %.0f s",
                so_far.succeeded + so_far.failed, workload.requests,
                so_far.failed, so_far.seconds);
      });
  std::cout << (absl::GetFlag(FLAGS_json)
                    ? JsonReport(target->model(), workload, asking, measured)
                    : TextReport(measured))
            << std::flush;
  if (!std::cout) return absl::DataLossError("cannot write the report");
  for (const auto& [message, count] : measured.errors) {
    LogWarning("%d failed with: %s", count, message);
  }
  if (measured.totals.failed == 0) return absl::OkStatus();
  return Error(absl::StatusCode::kUnknown, "%d of %d requests failed",
               measured.totals.failed, workload.requests);
}

}  // namespace lockstep
