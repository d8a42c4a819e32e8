#include "ops/dtype.h"

#include <algorithm>
#include <cmath>

namespace lockstep::ops {
namespace {

// Moves an f16 exponent, read as an f32's, onto the f32's bias.
constexpr float kF16ToF32Scale = 0x1p112F;

// Drops the low `count` bits, rounding to nearest and ties to even.
uint32_t RoundOff(uint32_t bits, int count) {
  const uint32_t odd = (bits >> count) & 1;
  return (bits + (1U << (count - 1)) - 1 + odd) >> count;
}

}  // namespace

std::string_view Name(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return "f32";
    case DType::kF16:
      return "f16";
    case DType::kBf16:
      return "bf16";
    case DType::kInt8:
      return "int8";
    case DType::kInt4:
      return "int4";
    case DType::kI32:
      break;
  }
  return "i32";
}

float ToFloat(F16 value) {
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t rest = (value.bits & 0x7FFFU) << 13;
  if ((value.bits & 0x7C00) == 0x7C00) {
    return std::bit_cast<float>(sign | rest | 0x7F800000);
  }
  return std::bit_cast<float>(sign | rest) * kF16ToF32Scale;
}

template <>
Bf16 FromFloat<Bf16>(float value) {
  if (std::isnan(value)) return {0x7FC0};
  return {static_cast<uint16_t>(RoundOff(std::bit_cast<uint32_t>(value), 16))};
}

template <>
F16 FromFloat<F16>(float value) {
  if (std::isnan(value)) return {0x7E00};
  const float magnitude = std::min(std::abs(value), kMaxF16);
  const uint32_t rest =
      magnitude < 0x1p-14F
          ? static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F))
          : RoundOff(std::bit_cast<uint32_t>(magnitude / kF16ToF32Scale), 13);
  return {static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) | rest)};
}

}  // namespace lockstep::ops
