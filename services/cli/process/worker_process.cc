#include "services/cli/process/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace lockstep {
namespace {

constexpr int kCannotExecute = 127;  // As shells have it.

// Runs between fork and exec, where only async-signal-safe calls are allowed.
[[noreturn]] void BecomeWorker(pid_t parent, int report_fd, char* const* argv) {
  // The second test catches a parent that died before the first took effect.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) {
    // Ctrl-C then reaches the parent alone, which ends its workers in order.
    setsid();
    fcntl(report_fd, F_SETFD, 0);
    // The running build, even if the file has been replaced since.
    execv("/proc/self/exe", argv);
  }
  _exit(kCannotExecute);
}

std::string DescribeEnding(int status) {
  if (WIFEXITED(status)) {
    return absl::StrCat("exited with status ", WEXITSTATUS(status));
  }
  const int signal = WTERMSIG(status);
  const char* const name = sigabbrev_np(signal);
  if (name == nullptr) return absl::StrCat("was killed by signal ", signal);
  return absl::StrCat(
      "was killed by SIG", name,
      signal == SIGKILL ? ", which the kernel sends when memory runs out" : "");
}

int PollTimeout(std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(
      deadline - std::chrono::steady_clock::now());
  return static_cast<int>(
      std::clamp<int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(
    const Place& place, const std::vector<std::string>& flags) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return ErrnoError("cannot make a pipe for a worker");
  }
  FileDescriptor read_end(ends[0]);
  const FileDescriptor write_end(ends[1]);

  std::vector<std::string> words = {"lockstep",
                                    "worker",
                                    "--rank",
                                    absl::StrCat(place.rank),
                                    "--tp",
                                    absl::StrCat(place.group_size),
                                    place.rank == 0 ? "--listen" : "--leader",
                                    place.address};
  words.insert(words.end(), flags.begin(), flags.end());
  words.push_back(absl::StrCat("--report-fd=", write_end.get()));
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  // If our launcher ignored it, children would vanish with their exit status.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("cannot start a worker");
  if (pid == 0) BecomeWorker(parent, write_end.get(), argv.data());
  return std::unique_ptr<WorkerProcess>(
      new WorkerProcess(pid, std::move(read_end)));
}

WorkerProcess::WorkerProcess(pid_t pid, FileDescriptor reports)
    : pid_(pid), reports_(std::move(reports)) {}

WorkerProcess::~WorkerProcess() {
  Kill();
  Reap();
}

absl::StatusOr<bool> WorkerProcess::AwaitReports(
    std::span<WorkerProcess* const> workers, std::unique_lock<std::mutex>& lock,
    std::chrono::steady_clock::time_point deadline) {
  std::vector<pollfd> fds;
  fds.reserve(workers.size());
  for (const WorkerProcess* worker : workers) {
    fds.push_back({.fd = worker->reports_.get(), .events = POLLIN});
  }
  lock.unlock();
  const int news = poll(fds.data(), fds.size(), PollTimeout(deadline));
  absl::Status status = news < 0 && errno != EINTR
                            ? ErrnoError("cannot watch the workers")
                            : absl::OkStatus();
  lock.lock();
  if (!status.ok()) return status;
  for (size_t i = 0; i < fds.size(); ++i) {
    if (fds[i].revents != 0) workers[i]->ReadReport();
  }
  return news > 0;
}

void WorkerProcess::ReadReport() {
  std::array<char, 1 << 14> block{};
  const ssize_t count =
      TEMP_FAILURE_RETRY(read(reports_.get(), block.data(), block.size()));
  if (count > 0) {
    report_.append(block.data(), count);
  } else {
    ended_ = true;
  }
}

bool WorkerProcess::IsStopped() const {
  siginfo_t info{};
  return ending_.empty() &&
         waitid(P_PID, pid_, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid == pid_;
}

std::string_view WorkerProcess::error() const {
  return std::string_view(report_).substr(ready() ? kReadyReport.size() : 0);
}

void WorkerProcess::Kill() const { Signal(SIGKILL); }

void WorkerProcess::Signal(int signal) const {
  // Once reaped, the id may be another process's.
  if (ending_.empty()) kill(pid_, signal);
}

const std::string& WorkerProcess::Reap() {
  if (ending_.empty()) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    ending_ = DescribeEnding(status);
    succeeded_ = status == 0;
    ended_ = true;
  }
  return ending_;
}

bool WorkerProcess::Succeeded() {
  Reap();
  return succeeded_;
}

std::string WorkerProcess::DescribeFailure() {
  return error().empty() ? Reap() : absl::StrFormat("failed: %s", error());
}

void KillAndReap(std::span<const ChildWorker> workers) {
  for (const ChildWorker& worker : workers) worker->Kill();
  for (const ChildWorker& worker : workers) worker->Reap();
}

}  // namespace lockstep
