#include "ops/base/paged_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ops/native/cpu/attention_work.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/kv_pages.h"
#include "ops/native/cpu/simd/panels.h"
#include "ops/native/cpu/simd/prefetch.h"

namespace lockstep::ops {
namespace {

using cpu::AttentionProblem;
using cpu::QueryGroup;

void AttendPlainly(const AttentionProblem& problem, int64_t sequence,
                   int64_t row, int64_t head) {
  const cpu::CachedHead cached(problem.cache, problem.Pages(sequence),
                               problem.KvHead(head), problem.head_dim());
  const auto [begin, end] = problem.Visible(sequence, row);
  std::vector<double> weights(end - begin);
  for (int64_t token = begin; token < end; ++token) {
    for (int64_t dim = 0; dim < problem.head_dim(); ++dim) {
      weights[token - begin] += cached.At(cpu::kKeys, token, dim) *
                                *problem.queries.data<float>(row, head, dim) *
                                problem.scale;
    }
  }
  const double max = std::ranges::max(weights);
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - max);
  for (int64_t dim = 0; dim < problem.head_dim(); ++dim) {
    double sum = 0;
    for (int64_t token = begin; token < end; ++token) {
      sum += weights[token - begin] * cached.At(cpu::kValues, token, dim);
    }
    *problem.out.data<float>(row, head, dim) = static_cast<float>(sum / total);
  }
}

cpu::CachedSplit SplitOf(const AttentionProblem& problem,
                         const QueryGroup& group, int64_t split) {
  return {cpu::PartOf(problem.cache, 0, problem.KvHead(group.heads.begin),
                      cpu::kKeys),
          problem.Pages(group.sequence),
          Intersect(group.positions,
                    Range{split, split + 1}.Scaled(cpu::kSplitTokens))};
}

// Runs the kernels on one QueryGroup.
class TileRunner {
 public:
  TileRunner(const AttentionProblem& problem, const QueryGroup& group)
      : problem_(problem), group_(group) {
    const int rows = static_cast<int>(group.items.size());
    int64_t row = problem.QueryRows(group.sequence).begin +
                  group.items.begin / group.heads.size();
    int64_t head = group.heads.begin + group.items.begin % group.heads.size();
    for (int i = 0; i < rows; ++i) {
      visible_[i] = problem.Visible(group.sequence, row);
      queries_[i] = problem.queries.data<float>(row, head);
      results_[i] = problem.out.data<float>(row, head);
      if (++head == group.heads.end) {
        head = group.heads.begin;
        ++row;
      }
    }
    const int64_t element = SizeOf(problem.cache.dtype());
    tile_ = {.rows = rows,
             .visible = visible_.data(),
             .head_dim = problem.head_dim(),
             .scale = problem.scale,
             .cache_dtype = problem.cache.dtype(),
             .page_bytes = problem.cache.stride(0) * element,
             .part_bytes = problem.cache.stride(2) * element};
  }

  // Another operator, perhaps on another core, last touched those rows.
  void PrefetchRows() const {
    const int64_t bytes = tile_.head_dim * int64_t{sizeof(float)};
    for (int i = 0; i < tile_.rows; ++i) {
      cpu::PrefetchBytes(queries_[i], bytes);
      cpu::PrefetchBytes(results_[i], bytes);
    }
  }

  // Before Attend(). `scratch` has room for a tile.
  void GatherQueries(float* scratch) {
    for (int i = 0; i < tile_.rows; ++i) {
      for (int64_t dim = 0; dim < tile_.head_dim; dim += kPanelWidth) {
        cpu::CopyLine(queries_[i] + dim, tile_.head_dim - dim,
                      scratch + cpu::QueryOffset(i, dim));
      }
    }
    tile_.queries = scratch;
  }

  void Attend(int64_t split, const cpu::CachedSplit& next,
              float* partial) const {
    kernels_.attend_split(tile_, SplitOf(problem_, group_, split), next,
                          {partial});
  }

  void Merge(int64_t split, float* partial, float* total) const {
    kernels_.merge_split(tile_, split, {partial}, {total});
  }

  void WriteResult(cpu::PartialAttention total) const {
    for (int i = 0; i < tile_.rows; ++i) {
      kernels_.scale(total.values(i, tile_.head_dim), 1 / total.weight(i),
                     tile_.head_dim, results_[i]);
    }
  }

 private:
  const cpu::KernelTable& kernels_ = cpu::Kernels();
  const AttentionProblem& problem_;
  const QueryGroup& group_;
  std::array<Range, cpu::kMaxQueryRows> visible_;
  std::array<const float*, cpu::kMaxQueryRows> queries_;
  std::array<float*, cpu::kMaxQueryRows> results_;
  cpu::AttentionTile tile_ = {};
};

// A group's splits merge in order, whoever computes them. The task that has the
// first one merges as it goes. Later tasks keep theirs for FinishSharedGroup().
class AttentionTasks {
 public:
  AttentionTasks(const AttentionProblem& problem,
                 const cpu::AttentionWork& work, int threads)
      : problem_(problem),
        work_(work),
        threads_(threads),
        size_(cpu::PartialAttention::Size(problem.head_dim())),
        most_splits_(DivideRoundingUp(problem.batch.page_table.size(1),
                                      cpu::kSplitPages)) {}

