#ifndef LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/text_model.h"
#include "services/cli/command_line.h"

// What `generate` and `chat` take from the command line.
namespace lockstep {

// Those that say how to reach a server, and those that shape an answer.
std::span<const FlagUse> ServerFlags();
std::span<const FlagUse> AnswerFlags();

// Loads --model into this process, or else attaches to the server at --grpc.
absl::StatusOr<std::unique_ptr<TextModel>> OpenModelFromFlags();

absl::StatusOr<GenerateOptions> GenerateOptionsFromFlags();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_
