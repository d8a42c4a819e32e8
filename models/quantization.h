#ifndef LOCKSTEP_MODELS_QUANTIZATION_H_
#define LOCKSTEP_MODELS_QUANTIZATION_H_

#include <optional>
#include <string>
#include <string_view>

#include "ops/dtype.h"

namespace lockstep {

// The quantized type that weights are rounded to as they are loaded. Without
// one they keep the type that they are stored in.
using Quantization = std::optional<ops::DType>;

// What --quantize `name` asks for.
inline Quantization QuantizationNamed(std::string_view name) {
  for (const ops::DType dtype : {ops::DType::kInt8, ops::DType::kInt4}) {
    if (name == Name(dtype)) return dtype;
  }
  return std::nullopt;
}

// "weights", or "int4 weights", say.
inline std::string DescribeWeights(Quantization quantization) {
  return quantization ? std::string(Name(*quantization)) + " weights"
                      : "weights";
}

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_QUANTIZATION_H_
