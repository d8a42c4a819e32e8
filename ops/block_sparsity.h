#ifndef LOCKSTEP_OPS_BLOCK_SPARSITY_H_
#define LOCKSTEP_OPS_BLOCK_SPARSITY_H_

#include <bit>
#include <cstdint>
#include <tuple>

// The index arithmetic of PoolKeys and SelectBlocks. It is constexpr so that
// CUDA kernels can call it too. A `length` counts the tokens that a query sees,
// its own included.
namespace lockstep::ops {

// Window j covers `size` tokens from `stride * j` on. Its mean key is kept in
// the page of its last token, so a page depends on no token after it.
struct KeyWindows {
  static constexpr int kTokensInPage = 32;

  // How many are complete.
  constexpr int CountIn(int length) const {
    return length < size ? 0 : (length - size) / stride + 1;
  }
  constexpr bool OneEndsAt(int length) const {
    return length >= size && (length - size) % stride == 0;
  }
  constexpr int LastToken(int window) const {
    return window * stride + size - 1;
  }
  constexpr int SlotOf(int last_token) const {
    return first_slot + last_token % kTokensInPage / stride;
  }
  constexpr int end_slot() const { return SlotOf(kTokensInPage - 1) + 1; }

  int size;
  int stride;
  int first_slot;  // Among those that a page has for a head.
};

// The rules of InfLLM-v2 attention.
struct BlockSparsity {
  static constexpr int kCoarseFactor = 4;
  // The exponent of a window's weight is held within plus and minus this, so
  // that scores are finite.
  static constexpr float kMostExponent = 80;

  auto Fields() const {
    return std::tie(kernel_size, kernel_stride, block_size, first_blocks,
                    local_blocks, kept_blocks, dense_length);
  }

  constexpr bool HasWindows() const {
    constexpr int kMost = 1 << 20;
    return kernel_size > 0 && kernel_size <= kMost && kernel_stride > 0 &&
           kernel_stride <= kMost;
  }
  constexpr KeyWindows fine() const { return {kernel_size, kernel_stride, 0}; }
  constexpr KeyWindows coarse() const {
    return {kCoarseFactor * kernel_size, kCoarseFactor * kernel_stride,
            fine().end_slot()};
  }

  constexpr int BlocksIn(int length) const {
    return (length + block_size - 1) / block_size;
  }
  constexpr int pages_per_block() const {
    return block_size / KeyWindows::kTokensInPage;
  }

  // Whether a query leaves any block out.
  constexpr bool Drops(int length) const {
    return length >= dense_length && BlocksIn(length) > kept_blocks;
  }
  // How many tokens it attends to.
  constexpr int KeptTokens(int length) const {
    return Drops(length)
               ? length - (BlocksIn(length) - kept_blocks) * block_size
               : length;
  }
  // The most of that in sequences of up to `longest` tokens.
  constexpr int MostKeptTokens(int longest) const {
    const int64_t sparse = int64_t{kept_blocks} * block_size;
    const int64_t most = sparse < dense_length ? dense_length - 1 : sparse;
    return most < longest ? static_cast<int>(most) : longest;
  }

  // Blocks are kept from the highest priority down, and no two have the same.
  // `scores` has those of the complete fine windows, and none is negative.
  constexpr uint64_t Priority(const float* scores, int block,
                              int length) const {
    constexpr uint64_t kForced = 0x7F800000;  // The bits of infinity.
    const int windows = fine().CountIn(length);
    const int per_block = block_size / kernel_stride;
    const int end = (block + 1) * per_block;
    float best = 0;
    for (int window = block == 0 ? 0 : block * per_block - 1;
         window < end && window < windows; ++window) {
      best = scores[window] > best ? scores[window] : best;
    }
    const bool forced =
        block < first_blocks || block >= BlocksIn(length) - local_blocks;
    const uint64_t score = forced ? kForced : std::bit_cast<uint32_t>(best);
    return score << 32 | ~static_cast<uint32_t>(block);
  }
  static constexpr uint32_t BlockOf(uint64_t priority) {
    return ~static_cast<uint32_t>(priority);
  }

  int32_t kernel_size = 0;    // Of the fine windows.
  int32_t kernel_stride = 0;  // Divides `block_size`.
  int32_t block_size = 0;     // Whole pages.
  // Always kept: the first blocks, and the last up to the query's own.
  int32_t first_blocks = 0;
  int32_t local_blocks = 0;
  int32_t kept_blocks = 0;   // Those included.
  int32_t dense_length = 0;  // A query that sees fewer tokens keeps them all.
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BLOCK_SPARSITY_H_
