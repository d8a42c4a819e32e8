#include "services/cli/process/restart_backoff.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lockstep {
namespace {

using std::chrono::seconds;
using ::testing::ElementsAre;

std::vector<double> Pauses(RestartBackoff& backoff, size_t count,
                           std::optional<seconds> served) {
  std::vector<double> pauses(count);
  for (double& pause : pauses) {
    pause = std::chrono::duration<double>(backoff.NextPause(served)).count();
  }
  return pauses;
}

TEST(RestartBackoffTest, DoublesUpToALimitThatIsLowerIfTheReplicaLoads) {
  RestartBackoff backoff;
  EXPECT_THAT(Pauses(backoff, 10, std::nullopt),
              ElementsAre(0, 0.25, 0.5, 1, 2, 4, 8, 16, 30, 30));
  EXPECT_THAT(Pauses(backoff, 2, seconds(1)), ElementsAre(2, 2));
}

TEST(RestartBackoffTest, StartsOverAfterAHealthyRun) {
  RestartBackoff backoff;
  EXPECT_THAT(Pauses(backoff, 3, seconds(9)), ElementsAre(0, 0.25, 0.5));
  EXPECT_THAT(Pauses(backoff, 2, seconds(10)), ElementsAre(0, 0));
  EXPECT_THAT(Pauses(backoff, 1, seconds(0)), ElementsAre(0.25));
}

}  // namespace
}  // namespace lockstep
