#ifndef LOCKSTEP_WORKER_LOGIT_ADJUSTER_H_
#define LOCKSTEP_WORKER_LOGIT_ADJUSTER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "models/model.h"
#include "worker/host_buffer.h"
#include "worker/step_inputs.h"
#include "worker/step_plan.h"

namespace lockstep {

// Applies a step's biases and penalties to a copy of its logits. The biases of
// each seat stay on the device from step to step.
class LogitAdjuster {
 public:
  // Its device memory: a fixed part, and some for each page of the KV cache.
  static int64_t FixedBytes(const Placement& placement, int vocab_size);
  static constexpr int64_t kBytesPerPage = ops::kPageTokens * sizeof(TokenId);

  static absl::StatusOr<LogitAdjuster> Create(const Placement& placement,
                                              int vocab_size, int64_t pages);

  // Copies the plan's history and new biases to the device. `sampled` is what
  // the step before drew. `staging` must be left alone until that has run.
  absl::Status Upload(const ops::Handle& handle, const StepPlan& plan,
                      const ops::ConstView& sampled,
                      HostBuffer<int32_t>& staging);

  // The result is valid until the next call.
  absl::StatusOr<ops::ConstView> Adjust(const ops::Handle& handle,
                                        const ops::ConstView& logits,
                                        const StepInputs::Adjustments& rows);

 private:
  absl::Status UploadBiases(ops::Stream& stream, const StepPlan& plan,
                            std::span<int32_t> staging);

  ops::Device* device_ = nullptr;
  int64_t seat_width_ = 0;
  ops::Tensor bias_tokens_;
  ops::Tensor biases_;
  ops::Tensor history_;
  ops::Tensor adjusted_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_LOGIT_ADJUSTER_H_
