// WriteKv and PagedAttention.

#include <algorithm>
#include <array>
#include <utility>

#include "ops/base/paged_attention.h"
#include "ops/base/prepare_attention.h"
#include "ops/base/write_kv.h"
#include "tests/ops/attention_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;

// A GPU shares out the splits of a call of up to 64 rows, and of a lone query.
// It takes the other sequences whole.
TEST_P(AttentionTest, MatchesTheDefinitionForRaggedBatches) {
  const Batch small = {{{126, 131}, 2}, {{0, 1}, 0}, {{31, 33}, 1}};
  const Batch large = {{{0, 35}, 0}, {{64, 65}, 1}, {{103, 131}, 2}};
  for (const Shape& shape : {Shape{DType::kF16, 6, {0, 1, 1, 1, 2, 2}, 140},
                             {DType::kF16, 40, {0, 1, 1}, 140},
                             {DType::kF16, 128, {0, 0}, 140},
                             {DType::kF16, 150, {0}, 140},
                             {DType::kF16, 256, {0}, 140},
                             {DType::kF32, 38, {0, 1, 1}, 140},
                             {DType::kF32, 256, {0}, 140},
                             {DType::kInt8, 38, {0, 1, 1}, 140},
                             {DType::kInt8, 128, {0, 0}, 140},
                             {DType::kInt8, 200, {0}, 140}}) {
    Start(shape);
    WriteThrough(large);
    EXPECT_TRUE(AttendsAsDefined(small));
    EXPECT_TRUE(AttendsAsDefined(large, 2));
  }
}

// KV head 1 has no queries, and those of head 2 are apart and fill more than a
// tile of a GPU with a single token.
TEST_P(AttentionTest, FollowsAnyMapOfHeads) {
  std::vector<int32_t> kv_head_of(71, 2);
  kv_head_of[1] = kv_head_of[32] = kv_head_of[70] = 0;
  for (const DType dtype : kCacheTypes) {
    Start({dtype, 4, kv_head_of, 8});
    const Batch decode = {{{7, 8}, 0}, {{2, 3}, 1}};
    WriteThrough(decode);
    EXPECT_TRUE(AttendsAsDefined(decode));
    EXPECT_TRUE(AttendsAsDefined({{{5, 8}, 0}, {{2, 3}, 1}}, 1));
    // More rows than sequences, and more than 64.
    EXPECT_TRUE(AttendsAsDefined({{{5, 8}, 0}, {{2, 3}, 1}}, 61));
  }
}

TEST_P(AttentionTest, WeighsScoresFarApart) {
  for (const DType dtype : kCacheTypes) {
    Start({dtype, 4, {0}});
    // Each token outweighs all before it, by more than an f32 can hold.
    for (int64_t row = 0; row < shape_.length; ++row) {
      std::ranges::fill(Head(queries_.view(), row, 0), 50);
      std::ranges::fill(Head(keys_.view(), row, 0), row - 150);
    }
    const Chunk all = {{0, shape_.length}};
    Write(all);
    HostTensor expected = RoundedTo(dtype, values_);
    for (const Range tokens : {all.tokens, Range{256, 257}}) {
      // A GPU may round a scale, or its product with an integer, to f16.
      EXPECT_TRUE(Near(Attend({{tokens}}).view(), expected.view().Rows(tokens),
                       dtype == DType::kInt8 ? tolerance() : 0));
    }
  }
}

// A sequence's first result is its first value.
TEST_P(AttentionTest, AnF16CacheRoundsToEvenAndSaturates) {
  Start({DType::kF16, 5, {0}, 1});
  std::ranges::copy(std::array{1e9F, -kInfinity, 2049.F, 2051.F, 3e-7F},
                    values_.view().data<float>());
  *keys_.view().data<float>() = kInfinity;
  Write({{0, 1}});
  EXPECT_EQ(Values(Attend({{{0, 1}}}).view()),
            (std::vector<float>{65504, -65504, 2048, 2052, 5 * 0x1p-24F}));
}

