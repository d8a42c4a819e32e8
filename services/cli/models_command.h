#ifndef LOCKSTEP_SERVICES_CLI_MODELS_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_MODELS_COMMAND_H_

#include <span>
#include <string>

#include "absl/status/status.h"

namespace lockstep {

// `lockstep models [DIR...]`: lists the models in `folders`, or else in the
// Hugging Face cache, on standard output. With --plan it runs RunPlan().
absl::Status RunModels(std::span<const std::string> folders);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_MODELS_COMMAND_H_
