// Attention of a tile of queries over one split of the KV cache.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/native/cpu/simd/multiply-inl.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// The tokens of `split` that `row` sees, counted from the start of the split.
inline Range VisibleIn(const AttentionTile& tile, int64_t split, int row) {
  return Intersect(tile.visible[row].Shifted(-split * kSplitTokens),
                   {0, kSplitTokens});
}

// Works through one split: scores, then their softmax weights, then values.
// Some row must see some of it.
template <typename T>
class SplitAttention {
 public:
  SplitAttention(const AttentionTile& tile, int64_t split, PartialAttention out)
      : tile_(tile),
        out_(out),
        split_(split),
        start_(split * kSplitTokens),
        padded_dim_(RoundUp(tile.head_dim, kPanelWidth)),
        end_row_(tile.rows) {
    while (Visible(first_row_).size() == 0) ++first_row_;
    while (Visible(end_row_ - 1).size() == 0) --end_row_;
    for (int row = first_row_; row < end_row_; ++row) {
      shared_ = Intersect(shared_, Visible(row));
      if (Visible(row).size() == 0) continue;
      seen_ = {std::min(seen_.begin, Visible(row).begin),
               std::max(seen_.end, Visible(row).end)};
    }
  }

  void Run() {
    ScoreKeys();
    for (int row = first_row_; row < end_row_; ++row) Exponentiate(row);
    // A masked slot may hold NaN, which even a weight of 0 would spread. So the
    // tile takes only the tokens that all its rows see, and each row goes alone
    // through those before and after them, in the same order.
    if (!shared_.contains(0)) {
      for (int row = first_row_; row < end_row_; ++row) {
        std::fill_n(out_.values(row, tile_.head_dim), padded_dim_, 0.0F);
        AddValues(row, {0, shared_.begin});
      }
    }
    SumSharedValues();
    if (shared_.end == kSplitTokens) return;
    for (int row = first_row_; row < end_row_; ++row) {
      AddValues(row, {shared_.end, kSplitTokens});
    }
  }

 private:
  static constexpr int64_t kLineBytes = kPanelWidth * sizeof(T);

  Range Visible(int row) const { return VisibleIn(tile_, split_, row); }

  // Of the page with `token`, which counts from the start of the split.
  const T* Keys(int64_t token) const {
    return static_cast<const T*>(tile_.keys) +
           tile_.pages[(start_ + token) / kPageTokens] * tile_.page_stride;
  }
  const T* Values(int64_t token) const {
    return Keys(token) + kPageTokens * padded_dim_;
  }

  float* Score(int row, int64_t token) {
    return scores_.data() + TileOffset(kTileRows, row, token);
  }

  // While a page's keys are multiplied, its values are prefetched.
  void ScoreKeys() {
    for (int64_t token = seen_.begin / kPageTokens * kPageTokens;
         token < seen_.end; token += kPageTokens) {
      Multiply<T>({.rows = end_row_ - first_row_,
                   .panels = 1,
                   .depth = tile_.head_dim,
                   .a = tile_.queries + first_row_ * kPanelWidth,
                   .a_block_stride = tile_.rows * kPanelWidth,
                   .b = Keys(token),
                   .b_panel_stride = 0,
                   .c = Score(first_row_, token),
                   .c_row_stride = kPanelWidth,
                   .c_panel_stride = 0,
                   .accumulate = false,
                   .prefetch_offset = padded_dim_ * kLineBytes,
                   .prefetch_step = kLineBytes});
    }
  }

  void Exponentiate(int row) {
    constexpr float kMasked = -std::numeric_limits<float>::infinity();
    const auto [begin, end] = Visible(row);
    if (begin == end) return;
    const int64_t first = begin / kLanes * kLanes;
    for (int64_t token = first; token < begin; ++token) {
      *Score(row, token) = kMasked;
    }
    for (int64_t token = end; token % kLanes != 0; ++token) {
      *Score(row, token) = kMasked;
    }
    Vec max = Splat(kMasked);
    for (int64_t token = first; token < end; token += kLanes) {
      max = hn::Max(max, hn::Load(kFloats, Score(row, token)));
    }
    max = hn::MaxOfLanes(kFloats, max);
    Vec sum = hn::Zero(kFloats);
    for (int64_t token = first; token < end; token += kLanes) {
      const Vec below_max = hn::Sub(hn::Load(kFloats, Score(row, token)), max);
      const Vec weights = SoftmaxExp(hn::Mul(below_max, Splat(tile_.scale)));
      hn::Store(weights, kFloats, Score(row, token));
      sum = hn::Add(sum, weights);
    }
    out_.max_score(row) = hn::GetLane(max);
    out_.weight(row) = SumOf(sum);
  }

