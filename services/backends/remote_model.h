#ifndef LOCKSTEP_SERVICES_BACKENDS_REMOTE_MODEL_H_
#define LOCKSTEP_SERVICES_BACKENDS_REMOTE_MODEL_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/options.h"
#include "core/text_model.h"

namespace lockstep {

// A handle on a model of the router at `options.address`. An empty `path` means
// its default model. If `path` is not served, or `options` say how to run it,
// the router is asked to load it, which takes an administrator.
//
// Destroying the handle unloads nothing. Close() unloads the model only if this
// call started it.
//
// The router knows a model only by its name. If that passes to a model with
// another fingerprint, the handle's generations end with FailedPrecondition,
// and Close() leaves that model alone. Other calls cannot tell.
absl::StatusOr<std::unique_ptr<TextModel>> ConnectToModel(
    const std::string& path, const LoadOptions& options);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_BACKENDS_REMOTE_MODEL_H_
