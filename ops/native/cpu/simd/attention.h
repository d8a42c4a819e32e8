#ifndef LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_H_
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_H_

#include <cstddef>
#include <cstdint>

#include "ops/layouts.h"

// What the attention kernels take.
namespace lockstep::ops::cpu {

// Attention walks the cache in splits of this many absolute positions.
inline constexpr int kSplitPages = 4;
inline constexpr int64_t kSplitTokens = kSplitPages * kPageTokens;

// No instruction set takes more queries at once.
inline constexpr int kMaxQueryRows = 12;

// Queries and scores lie in blocks of [kMaxQueryRows][32], which a kernel reads
// at fixed offsets.
inline constexpr int64_t kQueryBlock = kMaxQueryRows * kPanelWidth;

constexpr int64_t QueryOffset(int64_t row, int64_t column) {
  return column / kPanelWidth * kQueryBlock + row * kPanelWidth +
         column % kPanelWidth;
}

// What some queries see of one KV head of one sequence, within one split.
struct CachedSplit {
  const std::byte* keys;  // Of this head in page 0.
  const int32_t* pages;   // The sequence's.
  Range positions;        // From the first that any sees to the last.
};

// Queries that read one KV head of one sequence.
struct AttentionTile {
  int rows;
  const float* queries;  // At QueryOffset().
  const Range* visible;  // The positions that each row sees. None is empty.
  int64_t head_dim;
  float scale;  // Positive.

  DType cache_dtype;
  int64_t page_bytes;  // From a page to the next.
  int64_t part_bytes;  // From a head's keys to its values.
};

// Softmax-weighted values over some splits, not yet divided by their weight.
// It views Size(head_dim) floats.
struct PartialAttention {
  static constexpr int64_t Size(int64_t head_dim) {
    return kPanelWidth + kMaxQueryRows * RoundUp(head_dim, kPanelWidth);
  }
  static_assert(kMaxQueryRows <= kPanelWidth / 2);

  float& max_score(int row) const { return data[row]; }
  float& weight(int row) const { return data[kPanelWidth / 2 + row]; }
  float* values(int row, int64_t head_dim) const {
    return data + kPanelWidth + row * RoundUp(head_dim, kPanelWidth);
  }

  float* data;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_H_
