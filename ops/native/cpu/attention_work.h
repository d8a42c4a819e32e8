#ifndef LOCKSTEP_OPS_NATIVE_CPU_ATTENTION_WORK_H_
#define LOCKSTEP_OPS_NATIVE_CPU_ATTENTION_WORK_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/base/paged_attention.h"
#include "ops/native/cpu/simd/attention.h"

// How a call of PagedAttention is cut into tiles, and dealt to threads.
namespace lockstep::ops::cpu {

// The arguments of one call.
struct AttentionProblem {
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
  const int32_t* Pages(int64_t sequence) const {
    return batch.page_table.data<int32_t>(sequence);
  }
  int64_t head_dim() const { return queries.size(2); }

  const ConstView& queries;
  const ConstView& cache;
  const PagedBatch& batch;
  const ConstView& kv_head_of;
  float scale;
  const View& out;
};

// Some queries of one sequence that read one KV head.
struct QueryGroup {
  Range splits() const {
    return {positions.begin / kSplitTokens,
            DivideRoundingUp(positions.end, kSplitTokens)};
  }

  int64_t sequence;
  Range heads;
  Range items;      // Pairs of a token and one of `heads`, token by token.
  Range positions;  // From the first that any of them sees to the last.
  Range cost;       // Its stretch of the estimated time of all the groups.
};

// Each task is a stretch of the groups' splits, so it knows what to prefetch.
class AttentionWork {
 public:
  void Plan(const AttentionProblem& problem, int tile_rows, int threads);

  std::span<const QueryGroup> groups() const { return groups_; }
  int64_t tasks() const { return tasks_; }
  // Whether tasks may share a group. A few long groups, as when one stream
  // decodes, would otherwise leave threads idle.
  bool shares_groups() const { return shares_groups_; }

  // The groups in which `task` may have splits, and those splits.
  Range GroupsOf(int64_t task) const;
  Range SplitsOf(int64_t task, const QueryGroup& group) const;

 private:
  void AddGroups(const AttentionProblem& problem, int64_t sequence, Range heads,
                 int tile_rows);
  int64_t total_cost() const {
    return groups_.empty() ? 0 : groups_.back().cost.end;
  }
  int64_t CostBefore(int64_t task) const;

  std::vector<QueryGroup> groups_;
  int64_t tasks_ = 0;
  bool shares_groups_ = false;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_ATTENTION_WORK_H_
