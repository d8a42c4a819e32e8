#ifndef LOCKSTEP_WORKER_STEP_INPUTS_H_
#define LOCKSTEP_WORKER_STEP_INPUTS_H_

#include <cstdint>
#include <initializer_list>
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
  struct Tensors {
    ForwardInput forward;  // Without a handle or a communicator.
    ops::View tokens;      // The same as `forward.tokens`.
    ops::SamplingRows sampling;
  };

  static absl::StatusOr<StepInputs> Create(const Placement& placement,
                                           int context_length);

  // The size of the host memory that Upload() needs.
  int64_t staging_bytes() const { return device_.view().geometry().bytes(); }

  // Adds `padding` rows that belong to no sequence, and are sampled. Where the
  // tensors lie depends only on how many tokens, chunks and samples there are.
  // `staging` must be left alone until the copy has run.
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
  Tensors LayOutForward(const StepPlan& plan, int64_t padding, int64_t sampled);
  ops::SamplingRows LayOutSampling(const StepPlan& plan, int64_t sampled);

  // The page table always has this width, so that decoding keeps one geometry.
  int64_t max_pages_ = 0;
  ops::Tensor device_;
  // These two are the state of one Upload().
  int32_t* host_ = nullptr;
  int64_t used_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_INPUTS_H_
