#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_ERROR_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_ERROR_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

// What an error carries besides its code, for a front with finer statuses.
namespace lockstep {

// Names the field at fault, as lockstep.v1 spells it.
absl::Status Blame(std::string_view field, absl::Status error);
// Empty if none is named.
std::string BlamedField(const absl::Status& error);

// As WithContext(), which would drop what is attached here.
absl::Status Within(std::string_view context, const absl::Status& error);

// ResourceExhausted for a request past a limit of size, which trying again will
// not mend. Without this mark that code means that the server is busy.
absl::Status TooLarge(std::string_view message);
bool IsTooLarge(const absl::Status& error);

// InvalidArgument for a request that does not fit in the context.
absl::Status PastContext(std::string_view message);
bool IsPastContext(const absl::Status& error);

// What the calls of a model that is closed end with.
absl::Status ModelClosedError();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_ERROR_H_
