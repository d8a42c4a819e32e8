#ifndef LOCKSTEP_WORKER_OPTION_CHECKS_H_
#define LOCKSTEP_WORKER_OPTION_CHECKS_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/engine_options.h"

namespace lockstep {

// Each error names the flag, and says what it may be.

// The index of `value` among `choices`.
absl::StatusOr<int> Choose(std::string_view flag, const std::string& value,
                           std::initializer_list<std::string> choices);

absl::Status CheckRange(std::string_view flag, int value, int least, int most);

// All that can be checked without the model.
absl::Status CheckEngineOptions(const EngineOptions& options);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_OPTION_CHECKS_H_
