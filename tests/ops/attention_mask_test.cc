// PagedAttention with a window and with visible ends.

#include <limits>
#include <utility>

#include "ops/base/paged_attention.h"
#include "tests/ops/attention_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

// The tokens of an image see one another. It crosses a page and a split.
constexpr Range kImageTokens = {90, 133};

int64_t EndWithAnImage(int64_t position) {
  return kImageTokens.contains(position) ? kImageTokens.end : position + 1;
}

class AttentionMaskTest : public AttentionTest {};

// Nothing before a window is written, and its pages are not in the table.
TEST_P(AttentionMaskTest, AWindowMatchesTheDefinition) {
  const Batch small = {{{126, 131}, 2}, {{0, 1}, 0}, {{290, 293}, 1}};
  const Batch large = {{{0, 35}, 0}, {{299, 300}, 1}, {{230, 265}, 2}};
  for (const Shape& shape : {Shape{DType::kF16, 6, {0, 1, 1}, 300, 1},
                             {DType::kF16, 6, {0, 1, 1}, 300, 5},
                             {DType::kF16, 40, {0, 0}, 300, 128},
                             {DType::kF16, 256, {0}, 300, 37},
                             {DType::kF32, 38, {0, 1, 1}, 300, 5},
                             {DType::kF32, 6, {0}, 300, 140},
                             {DType::kInt8, 38, {0, 1, 1}, 300, 37}}) {
    for (const Batch& batch : {small, large}) {
      Start(shape);
      WriteThrough(batch);
      EXPECT_TRUE(AttendsAsDefined(batch, 2));
    }
  }
}

// A window cuts into the image from the past, and never hides what is ahead.
TEST_P(AttentionMaskTest, AnImageSeesItselfWithinTheWindow) {
  visible_end_ = EndWithAnImage;
  for (const Shape& shape : {Shape{DType::kF16, 6, {0, 1, 1}, 140},
                             {DType::kF16, 6, {0, 1, 1}, 140, 9},
                             {DType::kF16, 256, {0}, 140, 40},
                             {DType::kF32, 6, {0, 0}, 140, 9}}) {
    Start(shape);
    const Batch large = {{{50, 140}, 0}, {{139, 140}, 1}};
    WriteThrough(large);
    EXPECT_TRUE(AttendsAsDefined(large, 1));
    EXPECT_TRUE(AttendsAsDefined({{{88, 135}}}));
  }
}

// As in a vision tower.
TEST_P(AttentionMaskTest, EveryTokenMaySeeAllOthers) {
  visible_end_ = [this](int64_t /*position*/) { return shape_.length; };
  for (const Shape& shape :
       {Shape{DType::kF16, 72, {0, 1}, 135}, {DType::kF32, 72, {0}, 40}}) {
    Start(shape);
    const Batch batch = {{{0, shape.length}}};
    WriteThrough(batch);
    EXPECT_TRUE(AttendsAsDefined(batch));
  }
}

// Rows that see nothing of a split lie between rows that do.
TEST_P(AttentionMaskTest, VisibleEndsNeedNoOrder) {
  visible_end_ = [](int64_t position) {
    return position + 1 + position % 3 * (position % 31);
  };
  for (const Shape& shape : {Shape{DType::kF16, 6, {0, 1, 1}, 170},
                             {DType::kF16, 6, {0}, 170, 20},
                             {DType::kF32, 6, {0}, 170, 20},
                             {DType::kInt8, 6, {0}, 170, 20}}) {
    Start(shape);
    WriteThrough({{{100, 170}}});
    EXPECT_TRUE(AttendsAsDefined({{{100, 170}}}));
    EXPECT_TRUE(AttendsAsDefined({{{110, 150}}}));
  }
}

TEST_P(AttentionMaskTest, ARankMayHaveNoHeads) {
  Start({DType::kF16, 72, {0}, 3, 2});
  visible_end_ = EndWithAnImage;
  const View none = Fresh({DType::kF32, {3, 0, 72}, device_type()});
  EXPECT_OK(PagedAttention::Call(
      handle(), config(), none,
      Fresh(KvCacheGeometry(DType::kF16, 3, 0, 72, device_type())),
      PutBatch({{{0, 3}}}, 0), Fresh({DType::kI32, {0}, device_type()}), 1,
      none));
}

TEST_P(AttentionMaskTest, RefusesANegativeWindowAndTooFewEnds) {
  Start({DType::kF16, 6, {0}, 3});
  const Batch chunks = {{{0, 3}}};
  const View x = PutRows(queries_, heads_, chunks);
  const auto attend = [&](const ConstView& visible_ends, int32_t window) {
    PagedBatch batch = PutBatch(chunks, 0);
    batch.visible_ends = visible_ends;
    batch.window = window;
    return PagedAttention::Call(handle(), config(), x, cache_, batch,
                                Put(HostTensor::Of<int32_t>({0})), 1, x);
  };
  EXPECT_THAT(attend({}, -1),
              testing::FailsWith(absl::StatusCode::kInvalidArgument,
                                 "`window` must not be negative"));
  EXPECT_THAT(attend(Put(HostTensor::Of<int32_t>({1, 2})), 0),
              testing::FailsWith(absl::StatusCode::kInvalidArgument,
                                 "`visible_ends` has the wrong shape"));
}

