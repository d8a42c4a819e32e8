#ifndef LOCKSTEP_OPS_PARTITION_H_
#define LOCKSTEP_OPS_PARTITION_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace lockstep::ops {

constexpr int64_t DivideRoundingUp(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

constexpr int64_t RoundUp(int64_t a, int64_t multiple) {
  return DivideRoundingUp(a, multiple) * multiple;
}

// The indices from `begin` up to, but not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
  constexpr bool contains(int64_t i) const { return begin <= i && i < end; }
  constexpr Range Scaled(int64_t factor) const {
    return {begin * factor, end * factor};
  }
  constexpr Range Shifted(int64_t offset) const {
    return {begin + offset, end + offset};
  }
  bool operator==(const Range&) const = default;
};

constexpr Range Intersect(Range a, Range b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

// Part `index` of `count` items cut into `parts` whose sizes differ by at most
// one, the larger first.
constexpr Range EvenPart(int64_t count, int64_t parts, int64_t index) {
  const int64_t size = count / parts;
  const int64_t larger = count % parts;
  return {index * size + std::min(index, larger),
          (index + 1) * size + std::min(index + 1, larger)};
}

// Consecutive ranges that start at 0, one for each rank. Some may be empty.
class Partition {
 public:
  // Cuts `count` items as evenly as whole tiles of `tile` items allow.
  static Partition Even(int64_t count, int ranks, int64_t tile = 1) {
    Partition partition;
    for (int rank = 0; rank < ranks; ++rank) {
      const Range tiles = EvenPart(DivideRoundingUp(count, tile), ranks, rank);
      partition.bounds_.push_back(std::min(tiles.end * tile, count));
    }
    return partition;
  }

  // The same cut where each item has become `factor` items.
  Partition Scaled(int64_t factor) const {
    Partition scaled = *this;
    for (int64_t& bound : scaled.bounds_) bound *= factor;
    return scaled;
  }

  // The cut of whole groups of `group` items that gives each group to the rank
  // with its first item.
  Partition Grouped(int64_t group) const {
    Partition grouped = *this;
    for (int64_t& bound : grouped.bounds_)
      bound = DivideRoundingUp(bound, group);
    return grouped;
  }

  int ranks() const { return static_cast<int>(bounds_.size()) - 1; }
  int64_t total() const { return bounds_.back(); }
  Range operator[](int rank) const {
    return {bounds_[rank], bounds_[rank + 1]};
  }

 private:
  std::vector<int64_t> bounds_ = {0};
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_PARTITION_H_
