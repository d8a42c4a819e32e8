// cvt. Values pass through a 64-bit type, unless a quicker way is at hand.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "tests/simulator/ptx/instructions.h"
#include "tests/simulator/ptx/numbers.h"

namespace lockstep::simulator {
namespace {

uint32_t NearestBfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

uint32_t NearestHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  // The last place of 0.5 is the step between subnormal halves.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::abs(value) + 0.5F) & 0xFFFF;
  const uint32_t normal = std::min<uint32_t>(
      (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13, 0x7C00);
  const uint32_t is_normal = magnitude >= 113 << 23 ? ~0U : 0;
  const uint32_t result =
      (normal & is_normal) | (subnormal & ~is_normal) | (bits >> 16 & 0x8000);
  return magnitude > 0x7F800000 ? 0x7FFF : result;
}

// Clamps a whole number. NaN gives 0.
template <typename T>
T ClampedTo(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<T>(value);
}

class Conversion {
 public:
  explicit Conversion(Decoder& decoder)
      : decoder_(decoder),
        from_(decoder.TakeType()),
        to_(decoder.TakeType()),
        rounding_(decoder.TakeAny(
            {"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"})),
        flush_(decoder.Take("ftz")),
        saturate_(decoder.Take("sat")),
        rectify_(decoder.Take("relu")),
        finite_(to_.is_half() && decoder.Take("satfinite")) {}

  void Decode() {
    const Operand& output = decoder_.TakeOperand();
    decoder_.Output(output, HoldingOf(to_));
    const Register out = decoder_.Named(output.name);
    Row value = decoder_.TakeInput(HoldingOf(from_));
    if (!from_.is_real() && !to_.is_real()) {
      BetweenIntegers(value, out);
      return;
    }
    value = to_.is_real() ? ToReal(value) : RealToInteger(value);
    if (to_.is_pair()) {
      value = PackHalves(decoder_, ToReal(decoder_.TakeInput(HoldingOf(from_))),
                         value);
    }
    WriteExtended(decoder_, to_, value, out);
  }

 private:
  Row Widened(Row integer) {
    const Register wide = {decoder_.Temporary(), 64};
    WriteExtended(decoder_, from_, integer, wide);
    return wide.row;
  }

  // Limits a 64-bit integer to the range of the result.
  Row Clamp(Row value, bool is_signed) {
    const uint64_t most = ~0ULL >> (64 - to_.bits + (to_.is_signed() ? 1 : 0));
    if (is_signed) {
      const Row least = decoder_.Constant(to_.is_signed() ? ~most : 0);
      value = decoder_.Apply("max.s64", {value, least});
    }
    return decoder_.Apply(is_signed && to_.is_signed() ? "min.s64" : "min.u64",
                          {value, decoder_.Constant(most)});
  }

  void BetweenIntegers(Row value, Register out) {
    if (saturate_) {
      value = Clamp(Widened(value), from_.is_signed());
    } else if (from_.bits < to_.bits) {
      if (out.bits == to_.bits) {
        WriteExtended(decoder_, from_, value, out);
        return;
      }
      value = Widened(value);
    }
    WriteExtended(decoder_, to_, value, out);
  }

  // A real input as an f64, rounded to a whole number if that is asked for.
  Row RealInput(Row value) {
    value = ToDouble(decoder_, from_, Flushed(from_, value));
    if (!rounding_.ends_with('i')) return value;
    if (rounding_ == "rzi") {
      return decoder_.Apply(Lanewise([](double a) { return std::trunc(a); }),
                            {value});
    }
    const Rounding rounding(decoder_, rounding_);
    return decoder_.Apply(Lanewise([](double a) { return std::nearbyint(a); }),
                          {value});
  }

  Row RealToInteger(Row value) {
    value = RealInput(value);
    const Row whole = decoder_.Apply(
        to_.is_signed()
            ? Lanewise([](double a) { return ClampedTo<int64_t>(a); })
            : Lanewise([](double a) { return ClampedTo<uint64_t>(a); }),
        {value});
    const Row result = Clamp(whole, to_.is_signed());
    if (from_.bits < 64 && to_.bits < 64) return result;
    // With a 64-bit type on either side, NaN gives the top bit alone.
    return decoder_.Apply("selp.b64",
                          {decoder_.Constant(1ULL << (to_.bits - 1)), result,
                           decoder_.Apply("testp.notanumber.f64", {value})});
  }

  Row IntegerInput(Row value) {
    value = Widened(value);
    if (HoldingOf(to_) != Holding::kSingle) {
      return decoder_.Apply(
          from_.is_signed()
              ? Lanewise([](int64_t a) { return static_cast<double>(a); })
              : Lanewise([](uint64_t a) { return static_cast<double>(a); }),
          {value});
    }
    // Going through f64 first would round twice.
    value = decoder_.Apply(
        from_.is_signed()
            ? Lanewise([](int64_t a) { return static_cast<float>(a); })
            : Lanewise([](uint64_t a) { return static_cast<float>(a); }),
        {value});
    return ToDouble(decoder_, to_, value);
  }

  Row ToReal(Row value) {
    value = Rounded(value);
    if (!finite_) return value;
    return decoder_.Apply(
        Lanewise([](uint32_t bits, uint32_t infinity) {
          return (bits & 0x7FFF) == infinity ? bits - 1 : bits;
        }),
        {value,
         decoder_.Constant(to_.kind == Type::Kind::kHalf ? 0x7C00 : 0x7F80)});
  }

  Row Rounded(Row value) {
    if (!flush_ && !saturate_ && !rectify_) {
      if (from_.is_half() && HoldingOf(to_) == Holding::kSingle) {
        return ToSingle(decoder_, from_, value);
      }
      if (HoldingOf(from_) == Holding::kSingle && to_.is_half() &&
          rounding_ == "rn") {
        return decoder_.Apply(
            to_.kind == Type::Kind::kHalf
                ? Lanewise([](float a) { return NearestHalf(a); })
                : Lanewise([](float a) { return NearestBfloat(a); }),
            {value});
      }
    }
    if (from_.is_real()) value = RealInput(value);
    const Rounding rounding(decoder_, rounding_);
    if (!from_.is_real()) value = IntegerInput(value);
    if (saturate_) value = Saturate(decoder_, value);
    if (rectify_) value = Rectify(decoder_, value);
    return Flushed(to_, FromDouble(decoder_, to_, value));
  }

  // Here .ftz concerns f32 alone.
  Row Flushed(const Type& type, Row value) {
    if (!flush_ || type.is_half()) return value;
    return FlushSubnormal(decoder_, type, value);
  }

  Decoder& decoder_;
  const Type from_;
  const Type to_;
  const std::string_view rounding_;
  const bool flush_;
  const bool saturate_;
  const bool rectify_;
  const bool finite_;
};

}  // namespace

void DecodeConversion(Decoder& decoder) { Conversion(decoder).Decode(); }

}  // namespace lockstep::simulator
