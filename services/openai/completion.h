#ifndef LOCKSTEP_SERVICES_OPENAI_COMPLETION_H_
#define LOCKSTEP_SERVICES_OPENAI_COMPLETION_H_

#include <string>

#include "services/front/front_state.h"
#include "services/openai/completion_request.h"
#include "services/openai/http/exchange.h"
#include "services/text/bulk_budget.h"

namespace lockstep::openai {

// Answers /v1/completions or /v1/chat/completions. An answer that is not
// streamed is charged to `budget` until it has been written.
void Complete(CompletionKind kind, FrontState& state, BulkBudget& budget,
              http::Exchange& exchange, const http::Body& body,
              const std::string& request_id);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_COMPLETION_H_
