#include "services/text/request_id.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "core/status_macros.h"

namespace lockstep {

absl::Status CheckRequestId(std::string_view id) {
  constexpr size_t kMaxBytes = 128;
  if (id.size() <= kMaxBytes && std::ranges::all_of(id, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return Invalid(
      "request_id may hold up to %d printable ASCII characters, and no space",
      kMaxBytes);
}

std::string ChooseRequestId(std::string_view offered) {
  if (!offered.empty() && CheckRequestId(offered).ok()) {
    return std::string(offered);
  }
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seed = {device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return absl::StrFormat("%016x%016x", generator(), generator());
}

}  // namespace lockstep
