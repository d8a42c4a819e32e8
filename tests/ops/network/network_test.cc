#include "ops/collectives/network/network.h"

#include <thread>

#include "ops/collectives/network/route.h"
#include "tests/ops/collectives_suite.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;
using std::chrono::milliseconds;

struct Listeners {
  Listeners(int size, milliseconds timeout) : peers(size) {
    for (int rank = 0; rank < size; ++rank) {
      ranks.push_back(
          NetworkCommunicator::Listen("127.0.0.1", rank, size, timeout)
              .value());
      for (int peer = 0; peer < size; ++peer) {
        peers[peer].push_back(ranks.back()->endpoints()[peer]);
      }
    }
  }

  std::vector<std::unique_ptr<NetworkCommunicator>> ranks;
  std::vector<std::vector<std::string>> peers;  // What each is to connect to.
};

void RunOnLoopback(int size, milliseconds timeout,
                   const std::function<void(Communicator&)>& body) {
  Listeners group(size, timeout);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      const auto own = std::move(group.ranks[rank]);
      ASSERT_OK(own->Connect(group.peers[rank]));
      body(*own);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(CollectivesOnLoopback, HostCollectivesTest,
                         ::testing::Values(Carrier{RunOnLoopback}));

TEST(NetworkTest, ARankThatLeavesIsNamed) {
  RunOnLoopback(3, kPatient, [](Communicator& group) {
    if (group.rank() == 1) return;
    std::vector<int32_t> words;
    EXPECT_THAT(group.Broadcast(words),
                FailsWith(absl::StatusCode::kUnavailable, "rank 1 has left"));
  });
}

TEST(NetworkTest, AnotherThreadsAbortEndsAWaitAndReachesAnIdleRank) {
  RunOnLoopback(2, kPatient, [](Communicator& group) {
    std::jthread aborter;
    if (group.rank() == 0) {
      aborter = std::jthread([&] {
        std::this_thread::sleep_for(milliseconds(50));
        group.Abort(absl::InternalError("the reason"));
      });
    } else {
      while (group.Health().ok()) std::this_thread::sleep_for(milliseconds(5));
    }
    std::vector<int32_t> words;
    EXPECT_THAT(group.Broadcast(words),
                FailsWith(absl::StatusCode::kUnavailable, "the reason"));
  });
}

// Of two ranks, the one with the lower port waits for the other to call.
TEST(NetworkTest, ConnectingEndsAtTheDeadlineOrAtAnAbort) {
  for (const bool abort : {false, true}) {
    absl::Status status;
    while (status.ok()) {
      Listeners group(2, abort ? kPatient : milliseconds(100));
      const std::jthread aborter([&] {
        std::this_thread::sleep_for(milliseconds(20));
        if (abort) group.ranks[0]->Abort(absl::InternalError("the reason"));
      });
      status = group.ranks[0]->Connect(group.peers[0]);
      group.ranks[1].reset();
    }
    EXPECT_THAT(
        status.ToString(),
        ::testing::HasSubstr(abort ? "the reason" : "rank 1 did not answer"));
  }
}

TEST(NetworkTest, RefusesBadEndpointsAndRanks) {
  Listeners group(2, kPatient);
  EXPECT_THAT(group.ranks[0]->Connect({}),
              FailsWith(absl::StatusCode::kInvalidArgument, "0 endpoints"));
  EXPECT_THAT(
      group.ranks[0]->Connect({"", "nonsense"}),
      FailsWith(absl::StatusCode::kUnavailable, "cannot connect to rank 1"));
  EXPECT_THAT(NetworkCommunicator::Listen("127.0.0.1", 2, 2, kPatient),
              FailsWith(absl::StatusCode::kInvalidArgument, "rank 2"));
}

TEST(NetworkTest, FindsTheInterfaceOfARoute) {
  ASSERT_OK_AND_ASSIGN(const Route route, RouteTo("127.0.0.1"));
  EXPECT_EQ(route.address, "127.0.0.1");
  EXPECT_EQ(route.interface, "lo");
  EXPECT_THAT(
      RouteTo("localhost"),
      FailsWith(absl::StatusCode::kInvalidArgument, "not an IP address"));
}

}  // namespace
}  // namespace lockstep::ops
