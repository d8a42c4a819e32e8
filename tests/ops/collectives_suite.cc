#include "tests/ops/collectives_suite.h"

#include <numeric>
#include <thread>

#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;
using std::chrono::milliseconds;

TEST_P(HostCollectivesTest, GathersColumnsOfAnySizeAmongMoreRanksThanCores) {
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

TEST_P(HostCollectivesTest, GathersRowsAndBroadcastsRoundAfterRound) {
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

TEST_P(HostCollectivesTest, AllReduceAddsInTheOrderOfTheRanks) {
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

TEST_P(HostCollectivesTest, ASilentRankIsNamedAtTheDeadline) {
  RunGroup(3, milliseconds(500), [](Communicator& group) {
    std::vector<int32_t> words;
    if (group.rank() == 2) {
      while (group.Health().ok()) std::this_thread::sleep_for(milliseconds(5));
    }
    EXPECT_THAT(group.Broadcast(words).ToString(),
                ::testing::HasSubstr("rank 2 did not answer"));
  });
  RunGroup(2, milliseconds(500), [](Communicator& group) {
    std::vector<int32_t> words;
    if (group.rank() == 1) {
      while (group.Health().ok()) std::this_thread::sleep_for(milliseconds(5));
      return;
    }
    EXPECT_THAT(group.Broadcast(words),
                FailsWith(absl::StatusCode::kDeadlineExceeded, "rank 1 did"));
  });
}

TEST_P(HostCollectivesTest, AnAbortWakesEveryRankWithItsReason) {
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

TEST_P(HostCollectivesTest, RanksThatDisagreeFail) {
  RunGroup(2, kPatient, [](Communicator& group) {
    HostTensor matrix({1 + group.rank(), 4});
    EXPECT_THAT(group.GatherColumns({}, Partition::Even(4, 2), matrix.view())
                    .ToString(),
                ::testing::HasSubstr("different collectives"));
  });
}

TEST_P(HostCollectivesTest, BroadcastsMoreThanARoundHolds) {
  for (const int count : {1 << 18, (1 << 18) + 1, 600'000}) {
    std::vector<int32_t> sent(count);
    std::iota(sent.begin(), sent.end(), 1);
    RunGroup(3, kPatient, [&](Communicator& group) {
      std::vector<int32_t> words = group.rank() == 0 ? sent : std::vector{-1};
      ASSERT_OK(group.Broadcast(words));
      EXPECT_TRUE(words == sent);
    });
  }
}

// As when a group is dismissed, and the first rank to hear of it leaves.
TEST_P(HostCollectivesTest, ARoundThatOneRankFinishedIsGoodForAll) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    RunGroup(4, kPatient, [](Communicator& group) {
      std::vector<int32_t> words(group.rank() == 0 ? 100'000 : 0);
      EXPECT_OK(group.Broadcast(words));
      group.Abort(absl::UnavailableError("left"));
    });
  }
}

}  // namespace
}  // namespace lockstep::ops