TEST_P(AttentionTest, AnInt8CacheRoundsToEvenInStepsOfItsOwnForEachHead) {
  using Row = std::vector<float>;
  const auto stored = [&](const Row& heads) {
    Start({DType::kInt8, 4, {0, 1}, 1});
    std::ranges::copy(heads, values_.view().data<float>());
    Write({{0, 1}});
    return Values(Attend({{{0, 1}}}).view());
  };
  EXPECT_EQ(stored({-254, 1, 3, 5.1F, 63.5F, -0.75F, 0.2F, 7}),
            (Row{-254, 0, 4, 6, 63.5F, -1, 0, 7}));
  EXPECT_EQ(stored({0, 0, 0, 0, 1e-42F, 0, -1e-43F, 0}), Row(8));

  const Row extreme = stored({-kInfinity, 1e9F, 9, 0, 1, 2, NAN, 3});
  EXPECT_NEAR(extreme[0], -65504, 65504 * tolerance());
  EXPECT_EQ(extreme[1], -extreme[0]);
  EXPECT_EQ(extreme[2], 0);
  for (int i = 4; i < 8; ++i) EXPECT_TRUE(std::isnan(extreme[i]));
}

TEST_P(AttentionTest, PaddingRowsAreStoredNowhere) {
  for (const DType dtype : kCacheTypes) {
    Start({dtype, 6, {0, 1}, 3});
    const View whole = cache_;
    const HostTensor blank = Get(whole);
    // Slot -1 would otherwise fall just before the cache.
    const View cache = whole.Rows({1, 3});
    const View slots = Put(HostTensor::Of(std::vector(3, WriteKv::kNoSlot)));
    const View heads = Put(HostTensor::Random({3, 5, 6}, 1));
    ASSERT_OK(WriteKv::Call(handle(), config(), heads.Slice(1, {0, 2}),
                            heads.Slice(1, {2, 4}), slots, cache));
    ASSERT_OK(
        PrepareAttention::Call(handle(), config(), heads, {}, slots, cache));
    EXPECT_TRUE(Get(whole).bytes() == blank.bytes());
  }
}

// Only the pool's last pages exist. They lie 2^36 bytes or more into it.
TEST_P(AttentionTest, ReachesTheEndOfAHugePool) {
  for (const DType dtype : kCacheTypes) {
    Start({dtype, 6, {0, 1, 1}, 70});
    const int64_t absent = (int64_t{1} << 35) / cache_.stride(0) + 1;
    for (int32_t& page : pages_) page += static_cast<int32_t>(absent);
    Geometry pool = cache_.geometry();
    pool.shape[0] += absent;
    cache_ = {cache_.bytes() - absent * cache_.stride(0) * SizeOf(dtype), pool};
    const Batch batch = {{{0, 70}, 0}, {{40, 41}, 1}};
    WriteThrough(batch);
    EXPECT_TRUE(AttendsAsDefined(batch));
  }
}

LOCKSTEP_TEST_ON(AttentionTest, AllTargets());

class TunedAttentionTest : public AttentionTest {};

TEST_P(TunedAttentionTest, BitsIgnoreChunksAndOtherHeads) {
  for (const Shape& shape : {Shape{DType::kF16, 6},
                             {DType::kF16, 128, {0, 1, 1}, 140},
                             {DType::kF16, 200, {0, 0}, 140},
                             {DType::kF32, 38, {0, 1, 1}, 140},
                             {DType::kInt8, 38, {0, 1, 1}, 140}}) {
    Start(shape);
    const Range all = {0, shape.length};
    Write({all});
    HostTensor whole = Attend({{all}});

    const Range heads = {heads_.end / 2, heads_.end};
    HoldOnly(heads);
    Range tokens;
    for (const int64_t size : {1, 5, 25, 1, 1, 94, 1, 1, 7, 77, 42, 2, 1, 42}) {
      tokens = Intersect({tokens.end, tokens.end + size}, all);
      if (tokens.size() == 0) break;
      Write({tokens});
      EXPECT_TRUE(SameBits(Attend({{tokens}}).view(),
                           whole.view().Rows(tokens).Slice(1, heads)))
          << Describe(shape) << ", " << size << " tokens from " << tokens.begin;
    }
  }
}

TEST_P(TunedAttentionTest, BitsIgnoreOtherSequencesAndPadding) {
  for (const DType dtype : kCacheTypes) {
    Start({dtype, 20, {0, 1, 1}});
    WriteThrough({{{0, 300}, 0}, {{0, 140}, 1}, {{0, 70}, 2}});
    for (const Chunk& own : {Chunk{{299, 300}}, Chunk{{254, 259}}}) {
      HostTensor alone = Attend({own});
      for (const auto& [others, padding] : std::vector<std::pair<Batch, int>>{
               {{}, 3},
               {{{{139, 140}, 1}, {{0, 1}, 2}}, 1},
               {{{{130, 131}, 1}, {{0, 70}, 2}}, 0},
               // More sequences than a warp has lanes.
               {Batch(40, {{3, 5}, 1}), 0}}) {
        Batch batch = others;
        batch.push_back(own);
        EXPECT_TRUE(SameBits(
            Attend(batch, padding).view().Rows({RowsOf(others), RowsOf(batch)}),
            alone.view()))
            << Name(dtype) << ", after " << RowsOf(others) << " rows";
      }
    }
  }
}

