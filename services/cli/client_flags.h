#ifndef LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_
#define LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/text_model.h"

// What `generate` and `chat` take from the command line.
namespace lockstep {

// Loads --model into this process, or else attaches to the server at --grpc.
absl::StatusOr<std::unique_ptr<TextModel>> OpenModelFromFlags();

GenerateOptions GenerateOptionsFromFlags();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_CLIENT_FLAGS_H_
