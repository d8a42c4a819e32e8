#include <functional>
#include <thread>

#include "ops/collectives/shared_memory.h"
#include "ops/collectives/watchdog.h"
#include "tests/ops/collectives_suite.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;
using std::chrono::milliseconds;

// Each rank is a thread with a mapping of its own.
void RunInSharedMemory(int size, milliseconds timeout,
                       const std::function<void(Communicator&)>& body) {
  ASSERT_OK_AND_ASSIGN(const SharedMemoryLeader leader,
                       CreateSharedMemoryGroup(size, timeout));
  std::vector<std::jthread> followers;
  for (int rank = 1; rank < size; ++rank) {
    followers.emplace_back([&, rank] {
      ASSERT_OK_AND_ASSIGN(const auto own,
                           JoinSharedMemoryGroup(leader.ticket, rank));
      body(*own);
    });
  }
  body(*leader.communicator);
}

INSTANTIATE_TEST_SUITE_P(CollectivesInSharedMemory, HostCollectivesTest,
                         ::testing::Values(Carrier{RunInSharedMemory}));

TEST(CollectivesTest, AWatchdogBearsSilenceAsLongAsItIsTold) {
  ASSERT_OK_AND_ASSIGN(const SharedMemoryLeader leader,
                       CreateSharedMemoryGroup(1, milliseconds(1)));
  HostCommunicator& host = *leader.communicator;
  absl::Status at_the_abort;
  Watchdog watchdog(host, kPatient, kPatient,
                    [&] { at_the_abort = host.Health(); });
  std::this_thread::sleep_for(milliseconds(700));
  watchdog.Finish();
  EXPECT_THAT(at_the_abort,
              FailsWith(absl::StatusCode::kUnavailable, "rank 0 has left"));
}

TEST(CollectivesTest, RefusesAStaleTicket) {
  ASSERT_OK_AND_ASSIGN(SharedMemoryLeader old, CreateSharedMemoryGroup(2, {}));
  old.communicator.reset();
  ASSERT_OK_AND_ASSIGN(const auto successor, CreateSharedMemoryGroup(2, {}));
  EXPECT_THAT(JoinSharedMemoryGroup(old.ticket, 1),
              FailsWith(absl::StatusCode::kFailedPrecondition, "one machine"));
  EXPECT_OK(JoinSharedMemoryGroup(successor.ticket, 1));
}

}  // namespace
}  // namespace lockstep::ops
