#include "services/text/refusal_series.h"

#include "services/text/request_error.h"
#include "telemetry/series.h"

namespace lockstep {
namespace {

telemetry::Counter RefusalsFor(const char* reason) {
  return {"lockstep_requests_refused_total",
          "Requests that were turned away before their first token.",
          {{"reason", reason}}};
}

struct RefusalSeries {
  const telemetry::Counter& For(const absl::Status& error) const {
    switch (error.code()) {
      case absl::StatusCode::kUnauthenticated:
      case absl::StatusCode::kPermissionDenied:
        return unauthenticated;
      case absl::StatusCode::kResourceExhausted:
        return IsTooLarge(error) ? invalid : overloaded;
      case absl::StatusCode::kUnavailable:
        return unavailable;
      default:
        return invalid;
    }
  }

  telemetry::Counter unauthenticated = RefusalsFor("unauthenticated");
  telemetry::Counter overloaded = RefusalsFor("overloaded");
  telemetry::Counter invalid = RefusalsFor("invalid");
  telemetry::Counter unavailable = RefusalsFor("unavailable");
};

// Never destroyed: other threads may count while the process exits.
const RefusalSeries& Refusals() {
  static const auto* const kRefusals = new RefusalSeries;
  return *kRefusals;
}

}  // namespace

void ExportRefusals() { Refusals(); }

void CountRefusal(const absl::Status& error, size_t requests) {
  Refusals().For(error).Add(static_cast<double>(requests));
}

}  // namespace lockstep
