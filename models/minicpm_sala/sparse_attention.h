#ifndef LOCKSTEP_MODELS_MINICPM_SALA_SPARSE_ATTENTION_H_
#define LOCKSTEP_MODELS_MINICPM_SALA_SPARSE_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "models/layers/attention.h"
#include "models/minicpm_sala/sala_config.h"
#include "ops/base/select_blocks.h"

namespace lockstep::models::minicpm_sala {

// InfLLM-v2: the query heads of a KV head together choose some blocks of the
// sequence, and attend to those alone.
class SparseAttention final : public layers::Attention {
 public:
  SparseAttention(const Config& config, int layer, BuildContext& context);

 private:
  absl::Status Attend(const layers::Step& step, const ops::ConstView& queries,
                      const ops::View& out) const override;

  // All query heads of the own KV heads, those of other ranks included.
  absl::StatusOr<ops::ConstView> WholeGroups(
      const layers::Step& step, const ops::ConstView& queries) const;

  absl::Status AttendToSelected(const layers::Step& step,
                                const ops::ConstView& queries,
                                const ops::SelectedPages& selected,
                                const ops::View& out) const;

  int64_t group_;           // The query heads of a KV head.
  ops::Partition columns_;  // Of all queries.
  std::optional<ops::BlockSparsity> sparsity_;
  // These are null without it.
  const ops::ConstView* ordinals_ = nullptr;
  const ops::Tensor* pooled_ = nullptr;
  const ActivationBuffer* lengths_ = nullptr;
  const ActivationBuffer* pages_ = nullptr;
  const ActivationBuffer* gathered_ = nullptr;  // Only if a group spans ranks.
};

}  // namespace lockstep::models::minicpm_sala

#endif  // LOCKSTEP_MODELS_MINICPM_SALA_SPARSE_ATTENTION_H_
