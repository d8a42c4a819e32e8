#include "ops/check/kernel_check.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <memory>
#include <span>

#include "core/status_macros.h"
#include "ops/operator.h"

namespace lockstep::ops {
namespace {

absl::StatusOr<float> Compare(std::span<const float> actual,
                              std::span<const float> expected,
                              float tolerance) {
  CHECK(!expected.empty() && actual.size() == expected.size());
  float largest = 0;
  for (const float value : expected) {
    largest = std::max(largest, std::abs(value));
  }
  float worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const float difference = std::abs(actual[i] - expected[i]) / largest;
    if (std::isnan(difference) || difference > tolerance) {
      return Error(absl::StatusCode::kInternal,
                   "result %d of %d is %.7g, and the reference gives %.7g", i,
                   expected.size(), actual[i], expected[i]);
    }
    worst = std::max(worst, difference);
  }
  return worst;
}

}  // namespace

std::vector<KernelCheck> KernelChecks(DeviceType device) {
  std::vector<KernelCheck> checks = RowChecks();
  std::ranges::move(ImageChecks(), std::back_inserter(checks));
  std::ranges::move(TokenChecks(), std::back_inserter(checks));
  std::ranges::move(MatrixChecks(device), std::back_inserter(checks));
  std::ranges::move(ExpertChecks(device), std::back_inserter(checks));
  std::ranges::move(AttentionChecks(), std::back_inserter(checks));
  std::ranges::move(SparseChecks(), std::back_inserter(checks));
  std::ranges::move(RecurrentChecks(), std::back_inserter(checks));
  return checks;
}

absl::StatusOr<float> RunCheck(const KernelCheck& check, Device& device,
                               Stream& stream, const Config& config) {
  ASSIGN_OR_RETURN(Device* const cpu, FindDevice("cpu"));
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> on_cpu, cpu->NewStream(1));
  Trial reference(*cpu, *on_cpu, {kReferenceSlot});
  check.run(reference);
  RETURN_IF_ERROR(WithContext(reference.status(), "in the reference"));

  Trial tested(device, stream, config);
  check.run(tested);
  RETURN_IF_ERROR(tested.status());
  return Compare(tested.results(), reference.results(), check.tolerance);
}

}  // namespace lockstep::ops
