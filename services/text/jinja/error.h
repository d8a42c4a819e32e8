#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_ERROR_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_ERROR_H_

#include <stdexcept>
#include <string>

#include "absl/strings/str_format.h"

namespace lockstep::jinja {

// Ends a parse or a render. Any allocation or step can pass a bound, standard
// containers' included, so this library unwinds by exception. None escapes it:
// Template turns each into an absl::Status.
class TemplateError : public std::runtime_error {
 public:
  TemplateError(int line, const std::string& message)
      : std::runtime_error(message), line_(line) {}

  // 0 means the line that is being evaluated.
  int line() const { return line_; }

 private:
  int line_;
};

template <typename... Args>
[[noreturn, gnu::noinline]] void FailAt(int line,
                                        const absl::FormatSpec<Args...>& format,
                                        const Args&... args) {
  throw TemplateError(line, absl::StrFormat(format, args...));
}

template <typename... Args>
[[noreturn]] void Fail(const absl::FormatSpec<Args...>& format,
                       const Args&... args) {
  FailAt(0, format, args...);
}

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_ERROR_H_
