// The operators over the KV cache. Its layout is each device's own, so what was
// written shows through attention.

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "ops/base/paged_attention.h"
#include "ops/base/prepare_attention.h"
#include "ops/base/write_kv.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::lockstep::testing::FailsWith;

constexpr int64_t kSequences = 3;

struct Shape {
  DType cache;
  int64_t head_dim;
  // Uneven groups, as on a rank that holds parts of two.
  std::vector<int32_t> kv_head_of = {0, 1, 1, 1, 2, 2};
  int64_t length = 300;  // The most tokens of a sequence: three splits.
};

std::string Describe(const Shape& shape) {
  return absl::StrFormat("%s, %d heads of %d", Name(shape.cache),
                         shape.kv_head_of.size(), shape.head_dim);
}

// Some tokens of one sequence.
struct Chunk {
  // The sequences are windows on the same tensors, each a row further on.
  Range rows() const { return tokens.Shifted(sequence); }

  Range tokens;
  int64_t sequence = 0;
};

using Batch = std::vector<Chunk>;

int64_t RowsOf(const Batch& batch) {
  int64_t rows = 0;
  for (const Chunk& chunk : batch) rows += chunk.tokens.size();
  return rows;
}

std::span<float> Head(const View& heads, int64_t row, int64_t head) {
  return {heads.data<float>(row, head), static_cast<size_t>(heads.size(2))};
}

void CopyHeads(const View& from, const View& to) {
  for (int64_t row = 0; row < from.size(0); ++row) {
    for (int64_t head = 0; head < from.size(1); ++head) {
      std::ranges::copy(Head(from, row, head), to.data<float>(row, head));
    }
  }
}

HostTensor RoundedTo(DType dtype, HostTensor tensor) {
  if (dtype == DType::kF32) return tensor;
  for (float& value :
       std::span(tensor.view().data<float>(), tensor.geometry().elements())) {
    value = ToFloat(FromFloat<F16>(value));
  }
  return tensor;
}

// The definition, for keys and values of [tokens, 1, head_dim].
void AttendPlainly(const float* query, const View& keys, const View& values,
                   double scale, float* out) {
  const int64_t head_dim = keys.size(2);
  std::vector<double> sum_memory(head_dim);
  double* const sums = sum_memory.data();
  double total = 0;
  for (int64_t token = 0; token < keys.size(0); ++token) {
    const float* const key = keys.data<float>(token);
    const float* const value = values.data<float>(token);
    double score = 0;
    for (int64_t i = 0; i < head_dim; ++i) score += double{query[i]} * key[i];
    const double weight = std::exp(score * scale);
    total += weight;
    for (int64_t i = 0; i < head_dim; ++i) sums[i] += weight * value[i];
  }
  for (int64_t i = 0; i < head_dim; ++i) {
    out[i] = static_cast<float>(sums[i] / total);
  }
}

// Sequences on shuffled pages. Slots that they have not written hold NaN.
class AttentionTest : public DeviceTest {
 protected:
  void Start(const Shape& shape) {
    shape_ = shape;
    const int64_t rows = shape.length + kSequences;
    const int64_t heads = std::ssize(shape.kv_head_of);
    const int64_t kv_heads = std::ranges::max(shape.kv_head_of) + 1;
    queries_ = HostTensor::Random({rows, heads, shape.head_dim}, 1);
    keys_ = HostTensor::Random({rows, kv_heads, shape.head_dim}, 2);
    values_ = HostTensor::Random({rows, kv_heads, shape.head_dim}, 3);
    pages_.resize(kSequences * most_pages());
    std::iota(pages_.begin(), pages_.end(), 0);
    std::ranges::shuffle(pages_, std::mt19937(1));
    HoldOnly({0, heads});
  }

