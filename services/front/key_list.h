#ifndef LOCKSTEP_SERVICES_FRONT_KEY_LIST_H_
#define LOCKSTEP_SERVICES_FRONT_KEY_LIST_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lockstep {

// A key a line, and at least one. Blank lines and the space around a key are
// dropped. Each must be fit for an `authorization` header. No error quotes one.
absl::StatusOr<std::vector<std::string>> ParseKeys(std::string_view text);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_FRONT_KEY_LIST_H_
