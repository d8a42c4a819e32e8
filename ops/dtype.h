#ifndef LOCKSTEP_OPS_DTYPE_H_
#define LOCKSTEP_OPS_DTYPE_H_

#include <bit>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace lockstep::ops {

// kInt8 and kInt4 are integers in groups that share a scale. The elements of
// such a tensor are bytes, and ops/layouts.h gives its shape.
enum class DType : uint8_t { kF32, kF16, kBf16, kI32, kInt8, kInt4 };

// Storage for the 16-bit formats. Arithmetic is always done in f32.
struct F16 {
  uint16_t bits;
};
struct Bf16 {
  uint16_t bits;
};

constexpr bool IsQuantized(DType dtype) {
  return dtype == DType::kInt8 || dtype == DType::kInt4;
}

// Of one integer, without its share of a scale.
constexpr int QuantizedBits(DType dtype) {
  return dtype == DType::kInt8 ? 8 : 4;
}

constexpr int64_t SizeOf(DType dtype) {
  if (IsQuantized(dtype)) return 1;
  return dtype == DType::kF16 || dtype == DType::kBf16 ? 2 : 4;
}

constexpr bool IsFloat(DType dtype) {
  return dtype != DType::kI32 && !IsQuantized(dtype);
}

constexpr bool CanHoldWeights(DType dtype) { return dtype != DType::kI32; }

std::string_view Name(DType dtype);

template <typename T>
constexpr DType DTypeOf() {
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, float>) {
    return DType::kF32;
  } else if constexpr (std::is_same_v<U, F16>) {
    return DType::kF16;
  } else if constexpr (std::is_same_v<U, Bf16>) {
    return DType::kBf16;
  } else {
    static_assert(std::is_same_v<U, int32_t>);
    return DType::kI32;
  }
}

// The largest finite f16.
inline constexpr float kMaxF16 = 65504;

inline float ToFloat(float value) { return value; }
inline float ToFloat(Bf16 value) {
  return std::bit_cast<float>(uint32_t{value.bits} << 16);
}
float ToFloat(F16 value);

// Rounds to nearest, ties to even. F16 saturates at +-kMaxF16.
template <typename T>
T FromFloat(float value);
template <>
inline float FromFloat<float>(float value) {
  return value;
}
template <>
Bf16 FromFloat<Bf16>(float value);
template <>
F16 FromFloat<F16>(float value);

// Calls `visit` with a value of the C++ type that the float `dtype` stands for.
template <typename Visitor>
decltype(auto) VisitFloatType(DType dtype, const Visitor& visit) {
  if (dtype == DType::kBf16) return visit(Bf16{});
  if (dtype == DType::kF16) return visit(F16{});
  return visit(float{});
}

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_DTYPE_H_
