#include "models/layers/head_inspector.h"

#include "core/status_macros.h"
#include "models/layers/output_linear.h"
#include "ops/base/norm.h"
#include "ops/base/rope.h"
#include "ops/base/select_rows.h"

namespace lockstep::layers {

HeadInspector::HeadInspector(const TextConfig& config, int layer,
                             const HeadShard& shard, BuildContext& context)
    : layer_(layer),
      rank_(context.placement.rank),
      head_dim_(config.head_dim),
      queries_{AttentionObserver::Part::kQueries,
               shard.all_query_heads.Scaled(head_dim_),
               {0, shard.query_heads.size() * head_dim_}},
      // Of the ranks that hold a KV head, the first gives it.
      keys_{
          AttentionObserver::Part::kKeys,
          shard.all_query_heads.Grouped(config.num_heads / config.num_kv_heads)
              .Scaled(head_dim_),
          keys_.givers[rank_].Shifted(queries_.own_columns.end -
                                      shard.kv_heads.begin * head_dim_)},
      // That buffer is idle until the layer has attended.
      heads_(&context.activations.Declare(OutputLinear::kInputBuffer,
                                          context.placement.max_tokens,
                                          queries_.givers.total())),
      angles_(&context.activations.Declare(
          "inspected_angles", context.placement.max_tokens, head_dim_)) {}

absl::Status HeadInspector::Inspect(
    const Step& step, const ops::ConstView& projected,
    const ops::HeadTransforms& transforms) const {
  const ops::ConstView& rows = step.inspection.rows;
  if (!rows.present()) return absl::OkStatus();
  ops::View angles;
  if (transforms.angles.present()) {
    angles = angles_->Matrix(rows.size(0), transforms.angles.size(1));
    RETURN_IF_ERROR(ops::SelectRows::Call(step.handle, {}, transforms.angles,
                                          rows, angles));
  }
  RETURN_IF_ERROR(Gather(step, keys_, projected, transforms.key_norm, angles));
  if (!step.inspection.with_queries) return absl::OkStatus();
  return Gather(step, queries_, projected, transforms.query_norm, angles);
}

absl::Status HeadInspector::Gather(const Step& step, const Source& source,
                                   const ops::ConstView& projected,
                                   const ops::NormParams& norm,
                                   const ops::ConstView& angles) const {
  const Inspection& inspection = step.inspection;
  const ops::View all =
      heads_->DenseMatrix(inspection.rows.size(0), source.givers.total());
  if (source.own_columns.size() > 0) {
    const ops::View own = all.Columns(source.givers[rank_]);
    RETURN_IF_ERROR(ops::SelectRows::Call(step.handle, {},
                                          projected.Columns(source.own_columns),
                                          inspection.rows, own));
    const ops::View heads = own.SplitHeads(head_dim_);
    if (norm.weight.present()) {
      RETURN_IF_ERROR(ops::Norm::Call(step.handle, {}, heads, norm, heads));
    }
    if (angles.present()) {
      RETURN_IF_ERROR(ops::Rope::Call(step.handle, {}, angles, heads));
    }
  }
  RETURN_IF_ERROR(
      step.communicator->GatherColumns(step.handle, source.givers, all));
  if (inspection.observer == nullptr) return absl::OkStatus();
  return inspection.observer->Observe(layer_, source.part, all);
}

}  // namespace lockstep::layers
