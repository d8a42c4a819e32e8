#include "worker/footprint.h"

#include "core/status_macros.h"
#include "worker/step_runner.h"

namespace lockstep {

ops::DType CacheDType(const std::string& name, const Model& model) {
  if (name == "int8") return ops::DType::kInt8;
  const bool narrow = name == "auto"
                          ? model.parameters().has_weights_narrower_than_f32()
                          : name == "f16";
  return narrow ? ops::DType::kF16 : ops::DType::kF32;
}

absl::StatusOr<std::unique_ptr<Model>> Outline(const ModelFolder& folder,
                                               const Placement& placement) {
  const int heads = folder.architecture.config.num_heads;
  if (placement.ranks > heads) {
    return Invalid("--tp is %d, but the model has only %d query heads",
                   placement.ranks, heads);
  }
  std::unique_ptr<Model> model = folder.architecture.build(placement);
  RETURN_IF_ERROR(model->BindWeights(*folder.weights));
  return model;
}

absl::StatusOr<Footprint> Measure(const ModelFolder& folder,
                                  const Placement& own,
                                  ops::DType cache_dtype) {
  const auto sizes_of = [&](int rank,
                            int ranks) -> absl::StatusOr<Footprint::Sizes> {
    Placement placement = own;
    placement.rank = rank;
    placement.ranks = ranks;
    ASSIGN_OR_RETURN(const auto model, Outline(folder, placement));
    const CacheBytes cache = model->cache_bytes(cache_dtype);
    return Footprint::Sizes{
        .weight_bytes = model->parameters().bytes(),
        .bytes_per_page = cache.per_page + LogitAdjuster::kBytesPerPage,
        .activation_bytes =
            model->activation_bytes() + model->ScratchBytes() +
            StepRunner::FixedBytes(placement, folder.architecture.config),
        .bytes_per_slot = cache.per_slot,
        .fixed_cache_bytes = cache.fixed};
  };
  Footprint footprint = {.max_positions =
                             folder.architecture.config.max_positions};
  for (int rank = 0; rank < own.ranks; ++rank) {
    ASSIGN_OR_RETURN(const Footprint::Sizes sizes, sizes_of(rank, own.ranks));
    if (rank == own.rank) footprint.own = sizes;
    footprint.each_rank.push_back(sizes);
    footprint.all_ranks.weight_bytes += sizes.weight_bytes;
    footprint.all_ranks.bytes_per_page += sizes.bytes_per_page;
    footprint.all_ranks.activation_bytes += sizes.activation_bytes;
    footprint.all_ranks.bytes_per_slot += sizes.bytes_per_slot;
    footprint.all_ranks.fixed_cache_bytes += sizes.fixed_cache_bytes;
  }
  footprint.unsharded = footprint.own;
  if (own.ranks > 1) {
    ASSIGN_OR_RETURN(footprint.unsharded, sizes_of(0, 1));
  }
  return footprint;
}

}  // namespace lockstep