// Threads share one long sequence, some or none of the groups, or outnumber the
// splits.
TEST_P(TunedAttentionTest, BitsIgnoreHowThreadsShareTheWork) {
  if (on_gpu()) return;
  for (const int32_t window : {0, 400}) {
    Start({DType::kF16, 8, {0, 0, 1, 2}, 900, window});
    for (const Batch& batch : {Batch{{{899, 900}}},
                               {{{0, 1}, 0}, {{890, 893}, 1}, {{129, 130}, 2}},
                               {{{620, 700}, 0}, {{299, 300}, 1}}}) {
      WriteThrough(batch);
      threads_.emplace(1);
      HostTensor alone = Attend(batch);
      for (const int threads : {2, 5, 23}) {
        threads_.emplace(threads);
        EXPECT_TRUE(SameBits(Attend(batch).view(), alone.view()))
            << threads << " threads, " << RowsOf(batch) << " rows";
      }
    }
  }
}

// After 4096 tokens a GPU goes round its splits again. In a large batch each
// of its blocks takes several.
TEST_P(TunedAttentionTest, ALongSequenceHasTheSameBitsInPrefillAndDecode) {
  Start({DType::kF16, 8, {0}, 4300});
  const Chunk prefill = {{4215, 4300}};
  WriteThrough({prefill});
  HostTensor whole = Attend({prefill});
  EXPECT_TRUE(Near(whole.view().Rows({80, 85}),
                   Expected({{{4295, 4300}}}).view(), tolerance()));
  for (const auto& [tokens, padding] : {std::pair{Range{4299, 4300}, 0},
                                        {{4299, 4300}, 300},
                                        {{4222, 4226}, 0}}) {
    EXPECT_TRUE(
        SameBits(Attend({{tokens}}, padding).view(),
                 whole.view().Rows(tokens.Shifted(-prefill.tokens.begin))))
        << "from " << tokens.begin << ", with " << padding
        << " rows of padding";
  }
}

TEST_P(TunedAttentionTest, ALaterNanOrInfinityReachesNoEarlierToken) {
  constexpr int64_t kBad = 133;
  for (const DType dtype : kCacheTypes) {
    Start({dtype, 6, {0, 0}, 140});
    Write({{0, 140}});
    HostTensor clean = Attend({{{70, 140}}});
    for (const auto& [tensor, poison] :
         {std::pair{&keys_, NAN}, {&values_, NAN}, {&values_, kInfinity}}) {
      const float before =
          std::exchange(*tensor->view().data<float>(kBad), poison);
      Write({{kBad, kBad + 1}});
      for (const int64_t first : {70, 130}) {
        HostTensor poisoned = Attend({{{first, 140}}});
        EXPECT_TRUE(SameBits(poisoned.view().Rows({0, kBad - first}),
                             clean.view().Rows({first - 70, kBad - 70})));
        EXPECT_EQ(std::isnan(*poisoned.view().data<float>(kBad - first)),
                  std::isnan(poison));
      }
      *tensor->view().data<float>(kBad) = before;
    }
  }
}

TEST_P(TunedAttentionTest, OnlyAGpuLimitsTheSizeOfAHead) {
  Start({DType::kF16, 257, {0}, 2});
  const Batch batch = {{{0, 2}}};
  if (!on_gpu()) {
    WriteThrough(batch);
    EXPECT_TRUE(AttendsAsDefined(batch));
    return;
  }
  const auto refused =
      FailsWith(absl::StatusCode::kInvalidArgument,
                "head_dim is 257, but a GPU takes at most 256");
  const View x = PutRows(queries_, heads_, batch);
  EXPECT_THAT(WriteKv::Call(handle(), config(), x, x,
                            Put(HostTensor::Of(SlotsOf(batch[0]))), cache_),
              refused);
  EXPECT_THAT(
      PagedAttention::Call(handle(), config(), x, cache_, PutBatch(batch, 0),
                           Put(HostTensor::Of<int32_t>({0})), 1, x),
      refused);
}

LOCKSTEP_TEST_ON(TunedAttentionTest, TunedTargets());

}  // namespace
}  // namespace lockstep::ops
