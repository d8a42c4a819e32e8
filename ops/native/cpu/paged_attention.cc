#include "ops/base/paged_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ops/native/cpu/cpu_stream.h"
#include "ops/native/cpu/panels.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

// The arguments of one call.
struct Problem {
  Range QueryRows(int64_t sequence) const {
    const auto* const starts = batch.query_starts.data<int32_t>(sequence);
    return {starts[0], starts[1]};
  }
  // The positions that the query in `row` sees.
  Range Visible(int64_t sequence, int64_t row) const {
    const int64_t next = *batch.lengths.data<int32_t>(sequence) -
                         (QueryRows(sequence).end - 1 - row);
    return {batch.window == 0 ? 0 : std::max<int64_t>(next - batch.window, 0),
            batch.visible_ends.present()
                ? *batch.visible_ends.data<int32_t>(row)
                : next};
  }
  int32_t KvHead(int64_t head) const { return *kv_head_of.data<int32_t>(head); }
  int64_t head_dim() const { return queries.size(2); }

  const ConstView& queries;
  const ConstView& cache;
  const PagedBatch& batch;
  const ConstView& kv_head_of;
  float scale;
  const View& out;
};

template <typename T>
void AttendPlainly(const Problem& problem, int64_t sequence, int64_t row,
                   int64_t head) {
  const auto cached = [&](int part, int64_t token, int64_t offset) -> double {
    const int32_t page =
        *problem.batch.page_table.data<int32_t>(sequence, token / kPageTokens);
    return ToFloat(
        *problem.cache.data<T>(page, problem.KvHead(head), part, offset));
  };
  const auto [begin, end] = problem.Visible(sequence, row);
  std::vector<double> weights(end - begin);
  for (int64_t token = begin; token < end; ++token) {
    for (int64_t dim = 0; dim < problem.head_dim(); ++dim) {
      weights[token - begin] +=
          cached(cpu::kKeys, token, cpu::KeyOffset(token % kPageTokens, dim)) *
          *problem.queries.data<float>(row, head, dim) * problem.scale;
    }
  }
  const double max = std::ranges::max(weights);
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - max);
  for (int64_t dim = 0; dim < problem.head_dim(); ++dim) {
    double sum = 0;
    for (int64_t token = begin; token < end; ++token) {
      sum += weights[token - begin] *
             cached(cpu::kValues, token,
                    cpu::ValueOffset(token % kPageTokens, dim));
    }
    *problem.out.data<float>(row, head, dim) = static_cast<float>(sum / total);
  }
}

// Some queries of one sequence that read one KV head. `items` counts pairs of
// a token and one of `heads`, token by token.
struct QueryGroup {
  int64_t sequence;
  Range heads;
  Range items;
};

// Runs the kernels on one QueryGroup.
class TileRunner {
 public:
  // `scratch` has room for a tile of queries.
  TileRunner(const Problem& problem, const QueryGroup& group, float* scratch)
      : problem_(problem), group_(group) {
    const int rows = static_cast<int>(group.items.size());
    for (int i = 0; i < rows; ++i) {
      visible_[i] = problem.Visible(group.sequence, Row(i));
      end_ = std::max(end_, visible_[i].end);
      const float* const query = problem.queries.data<float>(Row(i), Head(i));
      for (int64_t dim = 0; dim < problem.head_dim(); dim += kPanelWidth) {
        cpu::CopyLine(query + dim, problem.head_dim() - dim,
                      scratch + cpu::TileOffset(rows, i, dim));
      }
    }
    const int64_t kv_head = problem.KvHead(group.heads.begin);
    tile_ = {.rows = rows,
             .queries = scratch,
             .visible = visible_.data(),
             .head_dim = problem.head_dim(),
             .scale = problem.scale,
             .cache_dtype = problem.cache.dtype(),
             .keys = problem.cache.Slice(1, {kv_head, kv_head + 1}).bytes(),
             .page_stride = problem.cache.stride(0),
             .pages = problem.batch.page_table.data<int32_t>(group.sequence)};
  }

  // Those that any row sees. No row's window starts before the first row's.
  Range splits() const {
    return {visible_[0].begin / cpu::kSplitTokens,
            DivideRoundingUp(end_, cpu::kSplitTokens)};
  }

  void Attend(int64_t split, float* partial) const {
    kernels_.attend_split(tile_, split, {partial});
  }

  void Merge(int64_t split, float* partial, float* total) const {
    kernels_.merge_split(tile_, split, {partial}, {total});
  }

  void WriteResult(cpu::PartialAttention total) const {
    for (int i = 0; i < tile_.rows; ++i) {
      kernels_.scale(total.values(i, tile_.head_dim), 1 / total.weight(i),
                     tile_.head_dim, problem_.out.data<float>(Row(i), Head(i)));
    }
  }

 private:
  int64_t Row(int i) const {
    return problem_.QueryRows(group_.sequence).begin +
           (group_.items.begin + i) / group_.heads.size();
  }
  int64_t Head(int i) const {
    return group_.heads.begin + (group_.items.begin + i) % group_.heads.size();
  }

  const cpu::KernelTable& kernels_ = cpu::Kernels();
  const Problem& problem_;
  const QueryGroup& group_;
  std::array<Range, cpu::kMaxTileRows> visible_;
  int64_t end_ = 0;  // The last of their ends.
  cpu::AttentionTile tile_ = {};
};

