#include "worker/draft_costs.h"

namespace lockstep {
namespace {

// With its own token, a sequence then has 16 rows.
constexpr int kLongestDraft = 15;

float RowsWorthAStep(Quantization quantization, bool on_gpu, bool has_experts) {
  // Each further row reads experts of its own.
  if (has_experts) return 1;
  const float with_16_bits = on_gpu ? 64 : 8;
  if (quantization == ops::DType::kInt8) return with_16_bits * 0.75F;
  if (quantization == ops::DType::kInt4) return with_16_bits * 0.5F;
  return with_16_bits;
}

}  // namespace

DraftCosts EstimateDraftCosts(const EngineOptions& options,
                              const Placement& placement,
                              const ParameterSet& weights) {
  if (options.speculate == "off") return {};
  const ops::Device& device = *placement.device;
  const float step = RowsWorthAStep(placement.quantization,
                                    device.type() != ops::DeviceType::kCpu,
                                    weights.has_stacks());
  // A step with drafts is no graph, and the next cannot be planned while it
  // runs. That is charged as one more step of one row.
  return {.longest_draft = kLongestDraft,
          .step = step,
          .verifying = device.asynchronous() ? step + 1 : 0};
}

}  // namespace lockstep
