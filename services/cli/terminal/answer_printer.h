#ifndef LOCKSTEP_SERVICES_CLI_TERMINAL_ANSWER_PRINTER_H_
#define LOCKSTEP_SERVICES_CLI_TERMINAL_ANSWER_PRINTER_H_

#include <csignal>
#include <string>

#include "absl/status/statusor.h"
#include "core/text_model.h"
#include "core/token_stream.h"

namespace lockstep {

// Copies a stream's text to standard output as it arrives and ends the line.
// After a whole answer it writes a summary to standard error. It returns the
// text even if the stream failed, which `stream.Err()` tells; its own error is
// a failed write.
absl::StatusOr<std::string> PrintAnswer(TokenStream& stream,
                                        const ModelInfo& model);

// Whether an answer stopped because the context had no more room.
bool FilledContext(const Outcome& outcome, const ModelInfo& model);

// While one exists, Ctrl-C cancels the stream in PrintAnswer() and makes a
// blocked read fail with EINTR, in place of ending the program.
class ScopedInterruptHandler {
 public:
  ScopedInterruptHandler();
  ScopedInterruptHandler(const ScopedInterruptHandler&) = delete;
  ScopedInterruptHandler& operator=(const ScopedInterruptHandler&) = delete;
  ~ScopedInterruptHandler();

  // Whether Ctrl-C was pressed since the last call.
  static bool TakeInterrupt();

 private:
  struct sigaction previous_{};
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_TERMINAL_ANSWER_PRINTER_H_
