#ifndef LOCKSTEP_OPS_PYTHON_ERRORS_H_
#define LOCKSTEP_OPS_PYTHON_ERRORS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "nanobind/nanobind.h"

// The bindings throw, since that is how nanobind raises in Python.
namespace lockstep::ops::python {

namespace nb = nanobind;

// Raises the exception that suits the code of `status`, unless it is OK. It
// needs the GIL.
void RaiseIfError(const absl::Status& status);

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfError(result.status());
  return *std::move(result);
}

// str(value) in UTF-8, with escapes for what that cannot hold.
std::string TextOf(nb::handle value);

[[noreturn]] void RaiseTypeError(const std::string& message);
[[noreturn]] void RaiseValueError(const std::string& message);

// A TypeError that says that `name` must be `wanted`, and what `given` is.
[[noreturn]] void RaiseWrongType(std::string_view name, std::string_view wanted,
                                 nb::handle given);

}  // namespace lockstep::ops::python

#endif  // LOCKSTEP_OPS_PYTHON_ERRORS_H_
