#ifndef LOCKSTEP_SERVICES_OPENAI_TOKENIZE_H_
#define LOCKSTEP_SERVICES_OPENAI_TOKENIZE_H_

#include "services/front/front_state.h"
#include "services/openai/http/exchange.h"

// vLLM's /tokenize and /detokenize.
namespace lockstep::openai {

void Tokenize(FrontState& state, http::Exchange& exchange,
              const http::Body& body);

void Detokenize(FrontState& state, http::Exchange& exchange,
                const http::Body& body);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_TOKENIZE_H_
