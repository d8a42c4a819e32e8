#include "worker/draft_costs.h"

namespace lockstep {
namespace {

// With its own token, a sequence then has 16 rows.
constexpr int kLongestDraft = 15;

float RowsWorthAStep(const EngineOptions& options, bool on_gpu,
                     bool has_experts) {
  // Each further row reads experts of its own.
  if (has_experts) return 1;
  const float with_16_bits = on_gpu ? 64 : 8;
  if (options.quantize == "int8") return with_16_bits * 0.75F;
  if (options.quantize == "int4") return with_16_bits * 0.5F;
  return with_16_bits;
}

}  // namespace

DraftCosts EstimateDraftCosts(const EngineOptions& options,
                              const ops::Device& device,
                              const ParameterSet& weights) {
  if (options.speculate == "off") return {};
  const float step = RowsWorthAStep(
      options, device.type() != ops::DeviceType::kCpu, weights.has_stacks());
  // A step with drafts is no graph, and the next cannot be planned while it
  // runs. That is charged as one more step of one row.
  return {.longest_draft = kLongestDraft,
          .step = step,
          .verifying = device.asynchronous() ? step + 1 : 0};
}

}  // namespace lockstep
