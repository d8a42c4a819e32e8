#ifndef LOCKSTEP_OPS_CHECK_CHECKED_WEIGHTS_H_
#define LOCKSTEP_OPS_CHECK_CHECKED_WEIGHTS_H_

#include <array>
#include <cstdint>

#include "ops/check/trial.h"

// The weights that the checks of products use.
namespace lockstep::ops {

inline constexpr std::array kCheckedWeightTypes = {
    DType::kBf16, DType::kF16, DType::kF32, DType::kInt8, DType::kInt4};

// Packs varied weights that `dtype` can hold exactly. Slots may round others to
// int4 differently, by enough to hide a fault.
View RandomPackedWeights(Trial& trial, DType dtype, int64_t outputs,
                         int64_t inputs);

// For KernelCheck::tolerance: of the weights themselves, and of their products.
float WeightTolerance(DeviceType device, DType weights);
float ProductTolerance(DeviceType device, DType weights);

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_CHECK_CHECKED_WEIGHTS_H_
