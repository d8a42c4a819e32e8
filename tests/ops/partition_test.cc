#include "ops/partition.h"

#include "gtest/gtest.h"

namespace lockstep::ops {
namespace {

// The ranks start at items 0, 3, 6, 8 and 10, and the groups at 0, 4 and 8.
TEST(PartitionTest, AGroupGoesToTheRankWithItsFirstItem) {
  const Partition groups = Partition::Even(12, 5).Grouped(4);
  std::vector<int64_t> sizes;
  sizes.reserve(groups.ranks());
  for (int rank = 0; rank < groups.ranks(); ++rank) {
    sizes.push_back(groups[rank].size());
  }
  EXPECT_EQ(sizes, (std::vector<int64_t>{1, 1, 0, 1, 0}));
}

}  // namespace
}  // namespace lockstep::ops
