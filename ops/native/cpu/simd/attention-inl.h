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
#include <numbers>

#include "ops/native/cpu/simd/attention.h"
#include "ops/native/cpu/simd/page_product-inl.h"
#include "ops/native/cpu/simd/prefetch.h"
#include "ops/native/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

// The tokens of `split` that `row` sees, counted from the start of the split.
HWY_INLINE Range VisibleIn(const AttentionTile& tile, int64_t split, int row) {
  return Intersect(tile.visible[row].Shifted(-split * kSplitTokens),
                   {0, kSplitTokens});
}

// exp(x * scale) for x <= 0, as SoftmaxExp() but in two thirds of its
// instructions: in base 2 the scale costs nothing, and the rest needs no care.
class ScoreWeights {
 public:
  HWY_INLINE explicit ScoreWeights(float scale)
      : to_base_2_(Splat(scale * std::numbers::log2e_v<float>)) {}

  HWY_INLINE Vec operator()(Vec x) const {
    // Adding this leaves the nearest power, as an exponent, in the low bits.
    const Vec rounder = Splat(0x1.8p23F + 127);
    const Vec rounded = hn::MulAdd(x, to_base_2_, rounder);
    const Vec power = hn::Sub(rounded, rounder);
    const Vec rest = hn::MulSub(x, to_base_2_, power);
    // The best fit to 2^rest that is exact at 0. It is within 1e-7.
    Vec series = Splat(0.00132647355F);
#pragma GCC unroll 5
    for (const float term :
         {0.00967151765F, 0.0555073395F, 0.240222424F, 0.693147004F, 1.0F}) {
      series = hn::MulAdd(series, rest, Splat(term));
    }
    const auto two_to_power = hn::ShiftLeft<23>(hn::BitCast(kWords, rounded));
    return hn::IfThenZeroElse(
        hn::Lt(power, Splat(kLeastPower)),
        hn::Mul(series, hn::BitCast(kFloats, two_to_power)));
  }

 private:
  static constexpr float kLeastPower = -86;

  Vec to_base_2_;
};

// The pages of a split that hold what is seen of it.
struct SplitPages {
  SplitPages(const AttentionTile& tile, const CachedSplit& cached)
      : split(cached.positions.begin / kSplitTokens),
        seen(Range{cached.positions.begin / kPageTokens,
                   DivideRoundingUp(cached.positions.end, kPageTokens)}
                 .Shifted(-split * kSplitPages)) {
    for (int64_t page = seen.begin; page < seen.end; ++page) {
      keys[page] = cached.keys +
                   cached.pages[split * kSplitPages + page] * tile.page_bytes;
      values[page] = keys[page] + tile.part_bytes;
    }
  }

  int64_t split;
  Range seen;
  std::array<const std::byte*, kSplitPages> keys = {};
  std::array<const std::byte*, kSplitPages> values = {};
};

// Works through one split: scores, then their softmax weights, then values.
// Some row must see some of it.
template <typename T>
class SplitAttention {
 public:
  SplitAttention(const AttentionTile& tile, const CachedSplit& cached,
                 PartialAttention out)
      : tile_(tile),
        pages_(tile, cached),
        out_(out),
        blocks_(BlocksInPart(tile.head_dim)),
        end_row_(tile.rows) {
    for (int row = 0; row < tile.rows; ++row) {
      visible_[row] = VisibleIn(tile, pages_.split, row);
    }
    while (visible_[first_row_].size() == 0) ++first_row_;
    while (visible_[end_row_ - 1].size() == 0) --end_row_;
    for (int row = first_row_; row < end_row_; ++row) {
      shared_ = Intersect(shared_, visible_[row]);
    }
  }

  void Run(const CachedSplit& next) {
    const SplitPages next_pages(tile_, next);
    BlocksAhead ahead;
    ListBlocksAhead(next_pages, ahead);
    Approach(pages_.values, pages_.seen);
    ScoreKeys(ahead);
    Approach(next_pages.keys, next_pages.seen);
    if (shared_.size() == kSplitTokens) {
      Soften</*kSeesAll=*/true>();
    } else {
      Soften</*kSeesAll=*/false>();
    }

    // A masked slot may hold NaN, which even a weight of 0 would spread. So the
    // tile takes only the tokens that all its rows see, and each row goes alone
    // through those before and after them, in the same order.
    const bool starts_shared = shared_.contains(0);
    if (!starts_shared) SumEachRow({0, shared_.begin}, /*accumulate=*/false);
    SumValues({first_row_, end_row_}, shared_, !starts_shared, ahead);
    if (shared_.end < kSplitTokens) {
      SumEachRow({shared_.end, kSplitTokens}, /*accumulate=*/true);
    }
  }

