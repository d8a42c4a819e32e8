#include "tests/ops/attention_fixture.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "ops/base/write_kv.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

constexpr int64_t kSequences = 3;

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

}  // namespace

std::string Describe(const Shape& shape) {
  return absl::StrFormat("%s, %d heads of %d, window %d", Name(shape.cache),
                         shape.kv_head_of.size(), shape.head_dim, shape.window);
}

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
  const View heads = tensor.view();
  const std::span all(heads.data<float>(), tensor.geometry().elements());
  if (dtype == DType::kF16) {
    for (float& value : all) value = ToFloat(FromFloat<F16>(value));
    return tensor;
  }
  for (size_t first = 0; first < all.size(); first += heads.size(2)) {
    const std::span head = all.subspan(first, heads.size(2));
    const auto [least, most] = std::ranges::minmax(head);
    const float step = std::max(-least, most) / 127;
    if (step == 0) continue;
    for (float& value : head) value = std::rint(value / step) * step;
  }
  return tensor;
}

void AttentionTest::Start(const Shape& shape) {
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

void AttentionTest::HoldOnly(Range heads) {
  const auto [first, last] = std::ranges::minmax(
      std::span(shape_.kv_head_of).subspan(heads.begin, heads.size()));
  heads_ = heads;
  kv_heads_ = {first, last + 1};
  cache_ =
      Fresh(KvCacheGeometry(shape_.cache, std::ssize(pages_), kv_heads_.size(),
                            shape_.head_dim, device_type()));
}

Range AttentionTest::Visible(const Chunk& chunk, int64_t position) const {
  const int64_t window = shape_.window > 0 ? shape_.window : shape_.length;
  return Intersect({position - window + 1,
                    visible_end_ ? visible_end_(position) : position + 1},
                   {0, chunk.tokens.end});
}

std::vector<int32_t> AttentionTest::SlotsOf(const Chunk& chunk) const {
  std::vector<int32_t> slots;
  for (int64_t token = chunk.tokens.begin; token < chunk.tokens.end; ++token) {
    slots.push_back(static_cast<int32_t>(
        PageOf(chunk.sequence, token) * kPageTokens + token % kPageTokens));
  }
  return slots;
}

View AttentionTest::PutRows(HostTensor& all, Range heads, const Batch& batch,
                            int64_t padding) {
  HostTensor picked = WithGaps(RowsOf(batch) + padding, heads.size());
  Range rows;
  for (const Chunk& chunk : batch) {
    rows = {rows.end, rows.end + chunk.tokens.size()};
    CopyHeads(all.view().Rows(chunk.rows()).Slice(1, heads),
              picked.view().Rows(rows));
  }
  return Inside(Put(picked));
}

void AttentionTest::Write(const Chunk& chunk) {
  ASSERT_OK(WriteKv::Call(handle(), config(),
                          PutRows(keys_, kv_heads_, {chunk}),
                          PutRows(values_, kv_heads_, {chunk}),
                          Put(HostTensor::Of(SlotsOf(chunk))), cache_));
}

void AttentionTest::WriteThrough(const Batch& batch) {
  for (const Chunk& chunk : batch) {
    const int64_t first = Visible(chunk, chunk.tokens.begin).begin;
    Write({{first, chunk.tokens.end}, chunk.sequence});
  }
}

PagedBatch AttentionTest::PutBatch(Batch batch, int64_t padding) {
  constexpr int32_t kNonsense = -(1 << 30);
  batch.resize(batch.size() + padding);
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> lengths;
  std::vector<int32_t> table;
  std::vector<int32_t> ends;
  for (const Chunk& chunk : batch) {
    const auto& [tokens, sequence] = chunk;
    starts.push_back(static_cast<int32_t>(starts.back() + tokens.size()));
    lengths.push_back(static_cast<int32_t>(tokens.end));
    const int64_t first = Visible(chunk, tokens.begin).begin;
    for (int64_t token = 0; token < tokens.end; token += kPageTokens) {
      table.push_back(token + kPageTokens > first ? PageOf(sequence, token)
                                                  : kNonsense);
    }
    table.resize(lengths.size() * most_pages(), kNonsense);
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      ends.push_back(static_cast<int32_t>(Visible(chunk, token).end));
    }
  }
  ends.resize(ends.size() + padding, -kNonsense);
  return {Put(HostTensor::Of(starts)), Put(HostTensor::Of(lengths)),
          Put(HostTensor::Of(table, {std::ssize(batch), most_pages()})),
          visible_end_ ? Put(HostTensor::Of(ends)) : View(), shape_.window};
}

HostTensor AttentionTest::Attend(const Batch& batch, int64_t padding) {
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
  Stream* const stream = (threads_ ? threads_->handle() : handle()).stream;
  EXPECT_OK(PagedAttention::Call(
      {stream, &workspace}, config(), PutRows(queries_, heads_, batch, padding),
      cache_, PutBatch(batch, padding), Put(HostTensor::Of(kv_head_of)),
      scale(), Inside(out)));
  EXPECT_TRUE(!on_gpu() || workspace.Reserve(0) == planned) << "it grew";

  HostTensor written = Get(out);
  HostTensor result({rows.size(), heads_.size(), shape_.head_dim});
  CopyHeads(Inside(written.view()).Rows(rows), result.view());
  CopyHeads(Inside(blank.view()), written.view());
  EXPECT_TRUE(written.bytes() == blank.bytes()) << "a gap was overwritten";
  return result;
}

HostTensor AttentionTest::Expected(const Batch& batch) const {
  HostTensor queries = RoundedTo(product_type(), queries_);
  HostTensor keys = RoundedTo(product_type(), RoundedTo(shape_.cache, keys_));
  HostTensor values =
      RoundedTo(product_type(), RoundedTo(shape_.cache, values_));
  HostTensor out({RowsOf(batch), heads_.size(), shape_.head_dim});
  float* next = out.view().data<float>();
  for (const Chunk& chunk : batch) {
    for (int64_t row = chunk.rows().begin; row < chunk.rows().end; ++row) {
      for (int64_t head = heads_.begin; head < heads_.end; ++head) {
        const int64_t kv_head = shape_.kv_head_of[head];
        const auto seen = [&](HostTensor& all) {
          return all.view()
              .Rows(
                  Visible(chunk, row - chunk.sequence).Shifted(chunk.sequence))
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

::testing::AssertionResult AttentionTest::AttendsAsDefined(const Batch& batch,
                                                           int64_t padding) {
  return Near(Attend(batch, padding).view(), Expected(batch).view(),
              tolerance())
         << " for " << Describe(shape_);
}

}  // namespace lockstep::ops