  absl::Status Run(const Handle& handle) {
    const int64_t kept =
        work_.shares_groups() ? work_.tasks() * most_splits_ : 0;
    ASSIGN_OR_RETURN(
        scratch_,
        cpu::Reserve<float>(handle, size_ * (kPerThread * threads_ + kept)));
    cpu::ThreadPool& pool = cpu::PoolOf(handle);
    pool.Run(work_.tasks(),
             [this](int64_t task, int thread) { RunTask(task, thread); });
    if (!work_.shares_groups()) return absl::OkStatus();
    // With two threads there is at most one, which needs no second barrier.
    pool.Run(work_.tasks() - 1,
             [this](int64_t task, int /*thread*/) { FinishSharedGroup(task); });
    return absl::OkStatus();
  }

 private:
  // The queries, a split's result and the total.
  static constexpr int64_t kPerThread = 3;

  // A task joins at most one group after its first split, so never at split 0.
  // That place is for the total of the one group that it may leave unfinished.
  float* Kept(int64_t task, int64_t split) const {
    return scratch_ +
           size_ * (kPerThread * threads_ + task * most_splits_ + split);
  }
  float* Unfinished(int64_t task) const { return Kept(task, 0); }

  void RunTask(int64_t task, int thread) const {
    const auto [first, end] = work_.GroupsOf(task);
    for (int64_t index = first; index < end; ++index) {
      const QueryGroup& group = work_.groups()[index];
      const Range splits = work_.SplitsOf(task, group);
      if (splits.size() == 0) continue;
      cpu::CachedSplit after = {};
      if (index + 1 < end) {
        const QueryGroup& next = work_.groups()[index + 1];
        after = SplitOf(problem_, next, next.splits().begin);
        TileRunner(problem_, next).PrefetchRows();
      }
      RunSplits(task, group, splits, after,
                scratch_ + size_ * kPerThread * thread);
    }
  }

  void RunSplits(int64_t task, const QueryGroup& group, Range splits,
                 const cpu::CachedSplit& after, float* own) const {
    TileRunner runner(problem_, group);
    runner.GatherQueries(own);
    const auto attend = [&](int64_t split, float* out) {
      const bool last = split + 1 == splits.end;
      runner.Attend(split, last ? after : SplitOf(problem_, group, split + 1),
                    out);
    };
    if (splits.begin > group.splits().begin) {
      for (int64_t split = splits.begin; split < splits.end; ++split) {
        attend(split, Kept(task, split));
      }
      return;
    }
    const bool whole = splits == group.splits();
    float* const partial = own + size_;
    float* const total = whole ? partial + size_ : Unfinished(task);
    attend(splits.begin, total);
    for (int64_t split = splits.begin + 1; split < splits.end; ++split) {
      attend(split, partial);
      runner.Merge(split, partial, total);
    }
    if (whole) runner.WriteResult({total});
  }

  // The group that `task` began and did not end, if there is one.
  void FinishSharedGroup(int64_t task) const {
    const Range groups = work_.GroupsOf(task);
    if (groups.size() <= 0) return;
    const QueryGroup& group = work_.groups()[groups.end - 1];
    const Range all = group.splits();
    const Range done = work_.SplitsOf(task, group);
    if (done.begin != all.begin || done.size() == 0 || done == all) return;
    const TileRunner runner(problem_, group);
    float* const total = Unfinished(task);
    for (int64_t later = task + 1, split = done.end; split < all.end; ++later) {
      for (const int64_t end = work_.SplitsOf(later, group).end; split < end;
           ++split) {
        runner.Merge(split, Kept(later, split), total);
      }
    }
    runner.WriteResult({total});
  }

  const AttentionProblem& problem_;
  const cpu::AttentionWork& work_;
  const int64_t threads_;
  const int64_t
      size_;  // Of a PartialAttention, which a tile's queries fit too.
  const int64_t most_splits_;
  float* scratch_ = nullptr;
};

}  // namespace

template <>
class Operator<PagedAttention, DeviceType::kCpu, kReferenceSlot> final
    : public PagedAttention {
  absl::Status Run(const Handle& /*handle*/, const ConstView& queries,
                   const ConstView& cache, const PagedBatch& batch,
                   const ConstView& kv_head_of, const float& scale,
                   const View& out) override {
    const AttentionProblem problem = {queries,    cache, batch,
                                      kv_head_of, scale, out};
    for (int64_t sequence = 0; sequence < batch.lengths.size(0); ++sequence) {
      const Range rows = problem.QueryRows(sequence);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t head = 0; head < queries.size(1); ++head) {
          AttendPlainly(problem, sequence, row, head);
        }
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<PagedAttention, DeviceType::kCpu, kTunedSlot> final
    : public PagedAttention {
  absl::Status Run(const Handle& handle, const ConstView& queries,
                   const ConstView& cache, const PagedBatch& batch,
                   const ConstView& kv_head_of, const float& scale,
                   const View& out) override {
    const AttentionProblem problem = {queries,    cache, batch,
                                      kv_head_of, scale, out};
    const int threads = cpu::PoolOf(handle).threads();
    work_.Plan(problem, cpu::Kernels().query_rows, threads);
    return AttentionTasks(problem, work_, threads).Run(handle);
  }

  cpu::AttentionWork work_;  // Kept for its memory.
};

LOCKSTEP_REGISTER_OPERATOR(PagedAttention, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PagedAttention, kCpu, kTunedSlot);

}  // namespace lockstep::ops
