#ifndef LOCKSTEP_SERVICES_OPENAI_COMPLETION_H_
#define LOCKSTEP_SERVICES_OPENAI_COMPLETION_H_

#include "services/front/front_state.h"
#include "services/openai/completion_request.h"
#include "services/openai/http/exchange.h"

namespace lockstep::openai {

// Answers /v1/completions or /v1/chat/completions.
void Complete(CompletionKind kind, FrontState& state, http::Exchange& exchange,
              const http::Body& body);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_COMPLETION_H_
