#ifndef LOCKSTEP_SERVICES_CLI_TERMINAL_TEXT_INPUT_H_
#define LOCKSTEP_SERVICES_CLI_TERMINAL_TEXT_INPUT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"

// Reads standard input. A UTF-8 byte order mark is dropped, CRLF becomes LF,
// and input past 8 MiB is refused.
namespace lockstep {

// All of it, less one final line break.
absl::StatusOr<std::string> ReadStandardInput();

// The next line, without its line break, or nothing at the end of the input.
// Cancelled if a signal interrupts the wait.
absl::StatusOr<std::optional<std::string>> ReadLine();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_TERMINAL_TEXT_INPUT_H_