 private:
  static constexpr float kMasked = -std::numeric_limits<float>::infinity();
  // How far the prefetches run before the products, into the next split.
  static constexpr int64_t kBlocksAhead = sizeof(T) == 1 ? 8 : 4;

  // In the order in which a short tile, which waits for memory, reads them.
  void ListBlocksAhead(const SplitPages& next, BlocksAhead& ahead) const {
    constexpr int64_t kBlockBytes = kBlockElements * sizeof(T);
    int64_t to_skip = kBlocksAhead;
    int64_t wanted = 2 * pages_.seen.size() * blocks_;
    const auto add = [&](const std::byte* part, int64_t block) {
      if (--to_skip < 0 && --wanted >= 0) ahead.Add(part + block * kBlockBytes);
    };
    for (const SplitPages* pages : {&pages_, &next}) {
      const auto [first, end] = pages->seen;
      for (int64_t block = 0; block < blocks_ && wanted > 0; ++block) {
        for (int64_t page = first; page < end; ++page) {
          add(pages->keys[page], block);
        }
      }
      for (int64_t page = first; page < end && wanted > 0; ++page) {
        for (int64_t block = 0; block < blocks_; ++block) {
          add(pages->values[page], block);
        }
      }
    }
  }

  // Has the addresses of some keys or values translated, which takes too long
  // for the prefetches to hide, and fetches their scales.
  void Approach(const std::array<const std::byte*, kSplitPages>& parts,
                Range pages) const {
    constexpr int64_t kSmallestMapping = 4096;
    for (int64_t page = pages.begin; page < pages.end; ++page) {
      PrefetchBytes(parts[page], tile_.part_bytes, kSmallestMapping);
      if constexpr (kHasScales<T>) {
        PrefetchBytes(parts[page] + blocks_ * kBlockElements,
                      kPageTokens * sizeof(float));
      }
    }
  }

  float* Score(int64_t row, uint64_t token) {
    return scores_.data() + token / kPageTokens * kQueryBlock +
           row * kPageTokens + token % kPageTokens;
  }

  // Multiplies by the scales of a vector of tokens, if the cache has any.
  HWY_INLINE Vec Scaled(Vec v, const std::byte* const* parts,
                        uint64_t token) const {
    if constexpr (kHasScales<T>) {
      const float* const scales =
          ScalesOf(reinterpret_cast<const T*>(parts[token / kPageTokens]),
                   tile_.head_dim);
      return hn::Mul(v, hn::LoadU(kFloats, scales + token % kPageTokens));
    }
    return v;
  }

  void ScoreKeys(BlocksAhead& ahead) {
    MultiplyPages<T>({.rows = end_row_ - first_row_,
                      .panels = pages_.seen,
                      .depth = {0, tile_.head_dim},
                      .a = tile_.queries + QueryOffset(first_row_, 0),
                      .pages = pages_.keys.data(),
                      .of_keys = true,
                      .c = Score(first_row_, 0),
                      .c_row_stride = kPageTokens,
                      .c_panel_stride = kQueryBlock,
                      .accumulate = false},
                     ahead);
  }

  // Turns scores into weights. Two passes let the rows' work overlap.
  template <bool kSeesAll>
  void Soften() {
    const auto visible = [this](int row) {
      return kSeesAll ? Range{0, kSplitTokens} : visible_[row];
    };
    for (int row = first_row_; row < end_row_; ++row) {
      FindMax(row, visible(row));
    }
    for (int row = first_row_; row < end_row_; ++row) {
      Exponentiate(row, visible(row));
    }
  }

  // Also masks the lanes beside those that the row sees.
  HWY_INLINE void FindMax(int row, Range visible) {
    const auto [begin, end] = visible;
    if (begin == end) return;
    Vec max = Splat(kMasked);
#pragma GCC unroll 8
    for (int64_t token = begin / kLanes * kLanes; token < end;
         token += kLanes) {
      Vec scores = Scaled(hn::Load(kFloats, Score(row, token)),
                          pages_.keys.data(), token);
      const bool at_edge = token < begin || token + kLanes > end;
      if (at_edge) {
        scores = hn::IfThenElse(LanesIn(visible.Shifted(-token)), scores,
                                Splat(kMasked));
      }
      if (at_edge || kHasScales<T>) {
        hn::Store(scores, kFloats, Score(row, token));
      }
      max = hn::Max(max, scores);
    }
    out_.max_score(row) = MaxOf(max);
  }

