// PoolKeys and SelectBlocks.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "ops/base/select_blocks.h"
#include "tests/ops/attention_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

constexpr BlockSparsity kSmallWindows = {.kernel_size = 8,
                                         .kernel_stride = 4,
                                         .block_size = 32,
                                         .first_blocks = 1,
                                         .local_blocks = 2,
                                         .kept_blocks = 5,
                                         .dense_length = 200};

// What one query attends to: its length, and then its pages.
using Kept = std::vector<int32_t>;

class SparseBlocksTest : public AttentionTest {
 protected:
  void Begin(const Shape& shape, const BlockSparsity& rules) {
    Start(shape);
    rules_ = rules;
    pooled_ = Fresh(PooledKeysGeometry(rules, cache_.size(0), kv_heads_.size(),
                                       shape.head_dim, device_type()));
  }

  void Pool(const Batch& batch) {
    for (const Chunk& chunk : batch) Write(chunk);
    ASSERT_OK(PoolKeys::Call(handle(), config(), cache_, PutBatch(batch, 1),
                             RowsOf(batch) + 1, rules_, pooled_));
  }

  // Those of each KV head in turn. One row and one sequence pad the batch.
  std::vector<Kept> Select(const Batch& batch) {
    const int64_t rows = RowsOf(batch) + 1;
    const int64_t entries = kv_heads_.size() * rows;
    const SelectedPages out = {
        Fresh(Geometry(DType::kI32, {entries})),
        Fresh(Geometry(DType::kI32, {entries, most_pages()}))};
    EXPECT_OK(SelectBlocks::Call(handle(), config(),
                                 PutRows(queries_, heads_, batch, 1), pooled_,
                                 PutBatch(batch, 1), rules_, scale(), out));
    HostTensor lengths = Get(out.lengths);
    HostTensor table = Get(out.page_table);
    std::vector<Kept> all;
    for (int64_t entry = 0; entry < entries; ++entry) {
      const int32_t* const pages = table.view().data<int32_t>(entry);
      Kept& kept = all.emplace_back(1, *lengths.view().data<int32_t>(entry));
      kept.insert(kept.end(), pages,
                  std::find(pages, pages + most_pages(), -1));
    }
    return all;
  }

  // It sees no cache and no pooled keys.
  std::vector<Kept> Defined(const Batch& batch) {
    keys_ = RoundedTo(shape_.cache, keys_);
    std::vector<Kept> all;
    for (int64_t kv_head = 0; kv_head < kv_heads_.size(); ++kv_head) {
      for (const auto& [tokens, sequence] : batch) {
        for (int64_t last = tokens.begin; last < tokens.end; ++last) {
          all.push_back(DefinedFor({{0, last + 1}, sequence}, kv_head));
        }
      }
      all.push_back({1, 0});
    }
    return all;
  }

  BlockSparsity rules_;
  View pooled_;

 private:
  std::vector<double> WindowWeights(const Chunk& seen, int64_t head,
                                    int64_t factor) {
    const View keys = keys_.view();
    const int64_t size = factor * rules_.kernel_size;
    const float* const query =
        queries_.view().data<float>(seen.rows().end - 1, head);
    std::vector<double> running = {0};  // Of the products with the keys.
    for (int64_t row = seen.rows().begin; row < seen.rows().end; ++row) {
      running.push_back(std::inner_product(
          query, query + shape_.head_dim,
          keys.data<float>(row, shape_.kv_head_of[head]), running.back()));
    }
    std::vector<double> weights;
    for (int64_t first = 0; first + size <= seen.tokens.end;
         first += factor * rules_.kernel_stride) {
      weights.push_back(std::exp((running[first + size] - running[first]) *
                                 scale() / static_cast<double>(size)));
    }
    return weights;
  }

  std::vector<double> BlockScores(const Chunk& seen, int64_t kv_head) {
    std::vector<double> windows(seen.tokens.end);
    for (int64_t head = 0; head < heads_.size(); ++head) {
      if (shape_.kv_head_of[head] != kv_head) continue;
      const std::vector<double> coarse = WindowWeights(seen, head, 4);
      const std::vector<double> fine = WindowWeights(seen, head, 1);
      const double total = std::accumulate(coarse.begin(), coarse.end(), 0.0);
      for (size_t i = 0; i < fine.size() && total > 0; ++i) {
        windows[i] += fine[i] / total;
      }
    }
    std::vector<double> scores(
        DivideRoundingUp(seen.tokens.end, rules_.block_size));
    for (int64_t i = 0; i < std::ssize(windows); ++i) {
      for (const int64_t start : {i, i + 1}) {
        const int64_t block = start * rules_.kernel_stride / rules_.block_size;
        if (block >= std::ssize(scores)) continue;
        scores[block] = std::max(scores[block], windows[i]);
      }
    }
    return scores;
  }

  Kept DefinedFor(const Chunk& seen, int64_t kv_head) {
    const int64_t length = seen.tokens.end;
    const std::vector<double> scores = BlockScores(seen, kv_head);
    const int64_t count = std::ssize(scores);
    const auto score = [&](int64_t block) -> double {
      const bool forced =
          block < rules_.first_blocks || block >= count - rules_.local_blocks;
      return forced ? kInfinity : scores[block];
    };
    std::vector<int64_t> blocks(count);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::ranges::stable_sort(blocks, std::greater(), score);
    if (length >= rules_.dense_length) {
      blocks.resize(std::min<int64_t>(count, rules_.kept_blocks));
    }
    Kept kept = {0};
    for (int64_t token = 0; token < length; token += kPageTokens) {
      if (std::ranges::count(blocks, token / rules_.block_size) == 0) continue;
      kept[0] += static_cast<int32_t>(std::min(length - token, kPageTokens));
      kept.push_back(PageOf(seen.sequence, token));
    }
    return kept;
  }
};

