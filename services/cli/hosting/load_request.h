#ifndef LOCKSTEP_SERVICES_CLI_HOSTING_LOAD_REQUEST_H_
#define LOCKSTEP_SERVICES_CLI_HOSTING_LOAD_REQUEST_H_

#include <string>

#include "absl/status/status.h"
#include "core/text_model.h"
#include "services/router/model_host.h"
#include "worker/engine_options.h"

// What both kinds of ModelHost make of a LoadRequest.
namespace lockstep {

// The checks that need no model. Errors name the request's field.
absl::Status CheckLoadRequest(const ModelHost::LoadRequest& request);

// `options`, with those that `request` sets.
EngineOptions WithLoadOptions(EngineOptions options,
                              const ModelHost::LoadRequest& request);

// How a served model is not as `request` asks, such as "context_length 512", or
// empty. What the request leaves unset fits anything. `started` has the options
// that its workers were given, as far as those are known.
std::string DescribeMismatch(const ModelHost::LoadRequest& request,
                             const ModelInfo& served,
                             const EngineOptions& started);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_HOSTING_LOAD_REQUEST_H_