  HWY_INLINE void Exponentiate(int row, Range visible) {
    const auto [begin, end] = visible;
    if (begin == end) return;
    const Vec max = Splat(out_.max_score(row));
    const ScoreWeights weigh(tile_.scale);
    Vec sum = hn::Zero(kFloats);
#pragma GCC unroll 8
    for (int64_t token = begin / kLanes * kLanes; token < end;
         token += kLanes) {
      const Vec weights =
          weigh(hn::Sub(hn::Load(kFloats, Score(row, token)), max));
      hn::Store(Scaled(weights, pages_.values.data(), token), kFloats,
                Score(row, token));
      sum = hn::Add(sum, weights);
    }
    out_.weight(row) = SumOf(sum);
  }

  void SumValues(Range rows, Range tokens, bool accumulate,
                 BlocksAhead& ahead) {
    if (accumulate && tokens.size() == 0) return;
    MultiplyPages<T>(
        {.rows = static_cast<int>(rows.size()),
         .panels = {0, blocks_},
         .depth = tokens.size() > 0 ? tokens : Range{},
         .a = Score(rows.begin, 0),
         .pages = pages_.values.data(),
         .of_keys = false,
         .c = out_.values(static_cast<int>(rows.begin), tile_.head_dim),
         .c_row_stride = blocks_ * kPanelWidth,
         .c_panel_stride = kPanelWidth,
         .accumulate = accumulate},
        ahead);
  }

  // Takes those of `tokens` that each row sees. A token's heads go together.
  void SumEachRow(Range tokens, bool accumulate) {
    BlocksAhead none;
    for (Range rows = {first_row_, first_row_}; rows.end < end_row_;) {
      rows = {rows.end, rows.end + 1};
      const Range visible = visible_[rows.begin];
      while (rows.end < end_row_ && visible_[rows.end] == visible) ++rows.end;
      SumValues(rows, Intersect(tokens, visible), accumulate, none);
    }
  }

  alignas(64) std::array<float, kSplitPages * kQueryBlock> scores_;
  const AttentionTile& tile_;
  const SplitPages pages_;
  const PartialAttention out_;
  const int64_t blocks_;  // In a page's keys, and in its values.
  std::array<Range, kQueryRows> visible_;
  // The rows outside these see nothing of the split.
  int first_row_ = 0;
  int end_row_;
  Range shared_ = {0, kSplitTokens};  // What all those rows see.
};

inline void AttendSplit(const AttentionTile& tile, const CachedSplit& cached,
                        const CachedSplit& next, PartialAttention out) {
  VisitCacheType(tile.cache_dtype, [&]<typename T>(T) {
    SplitAttention<T>(tile, cached, out).Run(next);
  });
}

inline void MergeSplit(const AttentionTile& tile, int64_t split,
                       PartialAttention next, PartialAttention total) {
  const int64_t head_dim = tile.head_dim;
  const ScoreWeights weigh(tile.scale);
  for (int row = 0; row < tile.rows; ++row) {
    if (VisibleIn(tile, split, row).size() == 0) continue;
    if (tile.visible[row].begin >= split * kSplitTokens) {
      total.max_score(row) = next.max_score(row);
      total.weight(row) = next.weight(row);
      std::copy_n(next.values(row, head_dim), RoundUp(head_dim, kPanelWidth),
                  total.values(row, head_dim));
      continue;
    }
    // Each side is scaled down to the higher maximum, so one of them by 1.
    // Asking which would be a branch that nothing predicts.
    const Vec old_max = Splat(total.max_score(row));
    const Vec next_max = Splat(next.max_score(row));
    const Vec rise = hn::Sub(next_max, old_max);
    const Vec shrink = weigh(hn::Neg(hn::Abs(rise)));
    const auto rises = hn::Gt(rise, hn::Zero(kFloats));
    const Vec of_total = hn::IfThenElse(rises, shrink, Splat(1));
    const Vec of_next = hn::IfThenElse(rises, Splat(1), shrink);
    const auto merged = [&](Vec old_sum, Vec next_sum) HWY_ATTR {
      return hn::MulAdd(old_sum, of_total, hn::Mul(next_sum, of_next));
    };
    total.max_score(row) =
        hn::GetLane(hn::IfThenElse(rises, next_max, old_max));
    total.weight(row) =
        hn::GetLane(merged(Splat(total.weight(row)), Splat(next.weight(row))));

    const float* const added = next.values(row, head_dim);
    float* const sums = total.values(row, head_dim);
    for (int64_t i = 0; i < head_dim; i += kLanes) {
      hn::StoreU(
          merged(hn::LoadU(kFloats, sums + i), hn::LoadU(kFloats, added + i)),
          kFloats, sums + i);
    }
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_ATTENTION_INL_H_
