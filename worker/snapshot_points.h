#ifndef LOCKSTEP_WORKER_SNAPSHOT_POINTS_H_
#define LOCKSTEP_WORKER_SNAPSHOT_POINTS_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "ops/layouts.h"

namespace lockstep {

// Where a prompt that has come to `position` next stops for a snapshot of its
// state, or `length` if nowhere. Its first `shared` tokens are in the pages of
// another prompt. A step takes up to `step_tokens`.
inline int NextSnapshotPoint(int position, int length, int shared,
                             int step_tokens) {
  constexpr int kLeastInterval = 256;
  // Intervals grow, so that one long prompt does not evict all other snapshots.
  const auto interval = static_cast<int64_t>(
      std::max(std::bit_ceil<uint32_t>(std::max(step_tokens, kLeastInterval)),
               std::bit_floor<uint32_t>(position) / 4));
  // The same prompt needs a token to compute when it comes again.
  const int64_t last = (length - 1) / ops::kPageTokens * ops::kPageTokens;
  int64_t next = length;
  for (const int64_t point :
       {int64_t{shared}, ops::RoundUp(position + 1, interval), last}) {
    if (point > position) next = std::min(next, point);
  }
  return static_cast<int>(next);
}

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_SNAPSHOT_POINTS_H_
