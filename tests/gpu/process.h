#ifndef LOCKSTEP_TESTS_GPU_PROCESS_H_
#define LOCKSTEP_TESTS_GPU_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tests/support/temp_folder.h"

namespace lockstep::testing {

using Words = std::vector<std::string>;

// No healthy wait comes near it.
inline constexpr std::chrono::seconds kHangGuard{120};

// A running `lockstep`, the one beside this program. Destroying it kills it and
// copies its log to standard error. It dies with the thread that made it.
class Process {
 public:
  // `variables`, each NAME=VALUE, override those of this program.
  explicit Process(Words words, Words variables = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  std::string Log() const;

  // Waits for `text` in the log. Fails if this process ends first.
  absl::Status AwaitLog(const std::string& text);

  // As a shell gives it, once the process has ended.
  std::optional<int> ExitStatus();
  // Waits for that. Empty if it still runs after kHangGuard.
  std::optional<int> AwaitExit();

  void Signal(int signal);

 private:
  const TempFolder folder_;
  pid_t pid_ = 0;
  std::optional<int> exit_status_;
};

// An address on this machine that nothing else has.
std::string NewAddress();

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_GPU_PROCESS_H_
