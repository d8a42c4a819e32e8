#ifndef LOCKSTEP_WORKER_STEP_INPUTS_H_
#define LOCKSTEP_WORKER_STEP_INPUTS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "models/model.h"
#include "ops/base/sample.h"
#include "ops/device.h"
#include "worker/step_plan.h"

namespace lockstep {

// Lays a plan out as the tensors of a step, and sends them to the device in one
// copy. It allocates only when it is created.
class StepInputs {
 public:
  // For each draw, as ops::AdjustLogits takes them.
  struct Adjustments {
    ops::ConstView bias_spans;
    ops::ConstView history_spans;
    ops::ConstView penalties;
  };

  // For each of StepResult's scores, as ops::ScoreTokens takes them.
  struct Scores {
    ops::ConstView rows;
    ops::View tokens;  // With placeholders for this step's own draws.
    ops::ConstView top_counts;
    std::span<const int32_t> host_top_counts;
  };

  struct Tensors {
    // Without a handle, a communicator or an observer. Its rows of logits are
    // the draws, the padding, then the tokens of scored prompts.
    ForwardInput forward;
    ops::View tokens;  // The same as `forward.tokens`.
    ops::SamplingRows sampling;
    // These two are absent unless the plan needs them.
    Adjustments adjustments;
    Scores scores;
  };

  // A draw's row of logits may be scored twice.
  static int64_t MaxScores(const Placement& placement) {
    return int64_t{2} * placement.max_logit_rows;
  }

  static absl::StatusOr<StepInputs> Create(const Placement& placement,
                                           const EngineInfo& info,
                                           bool has_state);

  // What an image takes of the device.
  static int64_t ImageBytes(const std::optional<ImageFormat>& format);

  // The size of the host memory that Upload() needs.
  int64_t staging_bytes() const { return device_.view().geometry().bytes(); }

  // Adds `padding` rows that belong to no sequence, and are sampled. Where
  // `forward` and `sampling` lie depends only on how many tokens, chunks and
  // rows of logits there are. `staging` must be left alone until the copy has
  // run.
  absl::StatusOr<Tensors> Upload(const StepPlan& plan, int64_t padding,
                                 std::byte* staging, ops::Stream& stream);

 private:
  // The same words on the host and, once they are copied, on the device.
  struct Section {
    std::span<int32_t> host;
    ops::View device;
  };

  Section Take(std::initializer_list<int64_t> shape,
               ops::DType dtype = ops::DType::kI32);
  Tensors LayOutForward(const StepPlan& plan, int64_t padding);
  ops::ConstView LayOutLogitRows(const StepPlan& plan, int64_t sampled);
  ops::SamplingRows LayOutSampling(const StepPlan& plan, int64_t sampled);
  Adjustments LayOutAdjustments(const StepPlan& plan, int64_t sampled);
  Scores LayOutScores(const StepPlan& plan, int64_t sampled);
  Inspection LayOutInspection(const StepPlan& plan);
  ops::StateBatch LayOutStates(const StepPlan& plan,
                               const ops::ConstView& starts);
  void LayOutImage(const StepPlan& plan, ForwardInput& forward);

  // The page table always has this width, so that decoding keeps one geometry.
  int64_t max_pages_ = 0;
  int64_t seat_width_ = 0;
  bool has_state_ = false;
  ImageFormat image_format_;
  ops::Tensor device_;
  // These two are the state of one Upload().
  int32_t* host_ = nullptr;
  int64_t used_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_INPUTS_H_
