#include "ops/check/checked_weights.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "ops/base/pack_weights.h"
#include "ops/check/kernel_check.h"
#include "ops/quantization.h"

namespace lockstep::ops {
namespace {

// The CPU rounds activations to 8 bits, which its reference does not. Both also
// transform a group of int8 weights before they round it, so that no weights
// survive exactly.
constexpr float kOfRoundingTo8Bits = 2.5e-2F;

// Each group is integers times a scale of its own, a power of two of either
// sign. One of them is the lowest, so that the quantizer finds that scale.
View QuantizableWeights(Trial& trial, DType format, int64_t outputs,
                        int64_t inputs) {
  const int bits = QuantizedBits(format);
  const int lowest = -QuantizedLimit(format);
  std::minstd_rand random;
  const auto below = [&](int64_t end) {
    return static_cast<int>(random() % end);
  };
  std::vector<float> weights(outputs * inputs);
  for (int64_t output = 0; output < outputs; ++output) {
    for (int64_t first = 0; first < inputs; first += kGroupInputs) {
      const std::span group(&weights[output * inputs + first],
                            std::min(kGroupInputs, inputs - first));
      const float sign = below(2) == 0 ? 1 : -1;
      const float scale = std::ldexp(sign, -bits - below(4));
      for (float& weight : group) {
        weight = scale * static_cast<float>(lowest + below(1 << bits));
      }
      group[below(std::ssize(group))] = scale * static_cast<float>(lowest);
    }
  }
  return trial.Of(weights, inputs);
}

}  // namespace

View RandomPackedWeights(Trial& trial, DType dtype, int64_t outputs,
                         int64_t inputs) {
  const View weights = IsQuantized(dtype)
                           ? QuantizableWeights(trial, dtype, outputs, inputs)
                           : trial.Random({outputs, inputs}, dtype);
  const View packed =
      trial.Blank(PackedGeometry(dtype, outputs, inputs, trial.device()));
  trial.Run<PackWeights>(weights, packed);
  return packed;
}

float WeightTolerance(DeviceType device, DType weights) {
  if (weights == DType::kInt8) return kOfRoundingTo8Bits;
  // Two scales may fit a short group alike. A GPU breaks the tie as the
  // reference does.
  constexpr float kOfTiedScales = 2e-3F;
  return device == DeviceType::kCpu && IsQuantized(weights) ? kOfTiedScales : 0;
}

float ProductTolerance(DeviceType device, DType weights) {
  // A GPU rounds activations to bf16, which holds a trial's exactly.
  const bool rounds_activations =
      device == DeviceType::kCpu && IsQuantized(weights);
  return rounds_activations || weights == DType::kInt8
             ? kOfRoundingTo8Bits
             : KernelCheck().tolerance;
}

}  // namespace lockstep::ops
