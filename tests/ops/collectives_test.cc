#include <functional>
#include <numeric>
#include <thread>

#include "ops/collectives/shared_memory.h"
#include "ops/collectives/watchdog.h"
#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;
using std::chrono::milliseconds;

// Each rank is a thread with a mapping of its own.
void RunGroup(int size, milliseconds timeout,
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

constexpr milliseconds kPatient(120'000);

TEST(CollectivesTest, GathersColumnsOfAnySizeAmongMoreRanksThanCores) {
  // Empty shards, several rounds, and a row longer than a round.
  for (const auto& [rows, width] :
       {std::pair{3, 40}, {0, 9}, {300, 1001}, {2, 300'000}}) {
    HostTensor expected = HostTensor::Random({rows, width}, 1);
    const auto columns = Partition::Even(width, 5, 32);
    RunGroup(5, kPatient, [&, rows = rows, width = width](Communicator& group) {
      HostTensor padded({rows, width + 7});
      const View matrix = padded.view().Columns({0, width});
      const Range own = columns[group.rank()];
      for (int64_t row = 0; row < rows; ++row) {
        std::copy_n(expected.view().data<float>(row, own.begin), own.size(),
                    matrix.data<float>(row, own.begin));
      }
      ASSERT_OK(group.GatherColumns({}, columns, matrix));
      EXPECT_TRUE(SameBits(matrix, expected.view()));
    });
  }
}

TEST(CollectivesTest, GathersRowsAndBroadcastsRoundAfterRound) {
  RunGroup(3, kPatient, [](Communicator& group) {
    auto keys = HostTensor::Of<int32_t>({8, 0, 4, 8});
    for (int round = 0; round < 500; ++round) {
      auto matrix = HostTensor::Of(
          std::vector(4, static_cast<float>(group.rank())), {4, 1});
      ASSERT_OK(group.GatherRows({}, Partition::Even(9, 3), keys.view(),
                                 matrix.view()));
      ASSERT_EQ(Values(matrix.view()), (std::vector<float>{2, 0, 1, 2}));

      const std::vector<int32_t> sent(round % 7, round);
      std::vector<int32_t> words = group.rank() == 0 ? sent : std::vector{-1};
      ASSERT_OK(group.Broadcast(words));
      ASSERT_EQ(words, sent);
    }
  });
}

TEST(CollectivesTest, AllReduceAddsInTheOrderOfTheRanks) {
  // Nothing, one round, additions that are shared out, and several pieces.
  for (const int ranks : {2, 5}) {
    for (const auto& [rows, width] :
         {std::pair{0, 9}, {1, 67}, {3, 1001}, {2, 70'001}}) {
      std::vector<HostTensor> terms;
      std::vector<float> expected(static_cast<size_t>(rows) * width);
      for (int rank = 0; rank < ranks; ++rank) {
        terms.push_back(HostTensor::Random({rows, width}, rank));
        std::ranges::transform(expected, Values(terms.back().view()),
                               expected.begin(), std::plus());
      }
      RunGroup(ranks, kPatient, [&](Communicator& group) {
        const View matrix = terms[group.rank()].view();
        ASSERT_OK(group.AllReduce({}, matrix));
        EXPECT_TRUE(Values(matrix) == expected);
      });
    }
  }
}

TEST(CollectivesTest, ASilentRankIsNamedAtTheDeadline) {
  RunGroup(2, milliseconds(50), [](Communicator& group) {
    if (group.rank() == 1) return;
    std::vector<int32_t> words;
    EXPECT_THAT(group.Broadcast(words),
                FailsWith(absl::StatusCode::kDeadlineExceeded, "rank 1 did"));
  });
}

TEST(CollectivesTest, AnAbortWakesEveryRankWithItsReason) {
  RunGroup(3, kPatient, [](Communicator& group) {
    if (group.rank() == 2) {
      std::this_thread::sleep_for(milliseconds(20));
      group.Abort(absl::InternalError("the reason"));
    }
    std::vector<int32_t> words;
    EXPECT_THAT(group.Broadcast(words),
                FailsWith(absl::StatusCode::kUnavailable, "the reason"));
  });
}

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

TEST(CollectivesTest, RanksThatDisagreeFail) {
  RunGroup(2, kPatient, [](Communicator& group) {
    HostTensor matrix({1 + group.rank(), 4});
    EXPECT_THAT(group.GatherColumns({}, Partition::Even(4, 2), matrix.view())
                    .ToString(),
                ::testing::HasSubstr("different collectives"));
  });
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