  // From now on acts as the rank that has `heads`, with an empty cache.
  void HoldOnly(Range heads) {
    const auto [first, last] = std::ranges::minmax(
        std::span(shape_.kv_head_of).subspan(heads.begin, heads.size()));
    heads_ = heads;
    kv_heads_ = {first, last + 1};
    cache_ = Fresh(KvCacheGeometry(shape_.cache, std::ssize(pages_),
                                   kv_heads_.size(), shape_.head_dim,
                                   device_type()));
  }

  int64_t most_pages() const {
    return DivideRoundingUp(shape_.length, kPageTokens);
  }

  // Sharp enough that a few tokens hold most of the weight.
  float scale() const {
    return 2 / std::sqrt(static_cast<float>(shape_.head_dim));
  }

  // Tensor cores take the queries and the softmax's weights as f16.
  DType product_type() const { return on_gpu() ? shape_.cache : DType::kF32; }
  float tolerance() const {
    return product_type() == DType::kF16 ? 1e-3F : 1e-5F;
  }

  int32_t PageOf(int64_t sequence, int64_t token) const {
    return pages_[sequence * most_pages() + token / kPageTokens];
  }

  std::vector<int32_t> SlotsOf(const Chunk& chunk) const {
    std::vector<int32_t> slots;
    for (int64_t token = chunk.tokens.begin; token < chunk.tokens.end;
         ++token) {
      slots.push_back(static_cast<int32_t>(
          PageOf(chunk.sequence, token) * kPageTokens + token % kPageTokens));
    }
    return slots;
  }

  // Room for `rows` of `heads`, with a gap after each head and each row.
  HostTensor WithGaps(int64_t rows, int64_t heads) const {
    return {rows, heads + 1, shape_.head_dim + 3};
  }
  static View Inside(const View& with_gaps) {
    return with_gaps.Slice(1, {0, with_gaps.size(1) - 1})
        .Slice(2, {0, with_gaps.size(2) - 3});
  }

  // The `heads` of the batch's rows of `all`, and then `padding` rows of NaN.
  View PutRows(HostTensor& all, Range heads, const Batch& batch,
               int64_t padding = 0) {
    HostTensor picked = WithGaps(RowsOf(batch) + padding, heads.size());
    Range rows;
    for (const Chunk& chunk : batch) {
      rows = {rows.end, rows.end + chunk.tokens.size()};
      CopyHeads(all.view().Rows(chunk.rows()).Slice(1, heads),
                picked.view().Rows(rows));
    }
    return Inside(Put(picked));
  }

  void Write(const Chunk& chunk) {
    ASSERT_OK(WriteKv::Call(handle(), config(),
                            PutRows(keys_, kv_heads_, {chunk}),
                            PutRows(values_, kv_heads_, {chunk}),
                            Put(HostTensor::Of(SlotsOf(chunk))), cache_));
  }

  // Writes each sequence up to the end of its chunk.
  void WriteThrough(const Batch& batch) {
    for (const Chunk& chunk : batch) {
      Write({{0, chunk.tokens.end}, chunk.sequence});
    }
  }

  // `padding` counts empty sequences. Where a page must not be read, the table
  // names one that does not exist.
  PagedBatch PutBatch(Batch batch, int64_t padding) {
    batch.resize(batch.size() + padding);
    std::vector<int32_t> starts = {0};
    std::vector<int32_t> lengths;
    std::vector<int32_t> table;
    for (const auto& [tokens, sequence] : batch) {
      starts.push_back(static_cast<int32_t>(starts.back() + tokens.size()));
      lengths.push_back(static_cast<int32_t>(tokens.end));
      for (int64_t token = 0; token < tokens.end; token += kPageTokens) {
        table.push_back(PageOf(sequence, token));
      }
      table.resize(lengths.size() * most_pages(), -(1 << 30));
    }
    return {Put(HostTensor::Of(starts)), Put(HostTensor::Of(lengths)),
            Put(HostTensor::Of(table, {std::ssize(batch), most_pages()}))};
  }

