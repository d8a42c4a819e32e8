#ifndef LOCKSTEP_SERVICES_TEXT_REFUSAL_SERIES_H_
#define LOCKSTEP_SERVICES_TEXT_REFUSAL_SERIES_H_

#include <cstddef>

#include "absl/status/status.h"

// The process's lockstep_requests_refused_total. Thread-safe.
namespace lockstep {

// Exports its series at 0, so that rate() sees the first refusal too.
void ExportRefusals();

// For requests that `error` turned away before their first token.
void CountRefusal(const absl::Status& error, size_t requests = 1);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REFUSAL_SERIES_H_
