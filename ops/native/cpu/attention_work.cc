#include "ops/native/cpu/attention_work.h"

namespace lockstep::ops::cpu {
namespace {

// Reading a token from memory takes as long as multiplying it by this many
// rows.
constexpr int64_t kRowsPerRead = 6;

constexpr int64_t kAttentionTasksPerThread = 6;

}  // namespace

void AttentionWork::Plan(const AttentionProblem& problem, int tile_rows,
                         int threads) {
  groups_.clear();
  const int64_t head_count = problem.queries.size(1);
  for (int64_t sequence = 0; sequence < problem.batch.lengths.size(0);
       ++sequence) {
    for (Range heads; heads.end < head_count;) {
      heads = {heads.end, heads.end + 1};
      while (heads.end < head_count &&
             problem.KvHead(heads.end) == problem.KvHead(heads.begin)) {
        ++heads.end;
      }
      AddGroups(problem, sequence, heads, tile_rows);
    }
  }
  const bool few = std::ssize(groups_) <= kAttentionTasksPerThread * threads;
  shares_groups_ = few && threads > 1;
  tasks_ = few || threads == 1 ? threads : kAttentionTasksPerThread * threads;
}

void AttentionWork::AddGroups(const AttentionProblem& problem, int64_t sequence,
                              Range heads, int tile_rows) {
  const Range rows = problem.QueryRows(sequence);
  const int64_t count = rows.size() * heads.size();
  const int64_t tiles = DivideRoundingUp(count, tile_rows);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Range items = EvenPart(count, tiles, tile);
    const Range tokens = {items.begin / heads.size(),
                          DivideRoundingUp(items.end, heads.size())};
    // No row's window starts before the first row's.
    Range positions = problem.Visible(sequence, rows.begin + tokens.begin);
    for (int64_t token = tokens.begin + 1; token < tokens.end; ++token) {
      positions.end = std::max(
          positions.end, problem.Visible(sequence, rows.begin + token).end);
    }
    const int64_t cost =
        (positions.size() + kPageTokens) * std::max(items.size(), kRowsPerRead);
    groups_.push_back({sequence, heads, items, positions,
                       Range{0, cost}.Shifted(total_cost())});
  }
}

// Where threads have several tasks, the later ones are ever shorter, so that
// all finish together.
int64_t AttentionWork::CostBefore(int64_t task) const {
  const double left =
      static_cast<double>(tasks_ - task) / static_cast<double>(tasks_);
  return total_cost() -
         static_cast<int64_t>(static_cast<double>(total_cost()) *
                              (shares_groups_ ? left : left * left));
}

Range AttentionWork::GroupsOf(int64_t task) const {
  const auto count_while = [this](const auto& holds) {
    return std::ranges::partition_point(groups_, holds, &QueryGroup::cost) -
           groups_.begin();
  };
  const Range own = {CostBefore(task), CostBefore(task + 1)};
  return {count_while([&](Range cost) { return cost.end <= own.begin; }),
          count_while([&](Range cost) { return cost.begin < own.end; })};
}

Range AttentionWork::SplitsOf(int64_t task, const QueryGroup& group) const {
  const Range splits = group.splits();
  const auto first_of = [&](int64_t later_task) {
    const int64_t cost = group.cost.size();
    const int64_t before =
        std::clamp<int64_t>(CostBefore(later_task) - group.cost.begin, 0, cost);
    if (!shares_groups_) return 2 * before < cost ? splits.begin : splits.end;
    return splits.begin + (before * splits.size() + cost / 2) / cost;
  };
  return {first_of(task), first_of(task + 1)};
}

}  // namespace lockstep::ops::cpu
