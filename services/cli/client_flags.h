#ifndef LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/flags/declare.h"
#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/text_model.h"
#include "services/cli/command_line.h"

// What the commands that call a model take from the command line.

ABSL_DECLARE_FLAG(std::optional<float>, temperature);
ABSL_DECLARE_FLAG(std::optional<uint64_t>, seed);
ABSL_DECLARE_FLAG(std::string, tls_ca);

namespace lockstep {

// The model that the server flags name.
absl::StatusOr<std::unique_ptr<TextModel>> ConnectToServer();

// Those that say how to reach a server, and those that shape an answer.
std::span<const FlagUse> ServerFlags();
std::span<const FlagUse> AnswerFlags();

// Loads --model into this process, or else attaches to the server at --grpc.
absl::StatusOr<std::unique_ptr<TextModel>> OpenModelFromFlags();

absl::StatusOr<GenerateOptions> GenerateOptionsFromFlags();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_
