#ifndef LOCKSTEP_SERVICES_CLI_PLAN_COMMAND_H_
#define LOCKSTEP_SERVICES_CLI_PLAN_COMMAND_H_

#include <string>

#include "absl/status/status.h"

namespace lockstep {

// `lockstep models --plan MODEL`: prints what each of --tp ranks would hold,
// from config.json alone. `model` is a folder, that file, or a hub id.
absl::Status RunPlan(const std::string& model);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_PLAN_COMMAND_H_
