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
#include "services/cli/command_line.h"
#include "services/cli/flags.h"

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

namespace lockstep {
namespace {

absl::StatusOr<std::unique_ptr<TextModel>> ConnectToServer() {
  const std::vector<std::string> engine_flags = GivenFlags(EngineFlags());
  if (!engine_flags.empty()) {
    return Invalid("%s needs --model; a server has its own settings",
                   engine_flags.front());
  }
  const std::string address = absl::GetFlag(FLAGS_grpc);
  RETURN_IF_ERROR(CheckPeerAddress("grpc", address));
  auto model = ConnectToModel(/*path=*/"", {.address = address});
  if (!absl::IsUnavailable(model.status())) return model;
  return Error(absl::StatusCode::kUnavailable,
               "%s, or pass --model to run without a server",
               model.status().message());
}

}  // namespace

absl::StatusOr<std::unique_ptr<TextModel>> OpenModelFromFlags() {
  const std::string model = absl::GetFlag(FLAGS_model);
  if (model.empty()) return ConnectToServer();
  if (!GivenFlags(std::array{FlagUse{"grpc"}}).empty()) {
    return Invalid(
        "--grpc names a server, but --model runs without one; give only one");
  }
  ASSIGN_OR_RETURN(EngineOptions options, EngineOptionsFromFlags());
  return LoadLocalModel(model, std::move(options));
}

GenerateOptions GenerateOptionsFromFlags() {
  return {.max_tokens = absl::GetFlag(FLAGS_max_tokens),
          .temperature = absl::GetFlag(FLAGS_temperature),
          .top_k = absl::GetFlag(FLAGS_top_k),
          .top_p = absl::GetFlag(FLAGS_top_p),
          .seed = absl::GetFlag(FLAGS_seed)};
}

}  // namespace lockstep
