#include "services/front/admission.h"

#include "core/status_macros.h"
#include "services/text/request_error.h"

namespace lockstep {

absl::StatusOr<Admission::Ticket> Admission::Admit(int64_t requests) {
  RETURN_IF_ERROR(CheckNotClosed());
  if (requests > limit_) {
    return TooLarge(
        absl::StrFormat("the call makes %d requests, over the limit of %d "
                        "(--max-open-requests)",
                        requests, limit_));
  }
  int64_t open = open_;
  while (open + requests <= limit_) {
    if (open_.compare_exchange_weak(open, open + requests)) {
      Ticket ticket(open_, requests);
      // Whoever has just closed may have seen no request open.
      RETURN_IF_ERROR(CheckNotClosed());
      return ticket;
    }
  }
  return Error(absl::StatusCode::kResourceExhausted,
               "the server is at its limit of %d open requests "
               "(--max-open-requests); try again",
               limit_);
}

absl::Status Admission::CheckNotClosed() const {
  return closed_ ? absl::UnavailableError("the server is stopping")
                 : absl::OkStatus();
}

}  // namespace lockstep