TEST_P(SparseBlocksTest, SelectsAsDefinedForRaggedBatches) {
  // Windows that neither align with pages nor fit in one.
  const BlockSparsity odd_windows = {35, 12, 96, 0, 1, 2, 0};
  std::vector<int32_t> many_heads(38, 1);
  std::fill_n(many_heads.begin(), 19, 0);
  for (const auto& [shape, rules] :
       {std::pair(Shape{DType::kF16, 10, {0, 0, 0, 1, 1, 1}}, kSmallWindows),
        {Shape{DType::kF32, 6, many_heads}, kSmallWindows},
        {Shape{DType::kF16, 40, {0, 0}}, odd_windows},
        {Shape{DType::kInt8, 40, {0, 0, 1, 1}}, odd_windows}}) {
    Begin(shape, rules);
    Pool({{{0, 197}, 0}, {{0, 3}, 1}, {{0, 286}, 2}});
    const Batch batch = {{{197, 202}, 0}, {{3, 4}, 1}, {{286, 290}, 2}};
    Pool(batch);
    EXPECT_EQ(Select(batch), Defined(batch)) << Describe(shape);
  }
}

// More blocks than a GPU's block has threads, and more coarse windows than its
// splits take at once.
TEST_P(SparseBlocksTest, SelectsAsDefinedInALongSequence) {
  Begin({DType::kF16, 4, {0, 0}, 8400}, {2, 1, 32, 2, 3, 40, 0});
  Pool({{{0, 8400}}});
  EXPECT_EQ(Select({{{8399, 8400}}}), Defined({{{8399, 8400}}}));
}

TEST_P(SparseBlocksTest, TakesItsRowsInTurns) {
  // Room for so many windows leaves scratch memory for two rows.
  constexpr int64_t kContext = 2'000'000;
  const BlockSparsity rules = {8, 1, 32, 1, 2, 5, 0};
  ASSERT_EQ(SelectBlocks::Scratch(rules, 6, 2, 1, kContext).rows_at_once, 2);
  Begin({DType::kF32, 4, {0, 0}}, rules);
  Pool({{{0, 290}}});
  const Batch batch = {{{285, 290}}};
  const std::vector<Kept> expected = Defined(batch);
  shape_.length = kContext;  // It widens the table. Sequence 0 keeps its pages.
  EXPECT_EQ(Select(batch), expected);
}

TEST_P(SparseBlocksTest, KeepsTheEarliestBlocksWhereScoresSayNothing) {
  const auto expect_earliest = [&] {
    Pool({{{0, 290}}});
    EXPECT_EQ(Select({{{289, 290}}})[0],
              (Kept{130, PageOf(0, 0), PageOf(0, 32), PageOf(0, 64),
                    PageOf(0, 256), PageOf(0, 288)}));
  };
  for (const float query : {0.0F, std::nanf("")}) {
    Begin({DType::kF16, 4, {0}}, kSmallWindows);
    std::ranges::fill(Head(queries_.view(), 289, 0), query);
    expect_earliest();
  }
  BlockSparsity no_coarse_window = kSmallWindows;
  no_coarse_window.kernel_size = 80;
  Begin({DType::kF16, 4, {0}}, no_coarse_window);
  expect_earliest();
}

TEST_P(SparseBlocksTest, KeepsTheQuerysOwnBlockHoweverHighTheOthersScore) {
  Begin({DType::kF32, 4, {0}}, kSmallWindows);
  // Each coarse window's mean is 0, and most fine ones' is far from it.
  for (int64_t row = 0; row < 290; ++row) {
    std::ranges::fill(Head(keys_.view(), row, 0), row % 32 < 16 ? 1e4 : -1e4);
  }
  std::ranges::fill(Head(queries_.view(), 289, 0), 1);
  Pool({{{0, 290}}});
  EXPECT_EQ(Select({{{289, 290}}})[0].back(), PageOf(0, 289));
}

// So the prefix cache may share it.
TEST_P(SparseBlocksTest, APageIsCompleteOnceItsTokensAreWhateverTheChunks) {
  const auto pooled_after = [&](DType dtype, const Batch& chunks) {
    Begin({dtype, 10, {0, 1}, 160}, kSmallWindows);
    for (const Chunk& chunk : chunks) Pool({chunk});
    const int64_t page = PageOf(0, 95);
    return Get(pooled_.Rows({page, page + 1}));
  };
  for (const DType dtype : {DType::kF16, DType::kInt8}) {
    HostTensor whole = pooled_after(dtype, {{{0, 160}}});
    EXPECT_EQ(pooled_after(dtype, {{{0, 65}}, {{65, 95}}, {{95, 96}}}).bytes(),
              whole.bytes());
    for (const float mean : Values(whole.view())) {
      EXPECT_FALSE(std::isnan(mean));
    }
  }
}

TEST_P(SparseBlocksTest, RefusesBlocksThatAreNotWholePages) {
  Begin({DType::kF16, 4, {0}}, kSmallWindows);
  rules_.block_size = 48;
  const Batch batch = {{{0, 1}}};
  EXPECT_THAT(
      SelectBlocks::Call(handle(), config(), PutRows(queries_, heads_, batch),
                         pooled_, PutBatch(batch, 0), rules_, 1, {}),
      ::lockstep::testing::FailsWith(absl::StatusCode::kInvalidArgument,
                                     "whole pages"));
}

LOCKSTEP_TEST_ON(SparseBlocksTest, AllTargets());

}  // namespace
}  // namespace lockstep::ops
