#include "tests/simulator/ptx/numbers.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace lockstep::simulator {
namespace {

int HostRounding(std::string_view mode) {
  if (mode.starts_with("rz")) return FE_TOWARDZERO;
  if (mode.starts_with("rm")) return FE_DOWNWARD;
  return mode.starts_with("rp") ? FE_UPWARD : FE_TONEAREST;
}

void SetRounding(const Instruction& instruction, Warp& /*warp*/) {
  std::fesetround(instruction.immediate);
}

// Rounds to a 16-bit format in the host's rounding mode.
template <int kFractionBits>
uint32_t NarrowDouble(double value) {
  constexpr int kLeastExponent = 2 - (1 << (14 - kFractionBits));
  constexpr uint32_t kInfinity = 0x7FFF >> kFractionBits << kFractionBits;
  if (std::isnan(value)) return 0x7FFF;
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | kInfinity;
  const int exponent = std::max(std::ilogb(value), kLeastExponent);
  const auto steps = static_cast<uint32_t>(
      std::abs(std::nearbyint(std::ldexp(value, kFractionBits - exponent))));
  // The leading bit of a normal number carries into the exponent.
  const uint32_t bits = ((exponent - kLeastExponent) << kFractionBits) + steps;
  if (bits < kInfinity) return sign | bits;
  const int mode = std::fegetround();
  const bool outward =
      mode == FE_TONEAREST || mode == (sign != 0 ? FE_DOWNWARD : FE_UPWARD);
  return sign | (outward ? kInfinity : kInfinity - 1);
}

}  // namespace

Rounding::Rounding(Decoder& decoder, std::string_view mode)
    : decoder_(decoder), mode_(HostRounding(mode)) {
  if (mode_ != FE_TONEAREST) decoder_.Emit(SetRounding, {}, mode_);
}

Rounding::~Rounding() {
  if (mode_ != FE_TONEAREST) decoder_.Emit(SetRounding, {}, FE_TONEAREST);
}

Row ToSingle(Decoder& decoder, const Type& type, Row value) {
  if (!type.is_half()) return value;
  return decoder.Apply(
      type.kind == Type::Kind::kHalf
          ? Lanewise([](uint32_t a) { return HalfValue(a); })
          : Lanewise([](uint32_t a) { return BfloatValue(a); }),
      {value});
}

Row ToDouble(Decoder& decoder, const Type& type, Row value) {
  if (type.bits == 64) return value;
  return decoder.Apply(Lanewise([](float a) { return double{a}; }),
                       {ToSingle(decoder, type, value)});
}

Row FromDouble(Decoder& decoder, const Type& type, Row value) {
  if (type.bits == 64) return value;
  if (!type.is_half()) {
    return decoder.Apply(
        Lanewise([](double a) { return static_cast<float>(a); }), {value});
  }
  return decoder.Apply(
      type.kind == Type::Kind::kHalf
          ? Lanewise([](double a) { return NarrowDouble<10>(a); })
          : Lanewise([](double a) { return NarrowDouble<7>(a); }),
      {value});
}

Row PackHalves(Decoder& decoder, Row low, Row high) {
  return decoder.Apply(
      Lanewise([](uint32_t a, uint32_t b) { return (a & 0xFFFF) | b << 16; }),
      {low, high});
}

Row FlushSubnormal(Decoder& decoder, const Type& type, Row value) {
  const bool single = HoldingOf(type) == Holding::kSingle;
  if (!single && type.kind != Type::Kind::kHalf) return value;
  return decoder.Apply(
      Lanewise([](uint32_t a, uint32_t exponent, uint32_t sign) {
        return (a & exponent) == 0 ? a & sign : a;
      }),
      {value, decoder.Constant(single ? 0x7F800000 : 0x7C00),
       decoder.Constant(single ? 0x80000000 : 0x8000)});
}

Row Saturate(Decoder& decoder, Row value) {
  return decoder.Apply(Lanewise([](double a) {
                         const double positive = a > 0 ? a : 0;
                         return positive < 1 ? positive : 1;
                       }),
                       {value});
}

Row Rectify(Decoder& decoder, Row value) {
  return decoder.Apply(Lanewise([](double a) { return a <= 0 ? 0 : a; }),
                       {value});
}

void WriteExtended(Decoder& decoder, const Type& type, Row value,
                   Register out) {
  if (type.bits < std::min(out.bits, 32)) {
    const Row spare = decoder.Constant(32 - type.bits);
    decoder.Apply(type.is_signed() ? "shr.s32" : "shr.u32",
                  {decoder.Apply("shl.b32", {value, spare}), spare}, out.row);
  } else if (value != out.row) {
    decoder.Apply("mov.b32", {value}, out.row);
  }
  if (out.bits < 64) return;
  const Row high = out.row + 1;
  if (type.bits == 64) {
    if (value == out.row) return;
    decoder.Apply("mov.b32", {static_cast<Row>(value + 1)}, high);
  } else if (type.is_signed()) {
    decoder.Apply("shr.s32", {out.row, decoder.Constant(31)}, high);
  } else {
    decoder.Apply("mov.b32", {decoder.Constant(0)}, high);
  }
}

}  // namespace lockstep::simulator