  // While a page's values are summed, keys of the next split are prefetched.
  void SumSharedValues() {
    for (int64_t token = shared_.begin; token < shared_.end;
         token = RoundUp(token + 1, kPageTokens)) {
      const int64_t later = token + kSplitTokens;
      const bool has_later = start_ + later < tile_.visible[end_row_ - 1].end;
      const int64_t ahead = has_later ? Keys(later) - Values(token) : 0;
      const int64_t place = token % kPageTokens;
      Multiply<T>({.rows = end_row_ - first_row_,
                   .panels = padded_dim_ / kPanelWidth,
                   .depth = std::min(shared_.end - token, kPageTokens - place),
                   .a = Score(first_row_, token),
                   .a_block_stride = 0,
                   .b = Values(token) + ValueOffset(place, 0),
                   .b_panel_stride = kPageTokens * kPanelWidth,
                   .c = out_.values(first_row_, tile_.head_dim),
                   .c_row_stride = padded_dim_,
                   .c_panel_stride = kPanelWidth,
                   .accumulate = token > 0,
                   .prefetch_offset = ahead * int64_t{sizeof(T)},
                   .prefetch_step = kLineBytes});
    }
  }

  // Adds those of `tokens` that `row` sees.
  void AddValues(int row, Range tokens) {
    const auto [begin, end] = Intersect(tokens, Visible(row));
    for (int64_t token = begin; token < end; ++token) AddValue(row, token);
  }

  void AddValue(int row, int64_t token) {
    const Vec weight = Splat(*Score(row, token));
    for (int64_t dim = 0; dim < padded_dim_; dim += kPanelWidth) {
      const T* const line =
          Values(token) + ValueOffset(token % kPageTokens, dim);
      float* const sums = out_.values(row, tile_.head_dim) + dim;
      for (int64_t first = 0; first < kHalfPanel; first += kLanes) {
        StoreStrip(
            MulAddStrip(weight, LoadStrip(line, first), LoadStrip(sums, first)),
            first, sums);
      }
    }
  }

  alignas(64) std::array<float, kTileRows * kSplitTokens> scores_;
  const AttentionTile& tile_;
  const PartialAttention out_;
  const int64_t split_;
  const int64_t start_;
  const int64_t padded_dim_;
  // The rows outside these see nothing of the split.
  int first_row_ = 0;
  int end_row_;
  Range shared_ = {0, kSplitTokens};  // What all those rows see.
  Range seen_ = {kSplitTokens, 0};    // What any of them sees.
};

inline void AttendSplit(const AttentionTile& tile, int64_t split,
                        PartialAttention out) {
  if (tile.cache_dtype == DType::kF16) {
    SplitAttention<F16>(tile, split, out).Run();
  } else {
    SplitAttention<float>(tile, split, out).Run();
  }
}

inline void MergeSplit(const AttentionTile& tile, int64_t split,
                       PartialAttention next, PartialAttention total) {
  for (int row = 0; row < tile.rows; ++row) {
    if (VisibleIn(tile, split, row).size() == 0) continue;
    if (tile.visible[row].begin >= split * kSplitTokens) {
      total.max_score(row) = next.max_score(row);
      total.weight(row) = next.weight(row);
      std::copy_n(next.values(row, tile.head_dim),
                  RoundUp(tile.head_dim, kPanelWidth),
                  total.values(row, tile.head_dim));
      continue;
    }
    // The side with the lower maximum is scaled down to the other's.
    const float rise = next.max_score(row) - total.max_score(row);
    const float shrink =
        hn::GetLane(SoftmaxExp(Splat(-std::abs(rise) * tile.scale)));
    const PartialAttention& lower = rise > 0 ? total : next;
    const PartialAttention& higher = rise > 0 ? next : total;
    total.max_score(row) = higher.max_score(row);
    total.weight(row) = lower.weight(row) * shrink + higher.weight(row);

    const float* const scaled = lower.values(row, tile.head_dim);
    const float* const kept = higher.values(row, tile.head_dim);
    float* const sums = total.values(row, tile.head_dim);
    for (int64_t i = 0; i < tile.head_dim; i += kLanes) {
      hn::StoreU(hn::MulAdd(hn::LoadU(kFloats, scaled + i), Splat(shrink),
                            hn::LoadU(kFloats, kept + i)),
                 kFloats, sums + i);
    }
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_INL_H_
