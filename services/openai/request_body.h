#ifndef LOCKSTEP_SERVICES_OPENAI_REQUEST_BODY_H_
#define LOCKSTEP_SERVICES_OPENAI_REQUEST_BODY_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "services/openai/field.h"

namespace lockstep::openai {

// A request's JSON object, which sees to it that no field is silently ignored.
class RequestBody {
 public:
  // TooLarge if it nests deeper than `max_depth`.
  static absl::StatusOr<RequestBody> Parse(std::string_view text,
                                           int max_depth);

  // `name` must outlive the body, and the body its fields.
  Field operator[](std::string_view name);

  // The first error of any field. Failing that, an error for a field that
  // nobody asked for, unless it cannot change the answer.
  absl::Status Finish();

 private:
  explicit RequestBody(Json object) : object_(std::move(object)) {}

  Json object_;
  std::vector<std::string_view> asked_;
  absl::Status first_error_;
};

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_REQUEST_BODY_H_