// Longer tiles come first, so that the threads finish together.
void ListGroups(const Problem& problem, std::vector<QueryGroup>& groups) {
  groups.clear();
  const int64_t head_count = problem.queries.size(1);
  for (int64_t sequence = 0; sequence < problem.batch.lengths.size(0);
       ++sequence) {
    for (Range heads; heads.end < head_count;) {
      heads = {heads.end, heads.end + 1};
      while (heads.end < head_count &&
             problem.KvHead(heads.end) == problem.KvHead(heads.begin)) {
        ++heads.end;
      }
      const int64_t items = problem.QueryRows(sequence).size() * heads.size();
      const int64_t tiles = DivideRoundingUp(items, cpu::Kernels().tile_rows);
      for (int64_t tile = tiles - 1; tile >= 0; --tile) {
        groups.push_back({sequence, heads, EvenPart(items, tiles, tile)});
      }
    }
  }
}

// Each task walks all the splits of one group.
absl::Status AttendByGroup(const Handle& handle, const Problem& problem,
                           const std::vector<QueryGroup>& groups) {
  cpu::ThreadPool& pool = cpu::PoolOf(handle);
  const int64_t size = cpu::PartialAttention::Size(problem.head_dim());
  ASSIGN_OR_RETURN(float* const scratch,
                   cpu::Reserve<float>(handle, size * 3 * pool.threads()));
  pool.Run(std::ssize(groups), [&](int64_t group, int thread) {
    float* const total = scratch + size * 3 * thread;
    float* const partial = total + size;
    const TileRunner runner(problem, groups[group], partial + size);
    const auto [first, end] = runner.splits();
    runner.Attend(first, total);
    for (int64_t split = first + 1; split < end; ++split) {
      runner.Attend(split, partial);
      runner.Merge(split, partial, total);
    }
    runner.WriteResult({total});
  });
  return absl::OkStatus();
}

// Each task takes a share of a group's splits. They are merged afterwards, in
// the same order as above.
absl::Status AttendBySplit(const Handle& handle, const Problem& problem,
                           const std::vector<QueryGroup>& groups) {
  cpu::ThreadPool& pool = cpu::PoolOf(handle);
  const int64_t threads = pool.threads();
  const int64_t size = cpu::PartialAttention::Size(problem.head_dim());
  const int64_t most_splits = DivideRoundingUp(
      problem.batch.page_table.size(1) * kPageTokens, cpu::kSplitTokens);
  ASSIGN_OR_RETURN(
      float* const scratch,
      cpu::Reserve<float>(handle,
                          size * (threads + std::ssize(groups) * most_splits)));
  const auto partial = [&](int64_t group, int64_t split) {
    return scratch + size * (threads + group * most_splits + split);
  };
  pool.Run(std::ssize(groups) * threads, [&](int64_t task, int thread) {
    const int64_t group = task / threads;
    const TileRunner runner(problem, groups[group], scratch + size * thread);
    const Range all = runner.splits();
    const Range splits =
        EvenPart(all.size(), threads, task % threads).Shifted(all.begin);
    for (int64_t split = splits.begin; split < splits.end; ++split) {
      runner.Attend(split, partial(group, split));
    }
  });
  pool.Run(std::ssize(groups), [&](int64_t group, int thread) {
    const TileRunner runner(problem, groups[group], scratch + size * thread);
    const auto [first, end] = runner.splits();
    for (int64_t split = first + 1; split < end; ++split) {
      runner.Merge(split, partial(group, split), partial(group, first));
    }
    runner.WriteResult({partial(group, first)});
  });
  return absl::OkStatus();
}

}  // namespace

template <>
class Operator<PagedAttention, DeviceType::kCpu, kReferenceSlot> final
    : public PagedAttention {
  absl::Status Run(const Handle& /*handle*/, const ConstView& queries,
                   const ConstView& cache, const PagedBatch& batch,
                   const ConstView& kv_head_of, const float& scale,
                   const View& out) override {
    const Problem problem = {queries, cache, batch, kv_head_of, scale, out};
    const auto attend = cache.dtype() == DType::kF16 ? AttendPlainly<F16>
                                                     : AttendPlainly<float>;
    for (int64_t sequence = 0; sequence < batch.lengths.size(0); ++sequence) {
      const Range rows = problem.QueryRows(sequence);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t head = 0; head < queries.size(1); ++head) {
          attend(problem, sequence, row, head);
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
    const Problem problem = {queries, cache, batch, kv_head_of, scale, out};
    ListGroups(problem, groups_);
    // A few long groups, as when one stream decodes, would leave threads idle.
    const int64_t threads = cpu::PoolOf(handle).threads();
    const int64_t count = std::ssize(groups_);
    const bool uneven = count < 4 * threads && count % threads != 0;
    return uneven ? AttendBySplit(handle, problem, groups_)
                  : AttendByGroup(handle, problem, groups_);
  }

  std::vector<QueryGroup> groups_;  // Kept for its memory.
};

LOCKSTEP_REGISTER_OPERATOR(PagedAttention, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PagedAttention, kCpu, kTunedSlot);

}  // namespace lockstep::ops
