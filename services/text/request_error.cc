#include "services/text/request_error.h"

#include "absl/strings/cord.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr const char* kFieldPayload = "lockstep/field";
constexpr const char* kTooLargePayload = "lockstep/too-large";
constexpr const char* kPastContextPayload = "lockstep/past-context";

absl::Status Marked(absl::StatusCode code, std::string_view message,
                    const char* mark) {
  absl::Status error(code, std::string(message));
  error.SetPayload(mark, {});
  return error;
}

}  // namespace

absl::Status Blame(std::string_view field, absl::Status error) {
  error.SetPayload(kFieldPayload, absl::Cord(std::string(field)));
  return error;
}

std::string BlamedField(const absl::Status& error) {
  return std::string(error.GetPayload(kFieldPayload).value_or(absl::Cord()));
}

absl::Status Within(std::string_view context, const absl::Status& error) {
  absl::Status result = WithContext(error, context);
  error.ForEachPayload([&](absl::string_view name, const absl::Cord& payload) {
    result.SetPayload(name, payload);
  });
  return result;
}

absl::Status TooLarge(std::string_view message) {
  return Marked(absl::StatusCode::kResourceExhausted, message,
                kTooLargePayload);
}

bool IsTooLarge(const absl::Status& error) {
  return error.GetPayload(kTooLargePayload).has_value();
}

absl::Status PastContext(std::string_view message) {
  return Marked(absl::StatusCode::kInvalidArgument, message,
                kPastContextPayload);
}

bool IsPastContext(const absl::Status& error) {
  return error.GetPayload(kPastContextPayload).has_value();
}

absl::Status ModelClosedError() {
  return absl::UnavailableError("the model was closed");
}

}  // namespace lockstep
