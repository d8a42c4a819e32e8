#include <algorithm>
#include <numeric>
#include <tuple>

#include "ops/base/paged_attention.h"
#include "ops/base/write_kv.h"
#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

constexpr int64_t kLength = 300;  // Three splits.
constexpr int64_t kPages = 10;
constexpr int64_t kHeads = 6;
constexpr int64_t kKvHeads = 3;

// One sequence on shuffled pages. Slots that it has not written hold NaN.
class AttentionTest
    : public ::testing::TestWithParam<std::tuple<DType, int64_t>> {
 protected:
  AttentionTest() {
    std::iota(pages_.begin(), pages_.end(), 0);
    std::ranges::shuffle(pages_, std::mt19937(1));
  }

  void Write(const Config& config, Range tokens) {
    std::vector<int32_t> slots;
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      slots.push_back(static_cast<int32_t>(
          pages_[token / kPageTokens] * kPageTokens + token % kPageTokens));
    }
    ASSERT_OK(WriteKv::Call(threads_.handle(), config,
                            keys_.view().Rows(tokens),
                            values_.view().Rows(tokens),
                            HostTensor::Of(slots).view(), cache_.view()));
  }

  // Each of the consecutive `chunks` is passed as a sequence of its own.
  HostTensor Attend(const Handle& handle, const Config& config,
                    const std::vector<Range>& chunks,
                    Range heads = {0, kHeads}) {
    std::vector<int32_t> starts = {0};
    std::vector<int32_t> lengths;
    std::vector<int32_t> table;
    for (const Range chunk : chunks) {
      starts.push_back(static_cast<int32_t>(starts.back() + chunk.size()));
      lengths.push_back(static_cast<int32_t>(chunk.end));
      table.insert(table.end(), pages_.begin(), pages_.end());
    }
    const Range rows = {chunks.front().begin, chunks.back().end};
    HostTensor out({rows.size(), heads.size(), head_dim_});
    EXPECT_OK(PagedAttention::Call(
        handle, config, queries_.view().Rows(rows).Slice(1, heads),
        cache_.view(),
        {HostTensor::Of(starts).view(), HostTensor::Of(lengths).view(),
         HostTensor::Of(table, {std::ssize(chunks), kPages}).view()},
        kv_head_of_.view().Rows(heads), 0.3F, out.view()));
    return out;
  }

  const int64_t head_dim_ = std::get<1>(GetParam());
  const Threads threads_{3};
  std::vector<int32_t> pages_ = std::vector<int32_t>(kPages);
  // Uneven groups, as on a rank that holds parts of two.
  HostTensor kv_head_of_ = HostTensor::Of<int32_t>({0, 1, 1, 1, 2, 2});
  HostTensor queries_ = HostTensor::Random({kLength, kHeads, head_dim_}, 1);
  HostTensor keys_ = HostTensor::Random({kLength, kKvHeads, head_dim_}, 2);
  HostTensor values_ = HostTensor::Random({kLength, kKvHeads, head_dim_}, 3);
  HostTensor cache_{KvCacheGeometry(std::get<0>(GetParam()), kPages, kKvHeads,
                                    head_dim_, DeviceType::kCpu)};
};

TEST_P(AttentionTest, TunedWritesEqualTheReference) {
  *keys_.view().data<float>(5) = 1e9F;
  *values_.view().data<float>(6) = 3e-7F;
  const HostTensor blank = cache_;
  Write(kReference, {3, kLength});
  const HostTensor expected = std::exchange(cache_, blank);
  Write(kTuned, {3, kLength});
  EXPECT_TRUE(cache_.bytes() == expected.bytes());
  EXPECT_FALSE(cache_.bytes() == blank.bytes());
}

TEST_P(AttentionTest, TunedMatchesTheReference) {
  Write(kTuned, {0, kLength});
  for (const std::vector<Range>& chunks : {std::vector<Range>{{0, 1}, {1, 35}},
                                           {{120, 121}, {121, 135}, {135, 136}},
                                           {{299, 300}}}) {
    EXPECT_TRUE(Near(Attend(threads_.handle(), kTuned, chunks).view(),
                     Attend({}, kReference, chunks).view(), 1e-5F));
  }
}

TEST_P(AttentionTest, BitsIgnoreChunksThreadsAndOtherHeads) {
  const HostTensor blank = cache_;
  Write(kTuned, {0, kLength});
  HostTensor whole = Attend({}, kTuned, {{0, kLength}});

  for (const int64_t size : {1, 5, 77}) {
    cache_ = blank;
    for (int64_t begin = 0; begin < kLength; begin += size) {
      const Range chunk = {begin, std::min(begin + size, kLength)};
      Write(kTuned, chunk);
      const Range heads = {2, 5};
      ASSERT_TRUE(
          SameBits(Attend(threads_.handle(), kTuned, {chunk}, heads).view(),
                   whole.view().Rows(chunk).Slice(1, heads)))
          << size << " tokens from " << begin;
    }
  }
}

TEST_P(AttentionTest, ALaterNanReachesNoEarlierToken) {
  Write(kTuned, {0, kLength});
  HostTensor clean = Attend({}, kTuned, {{0, 140}});
  std::fill_n(values_.view().data<float>(133), kKvHeads * head_dim_, NAN);
  std::fill_n(keys_.view().data<float>(133), kKvHeads * head_dim_, NAN);
  Write(kTuned, {133, 134});
  HostTensor poisoned = Attend({}, kTuned, {{0, 140}});
  EXPECT_TRUE(
      SameBits(poisoned.view().Rows({0, 133}), clean.view().Rows({0, 133})));
  EXPECT_TRUE(std::isnan(*poisoned.view().data<float>(133)));
}

INSTANTIATE_TEST_SUITE_P(Shapes, AttentionTest,
                         ::testing::Values(std::tuple{DType::kF16, 6},
                                           std::tuple{DType::kF16, 128},
                                           std::tuple{DType::kF32, 38}));

}  // namespace
}  // namespace lockstep::ops
