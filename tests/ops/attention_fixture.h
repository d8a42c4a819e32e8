#ifndef LOCKSTEP_TESTS_OPS_ATTENTION_FIXTURE_H_
#define LOCKSTEP_TESTS_OPS_ATTENTION_FIXTURE_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/base/paged_attention.h"
#include "tests/ops/device_fixture.h"

// For the operators over the KV cache. Its layout is each device's own, so what
// was written shows through attention.
namespace lockstep::ops {

inline constexpr std::array kCacheTypes = {DType::kF16, DType::kF32,
                                           DType::kInt8};

struct Shape {
  DType cache;
  int64_t head_dim;
  // Uneven groups, as on a rank that holds parts of two.
  std::vector<int32_t> kv_head_of = {0, 1, 1, 1, 2, 2};
  int64_t length = 300;  // The most tokens of a sequence: three splits.
  int32_t window = 0;
};

std::string Describe(const Shape& shape);

// Some tokens of one sequence.
struct Chunk {
  // The sequences are windows on the same tensors, each a row further on.
  Range rows() const { return tokens.Shifted(sequence); }

  Range tokens;
  int64_t sequence = 0;
};

using Batch = std::vector<Chunk>;

int64_t RowsOf(const Batch& batch);

std::span<float> Head(const View& heads, int64_t row, int64_t head);

void CopyHeads(const View& from, const View& to);

// What a cache of `dtype` keeps of [tokens, heads, head_dim].
HostTensor RoundedTo(DType dtype, HostTensor tensor);

// Sequences on shuffled pages. Slots that they have not written hold NaN.
class AttentionTest : public DeviceTest {
 protected:
  void Start(const Shape& shape);

  // From now on acts as the rank that has `heads`, with an empty cache.
  void HoldOnly(Range heads);

  int64_t most_pages() const {
    return DivideRoundingUp(shape_.length, kPageTokens);
  }

  // Sharp enough that a few tokens hold most of the weight.
  float scale() const {
    return 2 / std::sqrt(static_cast<float>(shape_.head_dim));
  }

  // Tensor cores take the queries and the softmax's weights as f16.
  DType product_type() const {
    return on_gpu() && shape_.cache != DType::kF32 ? DType::kF16 : DType::kF32;
  }
  float tolerance() const {
    return product_type() == DType::kF16 ? 1e-3F : 1e-5F;
  }

  int32_t PageOf(int64_t sequence, int64_t token) const {
    return pages_[sequence * most_pages() + token / kPageTokens];
  }

  // The positions that the query at `position` of `chunk` sees.
  Range Visible(const Chunk& chunk, int64_t position) const;

  std::vector<int32_t> SlotsOf(const Chunk& chunk) const;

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
               int64_t padding = 0);

  void Write(const Chunk& chunk);

  // Writes what the chunks see, and nothing else.
  void WriteThrough(const Batch& batch);

  // `padding` counts empty sequences. Where a page must not be read, the table
  // names one that does not exist.
  PagedBatch PutBatch(Batch batch, int64_t padding);

  // Adds `padding` rows and as many empty sequences, as a graph does.
  HostTensor Attend(const Batch& batch, int64_t padding = 0);

  // It sees no cache and no pages.
  HostTensor Expected(const Batch& batch) const;

  ::testing::AssertionResult AttendsAsDefined(const Batch& batch,
                                              int64_t padding = 0);

  Shape shape_ = {};
  // If set, the visible end of the query at a position, unless its chunk ends
  // sooner.
  std::function<int64_t(int64_t)> visible_end_;
  // If set, Attend() runs on these in place of the test's stream.
  std::optional<Threads> threads_;
  HostTensor queries_{Geometry()};
  HostTensor keys_{Geometry()};
  HostTensor values_{Geometry()};
  std::vector<int32_t> pages_;  // Those of each sequence in turn.
  Range heads_;
  Range kv_heads_;
  View cache_;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_TESTS_OPS_ATTENTION_FIXTURE_H_
