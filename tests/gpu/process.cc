#include "tests/gpu/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <random>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/file.h"
#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep::testing {
namespace {

// As shells have them.
constexpr int kCannotExecute = 127;
constexpr int kSignalledBase = 128;

std::vector<char*> NullTerminated(Words& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

void WaitUntil(absl::FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + kHangGuard;
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

Process::Process(Words words, Words variables) {
  words.insert(words.begin(), std::filesystem::read_symlink("/proc/self/exe")
                                  .replace_filename("lockstep"));
  // Now, in case a time limit ends this program before its destructors run.
  std::cerr << "$ " << absl::StrJoin(variables, " ") << ' '
            << absl::StrJoin(words, " ") << '\n';
  // getenv() takes the first entry of a name.
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.emplace_back(*entry);
  }
  const std::vector<char*> arguments = NullTerminated(words);
  const std::vector<char*> environment = NullTerminated(variables);
  const FileDescriptor log(
      open(folder_.Write("log", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  CHECK(log.valid());

  pid_ = fork();
  CHECK(pid_ >= 0);
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
  execve(arguments[0], arguments.data(), environment.data());
  _exit(kCannotExecute);
}

Process::~Process() {
  Signal(SIGKILL);
  AwaitExit();
  const std::string log = Log();
  for (const auto line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
    if (!absl::StrContains(line, "] step of ")) std::cerr << line << '\n';
  }
}

std::string Process::Log() const {
  return ReadTextFile(folder_.path() / "log").value();
}

absl::Status Process::AwaitLog(const std::string& text) {
  WaitUntil([&] { return ExitStatus() || absl::StrContains(Log(), text); });
  if (absl::StrContains(Log(), text)) return absl::OkStatus();
  return Error(absl::StatusCode::kUnavailable,
               "lockstep %s before it logged \"%s\"",
               ExitStatus() ? "ended" : "hung", text);
}

std::optional<int> Process::ExitStatus() {
  int status = 0;
  if (!exit_status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status)
                                     : kSignalledBase + WTERMSIG(status);
  }
  return exit_status_;
}

std::optional<int> Process::AwaitExit() {
  WaitUntil([this] { return ExitStatus().has_value(); });
  return exit_status_;
}

void Process::Signal(int signal) {
  // Once reaped, the id may be another process's.
  if (!ExitStatus()) kill(pid_, signal);
}

std::string NewAddress() {
  std::random_device random;
  return absl::StrFormat("unix-abstract:lockstep-check-%08x%08x", random(),
                         random());
}

}  // namespace lockstep::testing
