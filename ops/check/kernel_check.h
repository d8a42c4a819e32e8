#ifndef LOCKSTEP_OPS_CHECK_KERNEL_CHECK_H_
#define LOCKSTEP_OPS_CHECK_KERNEL_CHECK_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/check/trial.h"

namespace lockstep::ops {

// One case of a kernel, which runs on a device and on the CPU's reference slot.
struct KernelCheck {
  std::string_view kernel;
  std::string variant;  // Such as "bf16, 1 row".
  bool quick = false;   // Whether a worker runs it at load.
  // The largest difference that is allowed, as a share of the largest result.
  // Tensor cores truncate their sums, so it is well above f32's rounding.
  float tolerance = 1e-4F;
  std::function<void(Trial&)> run;
};

// Each check comes after those of the kernels that prepare its inputs, so the
// first that fails names the culprit.
std::vector<KernelCheck> KernelChecks(DeviceType device);

// Their parts.
std::vector<KernelCheck> RowChecks();
std::vector<KernelCheck> ImageChecks();
std::vector<KernelCheck> TokenChecks();
std::vector<KernelCheck> MatrixChecks(DeviceType device);
std::vector<KernelCheck> ExpertChecks(DeviceType device);
std::vector<KernelCheck> AttentionChecks();
std::vector<KernelCheck> SparseChecks();
std::vector<KernelCheck> RecurrentChecks();

// Prefill and decode with the attention kernels that such a model gets.
KernelCheck AttentionCheckFor(DType cache, int64_t head_dim);

// Cases of Gemm for kVendorSlot, whose bits may depend on the batch.
std::vector<KernelCheck> VendorChecks();

// The largest difference that `check` finds in the slot of `config`, or an
// error if that is beyond its tolerance. `stream` belongs to `device`.
absl::StatusOr<float> RunCheck(const KernelCheck& check, Device& device,
                               Stream& stream, const Config& config = {});

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_CHECK_KERNEL_CHECK_H_
