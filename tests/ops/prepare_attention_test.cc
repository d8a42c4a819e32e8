#include "ops/base/prepare_attention.h"

#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "tests/ops/attention_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

// A norm in the terms of its definition.
struct PlainNorm {
  void Apply(std::span<float> x) {
    const auto count = static_cast<double>(x.size());
    const double mean = kind == NormKind::kLayer
                            ? std::accumulate(x.begin(), x.end(), 0.) / count
                            : 0;
    double variance = 0;
    for (const float value : x) variance += std::pow(value - mean, 2) / count;
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = static_cast<float>(
          (x[i] - mean) / std::sqrt(variance + kEpsilon) *
              weight.view().data<float>()[i] +
          (kind == NormKind::kLayer ? bias.view().data<float>()[i] : 0));
    }
  }

  static constexpr float kEpsilon = 1e-2F;
  NormKind kind;
  HostTensor weight;
  HostTensor bias;  // Only for NormKind::kLayer.
};

// `angles` holds cosines, then sines.
void RotatePlainly(std::span<const float> angles, std::span<float> x) {
  const size_t pairs = angles.size() / 2;
  for (size_t i = 0; i < pairs; ++i) {
    const double first = x[i];
    const double second = x[pairs + i];
    x[i] = static_cast<float>(first * angles[i] - second * angles[pairs + i]);
    x[pairs + i] =
        static_cast<float>(second * angles[i] + first * angles[pairs + i]);
  }
}

class PrepareAttentionTest : public AttentionTest {
 protected:
  static constexpr Range kTokens = {0, 35};

  void StartWith(const Shape& shape, std::optional<NormKind> kind,
                 int64_t pairs) {
    Start(shape);
    const auto random = [&](unsigned seed) {
      return HostTensor::Random({shape.head_dim}, seed, DType::kF32, 0.7F);
    };
    query_norm_ = key_norm_ = std::nullopt;
    if (kind.has_value()) {
      query_norm_ = {*kind, random(4), random(5)};
      key_norm_ = {*kind, random(6), random(7)};
    }
    angles_ =
        HostTensor::Random({kTokens.end, 2 * pairs}, 8, DType::kF32, 0.7F);
  }

  NormParams PutNorm(const std::optional<PlainNorm>& norm) {
    if (!norm.has_value()) return {};
    return {norm->kind, PlainNorm::kEpsilon, Put(norm->weight),
            norm->kind == NormKind::kLayer ? Put(norm->bias) : View()};
  }

  // Fills the cache, and gives the transformed queries.
  HostTensor Prepare(Range tokens) {
    HostTensor heads =
        WithGaps(tokens.size(), heads_.size() + 2 * kv_heads_.size());
    Range place;
    for (const auto& [all, held] : {std::pair{&queries_, heads_},
                                    {&keys_, kv_heads_},
                                    {&values_, kv_heads_}}) {
      place = {place.end, place.end + held.size()};
      CopyHeads(all->view().Rows(tokens).Slice(1, held),
                heads.view().Slice(1, place));
    }
    const View there = Inside(Put(heads));
    const View angles = Put(angles_).Rows(tokens);
    EXPECT_OK(PrepareAttention::Call(handle(), config(), there,
                                     {PutNorm(query_norm_), PutNorm(key_norm_),
                                      angles.size(1) > 0 ? angles : View()},
                                     Put(HostTensor::Of(SlotsOf({tokens}))),
                                     cache_));
    return Get(there.Slice(1, {0, heads_.size()}));
  }

  void TransformPlainly(std::optional<PlainNorm>& norm, const View& heads) {
    for (int64_t row = 0; row < kTokens.end; ++row) {
      for (int64_t head = 0; head < heads.size(1); ++head) {
        if (norm.has_value()) norm->Apply(Head(heads, row, head));
        RotatePlainly(Values(angles_.view().Rows({row, row + 1})),
                      Head(heads, row, head));
      }
    }
  }

  std::optional<PlainNorm> query_norm_;
  std::optional<PlainNorm> key_norm_;
  HostTensor angles_{Geometry()};
};

TEST_P(PrepareAttentionTest, NormalizesRotatesAndStores) {
  struct Case {
    DType cache;
    int64_t head_dim;
    std::optional<NormKind> norm;
    int64_t pairs;
  };
  for (const auto& [cache, head_dim, norm, pairs] :
       {Case{DType::kF32, 7, NormKind::kLayer, 2},
        {DType::kF32, 70, NormKind::kRms, 35},
        {DType::kF32, 150, NormKind::kLayer, 0},
        {DType::kF16, 64, std::nullopt, 32},
        {DType::kF16, 256, NormKind::kRms, 33}}) {
    StartWith({cache, head_dim, {0, 1, 1}, kTokens.end}, norm, pairs);
    SCOPED_TRACE(Describe(shape_));
    HostTensor prepared = Prepare(kTokens);
    TransformPlainly(query_norm_, queries_.view());
    TransformPlainly(key_norm_, keys_.view());
    EXPECT_TRUE(Near(prepared.view(), queries_.view().Rows(kTokens), 4e-6F));
    // A key that is off in its last bit may round to another f16.
    const Batch last = {{{31, 35}}};
    EXPECT_TRUE(Near(Attend(last).view(), Expected(last).view(),
                     cache == DType::kF16 ? 2e-3F : 1e-5F));
  }
}

// The keys are the queries, so what the norm and the rotation make of them is
// known to the bit, and no rounding can fall the other way.
TEST_P(PrepareAttentionTest, QuantizesKeysOnceTheyAreTransformed) {
  for (const int64_t head_dim : {7, 70, 256}) {
    StartWith({DType::kInt8, head_dim, {0, 1}, kTokens.end}, NormKind::kRms,
              head_dim / 2);
    keys_ = queries_;
    key_norm_ = query_norm_;
    keys_ = Prepare(kTokens);
    EXPECT_TRUE(AttendsAsDefined({{{31, 35}}}));
  }
}

TEST_P(PrepareAttentionTest, BitsIgnoreOtherTokensAndOtherHeads) {
  StartWith({DType::kF32, 70, {0, 1, 1}, kTokens.end}, NormKind::kRms, 35);
  HostTensor queries = Prepare(kTokens);
  const Batch last = {{{34, 35}}};
  HostTensor attended = Attend(last);

  const Range heads = {2, 3};
  HoldOnly(heads);
  for (const Range tokens : {Range{0, 1}, {1, 34}, {34, 35}}) {
    EXPECT_TRUE(SameBits(Prepare(tokens).view(),
                         queries.view().Rows(tokens).Slice(1, heads)));
  }
  EXPECT_TRUE(SameBits(Attend(last).view(), attended.view().Slice(1, heads)));
}

LOCKSTEP_TEST_ON(PrepareAttentionTest, AllTargets());

}  // namespace
}  // namespace lockstep::ops
