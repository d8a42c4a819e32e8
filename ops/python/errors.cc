#include "ops/python/errors.h"

#include "absl/strings/str_format.h"

namespace lockstep::ops::python {
namespace {

[[noreturn]] void Raise(PyObject* type, const std::string& message) {
  PyErr_SetString(type, message.c_str());
  throw nb::python_error();
}

}  // namespace

void RaiseIfError(const absl::Status& status) {
  if (status.ok()) return;
  PyObject* type = PyExc_RuntimeError;
  if (absl::IsInvalidArgument(status) || absl::IsOutOfRange(status)) {
    type = PyExc_ValueError;
  } else if (absl::IsUnimplemented(status)) {
    type = PyExc_NotImplementedError;
  } else if (absl::IsResourceExhausted(status)) {
    type = PyExc_MemoryError;
  }
  Raise(type, std::string(status.message()));
}

std::string TextOf(nb::handle value) {
  const nb::bytes text(
      nb::str(value).attr("encode")("utf-8", "backslashreplace"));
  return {text.c_str(), text.size()};
}

void RaiseTypeError(const std::string& message) {
  Raise(PyExc_TypeError, message);
}

void RaiseValueError(const std::string& message) {
  Raise(PyExc_ValueError, message);
}

void RaiseWrongType(std::string_view name, std::string_view wanted,
                    nb::handle given) {
  RaiseTypeError(absl::StrFormat("`%s` must be %s, not %s", name, wanted,
                                 TextOf(nb::inst_name(given))));
}

}  // namespace lockstep::ops::python
