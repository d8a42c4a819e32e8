#ifndef LOCKSTEP_SERVICES_BACKENDS_SENDABLE_H_
#define LOCKSTEP_SERVICES_BACKENDS_SENDABLE_H_

#include <vector>

#include "absl/status/status.h"
#include "core/options.h"
#include "core/text_model.h"
#include "services/text/request_checker.h"

// Refuses the arguments that a request of lockstep.v1 cannot carry, as a model
// in this process does: text that is not UTF-8, an empty list that would arrive
// as empty text, and options that the method's request has no field for.
namespace lockstep {

absl::Status CheckSendable(const Prompt& prompt);
absl::Status CheckSendable(const GenerateOptions& options, Method method);
absl::Status CheckSendable(const std::vector<Message>& messages,
                           const GenerateOptions& options);
absl::Status CheckSendable(const TokenizeInput& input,
                           const TokenizeOptions& options);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_BACKENDS_SENDABLE_H_