LOCKSTEP_TEST_ON(AttentionMaskTest, AllTargets());

class TunedAttentionMaskTest : public AttentionTest {};

TEST_P(TunedAttentionMaskTest, BitsIgnoreChunksAndOtherHeads) {
  visible_end_ = EndWithAnImage;
  for (const Shape& shape : {Shape{DType::kF16, 6, {0, 0, 0}, 270, 7},
                             {DType::kF16, 40, {0, 0}, 270, 131},
                             {DType::kF32, 6, {0, 0}, 270, 45},
                             {DType::kInt8, 6, {0, 0}, 270, 45}}) {
    Start(shape);
    const Range all = {0, shape.length};
    Write({all});
    HostTensor whole = Attend({{all}});

    const Range heads = {heads_.end - 1, heads_.end};
    HoldOnly(heads);
    Range tokens;
    for (const int64_t size :
         {1, 30, 1, 58, 43, 1, 1, 3, 117, 1, 1, 2, 1, 10}) {
      tokens = {tokens.end, tokens.end + size};
      Write({tokens});
      EXPECT_TRUE(SameBits(Attend({{tokens}}).view(),
                           whole.view().Rows(tokens).Slice(1, heads)))
          << Describe(shape) << ", " << size << " tokens from " << tokens.begin;
    }
  }
}

TEST_P(TunedAttentionMaskTest, MasksThatHideNothingChangeNoBit) {
  for (const DType dtype : kCacheTypes) {
    for (const Chunk& chunk : {Chunk{{70, 140}}, Chunk{{139, 140}}}) {
      Start({dtype, 6, {0, 0}, 140});
      visible_end_ = nullptr;
      WriteThrough({chunk});
      HostTensor plain = Attend({chunk});
      for (const int32_t window : {140, std::numeric_limits<int32_t>::max()}) {
        shape_.window = window;
        EXPECT_TRUE(SameBits(Attend({chunk}).view(), plain.view()));
        visible_end_ = [](int64_t position) { return position + 1; };
      }
    }
  }
}

// At 4096 tokens a GPU goes round its splits again. The short window then lies
// in the last and the first of them, and the long one starts and ends in one.
TEST_P(TunedAttentionMaskTest,
       AWindowFarAlongHasTheSameBitsInPrefillAndDecode) {
  for (const int32_t window : {200, 4080}) {
    Start({DType::kF16, 8, {0}, 4300, window});
    const Chunk prefill = {{4215, 4300}};
    WriteThrough({prefill});
    HostTensor whole = Attend({prefill});
    EXPECT_TRUE(Near(whole.view().Rows({0, 5}),
                     Expected({{{4215, 4220}}}).view(), tolerance()));
    for (const auto& [tokens, padding] : {std::pair{Range{4215, 4216}, 0},
                                          {{4299, 4300}, 300},
                                          {{4293, 4298}, 0}}) {
      EXPECT_TRUE(
          SameBits(Attend({{tokens}}, padding).view(),
                   whole.view().Rows(tokens.Shifted(-prefill.tokens.begin))))
          << Describe(shape_) << ", from " << tokens.begin;
    }
  }
}

TEST_P(TunedAttentionMaskTest, ANanOrInfinityReachesNoTokenPastItsWindow) {
  constexpr int64_t kBad = 67;
  constexpr int32_t kWindow = 20;
  constexpr int64_t kFirst = 70;
  constexpr int64_t kFirstClean = kBad + kWindow - kFirst;
  for (const DType dtype : kCacheTypes) {
    Start({dtype, 6, {0}, 140, kWindow});
    Write({{0, 140}});
    HostTensor clean = Attend({{{kFirst, 140}}});
    for (const auto& [tensor, poison] :
         {std::pair{&keys_, NAN}, {&values_, NAN}, {&values_, kInfinity}}) {
      const float before =
          std::exchange(*tensor->view().data<float>(kBad), poison);
      Write({{kBad, kBad + 1}});
      for (const int64_t end : {100, 140}) {
        HostTensor poisoned = Attend({{{kFirst, end}}});
        const Range rows = {kFirstClean, end - kFirst};
        EXPECT_TRUE(
            SameBits(poisoned.view().Rows(rows), clean.view().Rows(rows)));
        EXPECT_EQ(std::isnan(*poisoned.view().data<float>(kFirstClean - 1)),
                  std::isnan(poison));
      }
      *tensor->view().data<float>(kBad) = before;
    }
  }
}

LOCKSTEP_TEST_ON(TunedAttentionMaskTest, TunedTargets());

}  // namespace
}  // namespace lockstep::ops
