#include "telemetry/exposition.h"

#include <array>
#include <optional>

#include "gmock/gmock.h"

namespace lockstep::telemetry {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(ExpositionTest, ASeriesIsSharedAndLastsAsLongAsItsLastHandle) {
  std::optional<Counter> first(std::in_place, "a_total", "A.", Labels{});
  std::optional<Counter> second(std::in_place, "a_total", "A.", Labels{});
  first->Add(2);
  second->Add(3);
  first.reset();
  EXPECT_THAT(RenderMetrics(), HasSubstr("\na_total 5\n"));
  second.reset();
  EXPECT_THAT(RenderMetrics(), Not(HasSubstr("a_total")));
}

TEST(ExpositionTest, SnapshotsJoinOneBlockWithoutDoublesOrDamage) {
  const Histogram times("b_seconds", "B.", {}, std::array{0.5});
  times.Observe(0.25);
  SetProcessLabels({{"rank", "1"}});
  const std::string snapshot = SnapshotMetrics();
  SetProcessLabels({});
  times.Observe(2);
  {
    const ExtraMetrics extra([&] {
      return std::vector<std::string>{snapshot.substr(0, 99), "", "[7]",
                                      snapshot, snapshot};
    });
    EXPECT_THAT(RenderMetrics(), HasSubstr(R"(# TYPE b_seconds histogram
b_seconds_count 2
b_seconds_sum 2.25
b_seconds_bucket{le="0.5"} 1
b_seconds_bucket{le="+Inf"} 2
b_seconds_count{rank="1"} 1
b_seconds_sum{rank="1"} 0.25
b_seconds_bucket{rank="1",le="0.5"} 1
b_seconds_bucket{rank="1",le="+Inf"} 1
# HELP )"));
  }
  EXPECT_THAT(RenderMetrics(), Not(HasSubstr("rank")));
}

}  // namespace
}  // namespace lockstep::telemetry
