#include "tests/ops/native/cuda/rank_processes.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include "absl/strings/escaping.h"
#include "core/file.h"
#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep::ops {
namespace {

// It holds a rank's number, GPU, shared memory ticket and group id.
constexpr const char* kInvitation = "LOCKSTEP_TEST_RANK";

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Unlike argv, the kernel's copy includes a loader that the program was run by.
absl::StatusOr<pid_t> RunAgain(const std::string& test,
                               std::vector<std::string> variables) {
  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) {
    words.push_back(word);
  }
  words.insert(words.end(), {"--gtest_filter=" + test, "--gtest_brief=1"});
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  pid_t process = 0;
  errno = posix_spawn(&process, "/proc/self/exe", nullptr, nullptr,
                      Pointers(words).data(), Pointers(variables).data());
  if (errno != 0) return ErrnoError("cannot start a rank");
  return process;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RankProcesses>> RankProcesses::Start(
    const std::string& test, const GroupPlan& plan) {
  std::unique_ptr<RankProcesses> group(new RankProcesses);
  const char* const invitation = std::getenv(kInvitation);
  RETURN_IF_ERROR(invitation == nullptr ? group->Lead(test, plan)
                                        : group->Follow(invitation));
  return group;
}

absl::Status RankProcesses::Lead(const std::string& test,
                                 const GroupPlan& plan) {
  // Ranks that pose as other hosts must not look for InfiniBand.
  setenv("NCCL_NET", "Socket", /*replace=*/0);
  ASSIGN_OR_RETURN(device_, FindDevice("cuda"));
  ASSIGN_OR_RETURN(group_id_, device_->NewGroupId());
  ASSIGN_OR_RETURN(SharedMemoryLeader leader,
                   CreateSharedMemoryGroup(plan.ranks, plan.step_timeout));
  host_ = std::move(leader.communicator);

  int gpus = 1;
  while (gpus < plan.ranks && FindDevice("cuda", gpus).ok()) ++gpus;
  for (int rank = 1; rank < plan.ranks; ++rank) {
    std::vector<std::string> variables = {
        absl::StrFormat("%s=%d %d %s %s", kInvitation, rank,
                        plan.all_on_one_gpu ? 0 : rank % gpus, leader.ticket,
                        absl::BytesToHexString(group_id_))};
    if (rank >= gpus && !plan.all_on_one_gpu) {
      variables.push_back(absl::StrFormat("NCCL_HOSTID=rank%d", rank));
    }
    ASSIGN_OR_RETURN(const pid_t process, RunAgain(test, std::move(variables)));
    others_.push_back(process);
  }
  return absl::OkStatus();
}

absl::Status RankProcesses::Follow(const std::string& invitation) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int rank = 0;
  int gpu = 0;
  std::string ticket;
  std::string id;
  std::istringstream(invitation) >> rank >> gpu >> ticket >> id;
  group_id_ = absl::HexStringToBytes(id);
  ASSIGN_OR_RETURN(host_, JoinSharedMemoryGroup(ticket, rank));
  ASSIGN_OR_RETURN(device_, FindDevice("cuda", gpu));
  return absl::OkStatus();
}

RankProcesses::~RankProcesses() {
  for (const pid_t process : others_) {
    if (process == 0) continue;
    kill(process, SIGKILL);
    waitpid(process, nullptr, 0);
  }
}

int RankProcesses::Await(int rank) {
  pid_t& process = others_.at(rank - 1);
  int status = 0;
  CHECK(process != 0 && waitpid(process, &status, WUNTRACED) == process);
  if (!WIFSTOPPED(status)) process = 0;
  return status;
}

}  // namespace lockstep::ops
