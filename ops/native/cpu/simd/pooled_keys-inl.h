// The inner loops of PoolKeys and SelectBlocks.

// Highway's guard, which opens once for each instruction set.
#if defined(LOCKSTEP_OPS_NATIVE_CPU_SIMD_POOLED_KEYS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_NATIVE_CPU_SIMD_POOLED_KEYS_INL_H_
#undef LOCKSTEP_OPS_NATIVE_CPU_SIMD_POOLED_KEYS_INL_H_
#else
#define LOCKSTEP_OPS_NATIVE_CPU_SIMD_POOLED_KEYS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/native/cpu/simd/kv_pages-inl.h"
#include "ops/native/cpu/simd/vector-inl.h"
#include "ops/native/cpu/simd/window_scoring.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::ops::cpu::HWY_NAMESPACE {

template <typename T>
void AddKeysOf(const T* keys, Range tokens, int64_t head_dim, float* sums) {
  const auto kept = [&](Vec v, int64_t first) HWY_ATTR {
    if constexpr (kHasScales<T>) {
      v = hn::Mul(v, hn::LoadU(kFloats, ScalesOf(keys, head_dim) + first));
    }
    return hn::IfThenElseZero(LanesIn(tokens.Shifted(-first)), v);
  };
  for (int64_t dim = 0; dim < head_dim; ++dim) {
    Vec sum = hn::Zero(kFloats);
    for (int64_t first = 0; first < kHalfPanel; first += kLanes) {
      const Strip strip = LoadStrip(keys + KeyOffset(0, dim), first);
      sum = hn::Add(sum, kept(strip.low, first));
      sum = hn::Add(sum, kept(strip.high, first + kHalfPanel));
    }
    sums[dim] += SumOf(sum);
  }
}

inline void AddKeys(DType dtype, const void* keys, Range tokens,
                    int64_t head_dim, float* sums) {
  VisitCacheType(dtype, [&]<typename T>(T) {
    AddKeysOf(static_cast<const T*>(keys), tokens, head_dim, sums);
  });
}

// A vector of query heads, one in each lane. A logit is then one chain of
// multiply-adds, whichever windows are taken with it.
class HeadLanes {
 public:
  static constexpr int kWindows = 8;  // At once, to hide the chains' latency.
  static_assert(kLanes <= WindowScoring::kMostLanes);

  HeadLanes(const WindowScoring& scoring, int64_t first_head)
      : scoring_(scoring),
        heads_(std::min(scoring.heads - first_head, kLanes)) {
    std::fill_n(scoring.scratch, scoring.head_dim * kLanes, 0);
    for (int64_t lane = 0; lane < heads_; ++lane) {
      const float* const query =
          scoring.queries + (first_head + lane) * scoring.head_stride;
      for (int64_t dim = 0; dim < scoring.head_dim; ++dim) {
        scoring.scratch[dim * kLanes + lane] = query[dim] * scoring.scale;
      }
    }
  }

  int64_t heads() const { return heads_; }

  // Multiplies the first kWindows of `range`, and gives how many it has.
  int64_t Multiply(const KeyWindows& windows, Range range) {
    std::array<const float*, kWindows> keys;
    // GCC would compile std::array's members without the target's instructions.
    Vec sums[kWindows];  // NOLINT(*-avoid-c-arrays)
    for (int i = 0; i < kWindows; ++i) {
      const int last = windows.LastToken(
          static_cast<int>(std::min(range.begin + i, range.end - 1)));
      keys[i] = scoring_.pooled +
                scoring_.pages[last / kPageTokens] * scoring_.page_stride +
                windows.SlotOf(last) * scoring_.head_dim;
      sums[i] = hn::Zero(kFloats);
    }
    for (int64_t dim = 0; dim < scoring_.head_dim; ++dim) {
      const Vec queries = hn::LoadU(kFloats, scoring_.scratch + dim * kLanes);
#pragma GCC unroll 8
      for (int i = 0; i < kWindows; ++i) {
        sums[i] = hn::MulAdd(queries, Splat(keys[i][dim]), sums[i]);
      }
    }
    for (int i = 0; i < kWindows; ++i) {
      hn::StoreU(sums[i], kFloats, logits_.data() + i * kLanes);
    }
    return std::min<int64_t>(range.size(), kWindows);
  }

  // Of the last Multiply().
  HWY_INLINE Vec Logits(int64_t i) const {
    return hn::LoadU(kFloats, logits_.data() + i * kLanes);
  }

 private:
  const WindowScoring& scoring_;
  int64_t heads_;
  std::array<float, kWindows * kLanes> logits_ = {};
};

inline void LogSumWindows(const WindowScoring& scoring,
                          const KeyWindows& windows, int count,
                          float* log_sums) {
  for (int64_t head = 0; head < scoring.heads; head += kLanes) {
    HeadLanes lanes(scoring, head);
    Vec max = Splat(std::numeric_limits<float>::lowest());
    Vec sum = hn::Zero(kFloats);
    for (int64_t first = 0; first < count; first += HeadLanes::kWindows) {
      const int64_t taken = lanes.Multiply(windows, {first, count});
      const Vec before = max;
      for (int64_t i = 0; i < taken; ++i) max = hn::Max(max, lanes.Logits(i));
      sum = hn::Mul(sum, SoftmaxExp(hn::Sub(before, max)));
      for (int64_t i = 0; i < taken; ++i) {
        sum = hn::Add(sum, SoftmaxExp(hn::Sub(lanes.Logits(i), max)));
      }
    }
    std::array<float, kLanes> sums;
    hn::StoreU(sum, kFloats, sums.data());
    StoreUpTo(max, lanes.heads(), log_sums + head);
    for (int64_t lane = 0; lane < lanes.heads(); ++lane) {
      log_sums[head + lane] += std::log(sums[lane]);
    }
  }
}

inline void ScoreWindows(const WindowScoring& scoring,
                         const KeyWindows& windows, Range range,
                         const float* log_sums, float* scores) {
  const Vec most = Splat(BlockSparsity::kMostExponent);
  std::fill(scores + range.begin, scores + range.end, 0);
  for (int64_t head = 0; head < scoring.heads; head += kLanes) {
    HeadLanes lanes(scoring, head);
    // Lanes without a head get NaN, which weighs nothing.
    const Vec log_sum = LoadUpTo(log_sums + head, lanes.heads(),
                                 std::numeric_limits<float>::quiet_NaN());
    for (int64_t first = range.begin; first < range.end;
         first += HeadLanes::kWindows) {
      const int64_t taken = lanes.Multiply(windows, {first, range.end});
      for (int64_t i = 0; i < taken; ++i) {
        const Vec exponent = hn::Sub(lanes.Logits(i), log_sum);
        const Vec weights =
            BoundedExp(hn::Clamp(exponent, hn::Neg(most), most));
        scores[first + i] +=
            SumOf(hn::IfThenZeroElse(hn::IsNaN(exponent), weights));
      }
    }
  }
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // LOCKSTEP_OPS_NATIVE_CPU_SIMD_POOLED_KEYS_INL_H_
