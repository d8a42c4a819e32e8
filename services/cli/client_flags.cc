#include "services/cli/client_flags.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "core/status_macros.h"
#include "services/backends/local_model.h"
#include "services/backends/remote_model.h"
#include "services/cli/access_flags.h"
#include "services/cli/flags.h"
#include "worker/option_checks.h"

ABSL_FLAG(std::optional<int>, max_tokens, std::nullopt,
          "The most tokens in an answer. By default, up to the context.");
ABSL_FLAG(std::optional<float>, temperature, std::nullopt,
          "0 is greedy. By default, the model's own, or else 0.");
ABSL_FLAG(std::optional<int>, top_k, std::nullopt,
          "Keep this many of the likeliest tokens; 0 keeps all.");
ABSL_FLAG(std::optional<float>, top_p, std::nullopt,
          "Keep the likeliest tokens up to this share of the probability.");
ABSL_FLAG(std::optional<uint64_t>, seed, std::nullopt,
          "Fixes the random draws. By default, one is picked and printed.");
ABSL_FLAG(std::optional<float>, min_p, std::nullopt,
          "Keep the tokens with at least this share of the likeliest one's "
          "probability.");
ABSL_FLAG(std::optional<float>, repeat_penalty, std::nullopt,
          "Above 1, makes the tokens that the answer already has less likely.");
ABSL_FLAG(float, presence_penalty, 0,
          "Taken from the logit of each token that the answer already has.");
ABSL_FLAG(float, frequency_penalty, 0, "The same, once for each occurrence.");
ABSL_FLAG(std::string, stop, "", "The answer ends before this text.");
ABSL_FLAG(int, min_tokens, 0, "Nothing stops the answer before this many.");
ABSL_FLAG(bool, ignore_eos, false, "Go on past the model's own stop tokens.");
ABSL_FLAG(std::string, thinking, "",
          "Whether a reasoning model thinks before it answers. By default, as "
          "its template has it.");
ABSL_FLAG(std::string, thoughts, "show",
          "Whether a reasoning model's thoughts are printed.");
ABSL_FLAG(int, thinking_budget, 0,
          "The most tokens of thoughts. By default, no limit.");

ABSL_FLAG(bool, tls, false, "Use TLS, trusting the system's authorities.");
ABSL_FLAG(std::string, tls_ca, "",
          "Use TLS, trusting the certificates in this PEM file.");

namespace lockstep {
namespace {

constexpr auto kServerFlags = std::to_array<FlagUse>({
    {"grpc", "HOST:PORT"},
    {"model-name", "NAME"},
    {"api-key-file", "FILE"},
    {"tls", ""},
    {"tls-ca", "FILE"},
});

constexpr auto kAnswerFlags = std::to_array<FlagUse>({
    {"max-tokens", "N"},
    {"min-tokens", "N"},
    {"temperature", "NUMBER"},
    {"top-k", "N"},
    {"top-p", "NUMBER"},
    {"min-p", "NUMBER"},
    {"seed", "N"},
    {"repeat-penalty", "NUMBER"},
    {"presence-penalty", "NUMBER"},
    {"frequency-penalty", "NUMBER"},
    {.name = "stop", .value = "TEXT", .repeatable = true},
    {"ignore-eos", ""},
    {"thoughts", "show|hide"},
    {"thinking-budget", "N"},
});

}  // namespace

absl::StatusOr<std::unique_ptr<TextModel>> ConnectToServer() {
  const std::vector<std::string> engine_flags = GivenFlags(EngineFlags());
  if (!engine_flags.empty()) {
    return Invalid("%s needs --model; a server has its own settings",
                   engine_flags.front());
  }
  LoadOptions options{.address = absl::GetFlag(FLAGS_grpc),
                      .tls = absl::GetFlag(FLAGS_tls) || IsGiven("tls-ca"),
                      .tls_ca_file = absl::GetFlag(FLAGS_tls_ca)};
  RETURN_IF_ERROR(CheckPeerAddress("grpc", options.address));
  ASSIGN_OR_RETURN(options.api_key, ClientKeyFromFlags());
  auto model = ConnectToModel(absl::GetFlag(FLAGS_model_name), options);
  if (absl::IsUnauthenticated(model.status())) {
    return Error(model.status().code(),
                 "%s (set LOCKSTEP_API_KEY, or pass --api-key-file)",
                 model.status().message());
  }
  return model;
}

std::span<const FlagUse> ServerFlags() { return kServerFlags; }
std::span<const FlagUse> AnswerFlags() { return kAnswerFlags; }

absl::StatusOr<std::unique_ptr<TextModel>> OpenModelFromFlags() {
  const std::string model = absl::GetFlag(FLAGS_model);
  if (model.empty()) {
    auto served = ConnectToServer();
    if (!absl::IsUnavailable(served.status())) return served;
    return Error(absl::StatusCode::kUnavailable,
                 "%s, or pass --model to run without a server",
                 served.status().message());
  }
  for (const FlagUse& flag : kServerFlags) {
    if (!IsGiven(flag.name)) continue;
    return Invalid(
        "--%s is for a server, but --model runs without one; give only one",
        flag.name);
  }
  ASSIGN_OR_RETURN(EngineOptions options, EngineOptionsFromFlags());
  return LoadLocalModel(model, std::move(options));
}

absl::StatusOr<GenerateOptions> GenerateOptionsFromFlags() {
  GenerateOptions options{
      .max_tokens = absl::GetFlag(FLAGS_max_tokens),
      .temperature = absl::GetFlag(FLAGS_temperature),
      .top_k = absl::GetFlag(FLAGS_top_k),
      .top_p = absl::GetFlag(FLAGS_top_p),
      .seed = absl::GetFlag(FLAGS_seed),
      .min_p = absl::GetFlag(FLAGS_min_p),
      .repeat_penalty = absl::GetFlag(FLAGS_repeat_penalty),
      .presence_penalty = absl::GetFlag(FLAGS_presence_penalty),
      .frequency_penalty = absl::GetFlag(FLAGS_frequency_penalty),
      .stop_strings = GivenValues("stop"),
      .min_tokens = absl::GetFlag(FLAGS_min_tokens),
      .ignore_eos = absl::GetFlag(FLAGS_ignore_eos),
      .thinking_budget = absl::GetFlag(FLAGS_thinking_budget)};
  const std::string thoughts = absl::GetFlag(FLAGS_thoughts);
  RETURN_IF_ERROR(Choose("thoughts", thoughts, {"show", "hide"}).status());
  if (thoughts == "hide") options.thinking = Thinking::kHide;
  if (IsGiven("thinking")) {
    const std::string thinking = absl::GetFlag(FLAGS_thinking);
    RETURN_IF_ERROR(Choose("thinking", thinking, {"on", "off"}).status());
    options.enable_thinking = thinking == "on";
  }
  return options;
}

}  // namespace lockstep
