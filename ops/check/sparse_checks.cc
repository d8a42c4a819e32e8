// Checks of the kernels that pool keys and select blocks.

#include <numeric>

#include "ops/base/prepare_attention.h"
#include "ops/base/select_blocks.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

struct SparseCase {
  DType cache;
  int64_t group;
  int64_t head_dim;
  int32_t length;  // Whole pages.
  BlockSparsity rules;
};

// The last tokens of one sequence select. With `keep_means`, the results are
// the pooled keys of its last page instead.
void TrySparseBlocks(Trial& trial, const SparseCase& test, bool keep_means) {
  constexpr int32_t kQueries = 3;
  const auto [dtype, group, head_dim, length, rules] = test;
  const int64_t pages = length / kPageTokens;
  std::vector<int32_t> slots(length);
  std::iota(slots.begin(), slots.end(), 0);
  const View table =
      trial.Of(std::vector(slots.begin(), slots.begin() + pages), pages);
  const View lengths = trial.Of<int32_t>({length});
  const View cache =
      trial.Blank(KvCacheGeometry(dtype, pages, 1, head_dim, trial.device()));
  const View pooled = trial.Blank(
      PooledKeysGeometry(rules, pages, 1, head_dim, trial.device()));
  trial.Run<PrepareAttention>(trial.Random({length, 2, head_dim}),
                              HeadTransforms(), trial.Of(slots), cache);
  trial.Run<PoolKeys>(
      cache, PagedBatch{trial.Of<int32_t>({0, length}), lengths, table},
      int64_t{length}, rules, pooled);
  if (keep_means) {
    trial.Keep({pooled.Rows({pages - 1, pages}).bytes(),
                {DType::kF32, {1, pooled.stride(0)}, trial.device()}});
    return;
  }
  const SelectedPages out = {
      trial.Blank(Geometry(DType::kI32, {kQueries})),
      trial.Blank(
          Geometry(DType::kI32,
                   {kQueries, rules.MostKeptTokens(length) / kPageTokens}))};
  trial.Run<SelectBlocks>(
      trial.Random({kQueries, group, head_dim}, DType::kF32, 16), pooled,
      PagedBatch{trial.Of<int32_t>({0, kQueries}), lengths, table}, rules, 1.0F,
      out);
  trial.Keep(out.lengths);
  trial.Keep(out.page_table);
}

}  // namespace

std::vector<KernelCheck> SparseChecks() {
  std::vector<KernelCheck> checks;
  for (const SparseCase& test :
       {SparseCase{DType::kF32, 3, 10, 192, {8, 4, 32, 1, 1, 4, 0}},
        SparseCase{DType::kInt8, 3, 40, 192, {8, 4, 32, 1, 1, 4, 0}},
        SparseCase{DType::kF16, 16, 128, 512, {32, 16, 64, 1, 2, 5, 0}}}) {
    for (const bool means : {true, false}) {
      checks.push_back(
          {.kernel = means ? PoolKeys::kName : SelectBlocks::kName,
           .variant = absl::StrFormat("%s, %d heads of %d, %d tokens",
                                      Name(test.cache), test.group,
                                      test.head_dim, test.length),
           .run = [=](Trial& t) { TrySparseBlocks(t, test, means); }});
    }
  }
  return checks;
}

}  // namespace lockstep::ops
