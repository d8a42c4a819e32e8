#include "models/minicpm_sala/sparse_attention.h"

#include <algorithm>

#include "core/status_macros.h"
#include "models/minicpm_sala/sala_cache.h"
#include "ops/base/select_rows.h"

namespace lockstep::models::minicpm_sala {
namespace {

// Each row attends as a sequence of its own, and on a GPU each of those takes
// scratch memory. So rows take turns.
constexpr int kRowsInTurn = 128;

ops::Range TurnFrom(int64_t first, int64_t rows) {
  return {first, std::min(first + kRowsInTurn, rows)};
}

layers::AttentionSpec SparseSpec(const Config& config, int layer) {
  layers::AttentionSpec spec = layers::StandardAttentionSpec(config, layer);
  spec.rope = config.sparse.rope;
  if (config.sparse.output_gate) {
    spec.gate = spec.query;
    spec.gate->spec.module = config.names.InLayer(layer, "self_attn.o_gate");
  }
  return spec;
}

bool CutsAGroup(const ops::Partition& heads, int64_t group) {
  for (int rank = 0; rank < heads.ranks(); ++rank) {
    if (heads[rank].end % group != 0) return true;
  }
  return false;
}

int64_t MostKeptPages(const ops::BlockSparsity& sparsity, int longest) {
  return ops::DivideRoundingUp(sparsity.MostKeptTokens(longest),
                               ops::kPageTokens);
}

}  // namespace

SparseAttention::SparseAttention(const Config& config, int layer,
                                 BuildContext& context)
    : Attention(config, layer, SparseSpec(config, layer), context),
      group_(config.num_heads / config.num_kv_heads),
      columns_(shard().all_query_heads.Scaled(config.head_dim)),
      sparsity_(config.sparse.sparsity) {
  if (!sparsity_) return;
  const Placement& placement = context.placement;
  const int64_t kv_heads = shard().kv_heads.size();
  const int64_t entries = kv_heads * placement.max_tokens;
  const int longest =
      placement.context > 0 ? placement.context : config.max_positions;
  const auto paged = static_cast<int>(ops::RoundUp(longest, ops::kPageTokens));

  ordinals_ = &context.parameters.Ordinals(kRowsInTurn + 1);
  pooled_ = &context.caches.Get<Cache>().DeclarePooledKeys(*sparsity_, kv_heads,
                                                           config.head_dim);
  lengths_ = &context.activations.Declare("selected_lengths", 1, entries);
  pages_ = &context.activations.Declare("selected_pages", entries,
                                        MostKeptPages(*sparsity_, paged));
  if (CutsAGroup(shard().all_query_heads, group_)) {
    gathered_ = &context.activations.Declare(
        "gathered_queries", placement.max_tokens, columns_.total());
  }

  const ops::SelectBlocks::Scratch to_select(
      *sparsity_, placement.max_tokens, kv_heads * group_, kv_heads, paged);
  const int64_t to_attend = placement.device->ScratchBytes(
      {.sequences = std::min(placement.max_tokens, kRowsInTurn),
       .query_heads =
           static_cast<int>(std::min(group_, shard().query_heads.size())),
       .head_dim = config.head_dim,
       .positions = sparsity_->MostKeptTokens(paged)});
  context.NeedScratch(std::max(to_select.bytes(), to_attend));
}

absl::Status SparseAttention::Attend(const layers::Step& step,
                                     const ops::ConstView& queries,
                                     const ops::View& out) const {
  const auto longest =
      static_cast<int>(step.batch.page_table.size(1) * ops::kPageTokens);
  if (!sparsity_ || !sparsity_->Drops(longest)) {
    return Attention::Attend(step, queries, out);
  }
  RETURN_IF_ERROR(ops::PoolKeys::Call(step.handle, {}, cache().view(),
                                      step.batch, step.token_count(),
                                      *sparsity_, pooled_->view()));
  ASSIGN_OR_RETURN(const ops::ConstView groups, WholeGroups(step, queries));
  const int64_t entries = shard().kv_heads.size() * step.token_count();
  const ops::SelectedPages selected = {
      lengths_->Integers({entries}),
      pages_->Integers({entries, MostKeptPages(*sparsity_, longest)})};
  RETURN_IF_ERROR(ops::SelectBlocks::Call(step.handle, {}, groups,
                                          pooled_->view(), step.batch,
                                          *sparsity_, scale(), selected));
  return AttendToSelected(step, queries, selected, out);
}

// A block's score is a sum over a group's heads, and no sum may cross a rank.
absl::StatusOr<ops::ConstView> SparseAttention::WholeGroups(
    const layers::Step& step, const ops::ConstView& queries) const {
  if (gathered_ == nullptr) return queries;
  const int64_t rows = step.token_count();
  const int64_t head_dim = queries.size(2);
  const ops::View all = gathered_->Matrix(rows, columns_.total());
  const ops::View own = all.Columns(shard().query_heads.Scaled(head_dim));
  ops::Geometry joined = own.geometry();
  joined.strides[0] = queries.stride(0);
  const ops::ConstView source(queries.bytes(), joined);
  for (int64_t first = 0; first < rows; first += kRowsInTurn) {
    const ops::Range turn = TurnFrom(first, rows);
    RETURN_IF_ERROR(ops::SelectRows::Call(step.handle, {}, source.Rows(turn),
                                          ordinals_->Rows({0, turn.size()}),
                                          own.Rows(turn)));
  }
  RETURN_IF_ERROR(step.communicator->GatherColumns(step.handle, columns_, all));
  return all.SplitHeads(head_dim).Slice(1, shard().kv_heads.Scaled(group_));
}

absl::Status SparseAttention::AttendToSelected(
    const layers::Step& step, const ops::ConstView& queries,
    const ops::SelectedPages& selected, const ops::View& out) const {
  const int64_t rows = step.token_count();
  const layers::HeadShard& own = shard();
  for (int64_t kv_head = 0; kv_head < own.kv_heads.size(); ++kv_head) {
    const ops::Range group = ops::Range{kv_head, kv_head + 1}
                                 .Shifted(own.kv_heads.begin)
                                 .Scaled(group_);
    const ops::Range heads =
        Intersect(group, own.query_heads).Shifted(-own.query_heads.begin);
    for (int64_t first = 0; first < rows; first += kRowsInTurn) {
      const ops::Range turn = TurnFrom(first, rows);
      const ops::Range entries = turn.Shifted(kv_head * rows);
      const ops::PagedBatch batch = {ordinals_->Rows({0, turn.size() + 1}),
                                     selected.lengths.Rows(entries),
                                     selected.page_table.Rows(entries)};
      RETURN_IF_ERROR(ops::PagedAttention::Call(
          step.handle, {}, queries.Rows(turn).Slice(1, heads), cache().view(),
          batch, kv_head_of().Rows(heads), scale(),
          out.Rows(turn).Slice(1, heads)));
    }
  }
  return absl::OkStatus();
}

}  // namespace lockstep::models::minicpm_sala
