#include "services/text/request_ledger.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <memory>
#include <thread>

#include "telemetry/exposition.h"

namespace lockstep {
namespace {

TEST(RequestLedgerTest, TokensThatComeTogetherShareTheirGap) {
  const auto ledger =
      std::make_shared<RequestLedger>("gaps", SeriesNames::kOwn);
  const OpenRequest request = ledger->Open(/*whole_call=*/true, "");
  request.tally->CountToken(/*cached_tokens=*/0, /*more=*/0);
  // A longer sleep only lengthens the gaps.
  std::this_thread::sleep_for(std::chrono::milliseconds(33));
  for (const int more : {2, 1, 0}) request.tally->CountToken(0, more);
  EXPECT_THAT(
      telemetry::RenderMetrics(),
      ::testing::AllOf(
          ::testing::HasSubstr(
              R"(inter_token_latency_seconds_count{model="gaps"} 3)"),
          ::testing::HasSubstr(
              R"(inter_token_latency_seconds_bucket{model="gaps",le="0.01"} 0)")));
}

TEST(RequestLedgerTest, APauseWithinAMessageShowsAsItsOwnGap) {
  const auto ledger =
      std::make_shared<RequestLedger>("pause", SeriesNames::kOwn);
  const OpenRequest request = ledger->Open(/*whole_call=*/true, "");
  request.tally->CountToken(/*cached_tokens=*/0, /*more=*/0);
  request.tally->CountToken(0, /*more=*/1);
  request.tally->DropRestOfMessage();
  std::this_thread::sleep_for(std::chrono::milliseconds(11));
  request.tally->CountToken(0, /*more=*/0);
  EXPECT_THAT(
      telemetry::RenderMetrics(),
      ::testing::ContainsRegex(
          R"(token_latency_seconds_bucket\{model="pause",le="0.01"\} [01])"));
}

}  // namespace
}  // namespace lockstep
