#ifndef LOCKSTEP_WORKER_STEP_INPUTS_H_
#define LOCKSTEP_WORKER_STEP_INPUTS_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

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
    ops::SamplingRows sampling;
  };

  static absl::StatusOr<StepInputs> Create(const Placement& placement,
                                           int context_length);

  // The tensors are valid until the next call.
  absl::StatusOr<Tensors> Upload(const StepPlan& plan, ops::Stream& stream);

 private:
  // The same words on the host and, once they are copied, on the device.
  struct Section {
    std::span<int32_t> host;
    ops::ConstView device;
  };

  Section Take(std::initializer_list<int64_t> shape,
               ops::DType dtype = ops::DType::kI32);
  ForwardInput LayOutForward(const StepPlan& plan, int64_t sampled);
  ops::SamplingRows LayOutSampling(const StepPlan& plan, int64_t sampled);

  // The page table always has this width, so that decoding keeps one geometry.
  int64_t max_pages_ = 0;
  std::vector<int32_t> host_;
  ops::Tensor device_;
  int64_t used_ = 0;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_STEP_INPUTS_H_
