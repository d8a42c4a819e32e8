#include "worker/switchboard.h"

#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace lockstep {
namespace {

TEST(SwitchboardTest, ABatchArrivesWholeHoweverLongItTakesToPost) {
  constexpr RequestId kBatch = 20000;
  Switchboard board;
  const auto session =
      board.OpenSession([](const std::vector<EngineOutput>& /*outputs*/) {});
  std::vector<std::pair<RequestId, EngineRequest>> requests(kBatch);
  for (RequestId id = 0; id < kBatch; ++id) requests[id].first = id;
  const std::jthread client([&] { session->SubmitAll(std::move(requests)); });
  EXPECT_EQ(board.Receive(std::chrono::minutes(2)).size(), kBatch);
}

}  // namespace
}  // namespace lockstep