  // Adds `padding` rows and as many empty sequences, as a graph does.
  HostTensor Attend(const Batch& batch, int64_t padding = 0) {
    std::vector<int32_t> kv_head_of;
    for (int64_t head = heads_.begin; head < heads_.end; ++head) {
      kv_head_of.push_back(
          static_cast<int32_t>(shape_.kv_head_of[head] - kv_heads_.begin));
    }
    const Range rows = {0, RowsOf(batch)};
    HostTensor blank = WithGaps(rows.size() + padding, heads_.size());
    const View out = Put(blank);
    Workspace workspace(device());
    const absl::StatusOr<std::byte*> planned =
        workspace.Reserve(device().ScratchBytes(
            {.sequences = static_cast<int>(std::ssize(batch) + padding),
             .query_heads = static_cast<int>(heads_.size()),
             .head_dim = static_cast<int>(shape_.head_dim),
             .positions = static_cast<int>(shape_.length)}));
    EXPECT_OK(PagedAttention::Call({handle().stream, &workspace}, config(),
                                   PutRows(queries_, heads_, batch, padding),
                                   cache_, PutBatch(batch, padding),
                                   Put(HostTensor::Of(kv_head_of)), scale(),
                                   Inside(out)));
    EXPECT_TRUE(!on_gpu() || workspace.Reserve(0) == planned) << "it grew";

    HostTensor written = Get(out);
    HostTensor result({rows.size(), heads_.size(), shape_.head_dim});
    CopyHeads(Inside(written.view()).Rows(rows), result.view());
    CopyHeads(Inside(blank.view()), written.view());
    EXPECT_TRUE(written.bytes() == blank.bytes()) << "a gap was overwritten";
    return result;
  }

  // It sees no cache and no pages.
  HostTensor Expected(const Batch& batch) const {
    HostTensor queries = RoundedTo(product_type(), queries_);
    HostTensor keys = RoundedTo(shape_.cache, keys_);
    HostTensor values = RoundedTo(shape_.cache, values_);
    HostTensor out({RowsOf(batch), heads_.size(), shape_.head_dim});
    float* next = out.view().data<float>();
    for (const Chunk& chunk : batch) {
      for (int64_t row = chunk.rows().begin; row < chunk.rows().end; ++row) {
        for (int64_t head = heads_.begin; head < heads_.end; ++head) {
          const int64_t kv_head = shape_.kv_head_of[head];
          const auto seen = [&](HostTensor& all) {
            return all.view()
                .Rows({chunk.sequence, row + 1})
                .Slice(1, {kv_head, kv_head + 1});
          };
          AttendPlainly(queries.view().data<float>(row, head), seen(keys),
                        seen(values), scale(), next);
          next += shape_.head_dim;
        }
      }
    }
    return out;
  }

  ::testing::AssertionResult AttendsAsDefined(const Batch& batch,
                                              int64_t padding = 0) {
    return Near(Attend(batch, padding).view(), Expected(batch).view(),
                tolerance())
           << " for " << Describe(shape_);
  }

  Shape shape_ = {};
  HostTensor queries_{Geometry()};
  HostTensor keys_{Geometry()};
  HostTensor values_{Geometry()};
  std::vector<int32_t> pages_;  // Those of each sequence in turn.
  Range heads_;
  Range kv_heads_;
  View cache_;
};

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
                             {DType::kF32, 256, {0}, 140}}) {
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
  for (const DType dtype : {DType::kF16, DType::kF32}) {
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
  for (const DType dtype : {DType::kF16, DType::kF32}) {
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
      EXPECT_TRUE(
          SameBits(Attend({{tokens}}).view(), expected.view().Rows(tokens)));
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

TEST_P(AttentionTest, PaddingRowsAreStoredNowhere) {
  for (const DType dtype : {DType::kF16, DType::kF32}) {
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
  for (const DType dtype : {DType::kF16, DType::kF32}) {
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
                             {DType::kF32, 38, {0, 1, 1}, 140}}) {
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
  for (const DType dtype : {DType::kF16, DType::kF32}) {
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
  for (const DType dtype : {DType::kF16, DType::kF32}) {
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
