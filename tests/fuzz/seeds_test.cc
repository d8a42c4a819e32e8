// Keeps the fuzz targets and their seeds working, in a build without libFuzzer.

#include "gtest/gtest.h"
#include "tests/fuzz/targets.h"

namespace lockstep::testing {
namespace {

TEST(FuzzSeedsTest, EachIsAcceptedUnlessItsNameStartsWithBad) {
  for (const FuzzTarget& target : kFuzzTargets) {
    const auto seeds = ReadSeeds(target.name);
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (const auto& [name, input] : seeds) {
      EXPECT_EQ(target.run(input), !name.starts_with("bad_"))
          << target.name << "/" << name;
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
