#ifndef LOCKSTEP_SERVICES_BACKENDS_REMOTE_MODEL_H_
#define LOCKSTEP_SERVICES_BACKENDS_REMOTE_MODEL_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/text_model.h"

namespace lockstep {

// Attaches to a model that the router at `address` serves. An empty `name`
// means its default model. Destroying the result unloads nothing there.
absl::StatusOr<std::unique_ptr<TextModel>> ConnectToModel(
    const std::string& address, const std::string& name);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_BACKENDS_REMOTE_MODEL_H_
