#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_NUMBERS_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_NUMBERS_H_

#include <bit>
#include <cstdint>
#include <string_view>

#include "tests/simulator/ptx/decoder.h"

// Steps on number formats that several families of instructions share. Each
// function that takes a Decoder emits them, and gives the row of the result.
namespace lockstep::simulator {

inline float BfloatValue(uint32_t bits) {
  return std::bit_cast<float>(bits << 16);
}

inline float HalfValue(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7FFF;
  const auto subnormal = std::bit_cast<uint32_t>(
      static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t bias = magnitude >= 0x7C00 ? 224 << 23 : 112 << 23;
  const uint32_t is_normal = magnitude >= 0x400 ? ~0U : 0;
  return std::bit_cast<float>((((magnitude << 13) + bias) & is_normal) |
                              (subnormal & ~is_normal) | (bits & 0x8000) << 16);
}

// While it lives, the instructions that are emitted round as `mode` says: "rz",
// "rm" or "rp", with or without an "i". Any other means to nearest.
class Rounding {
 public:
  Rounding(Decoder& decoder, std::string_view mode);
  Rounding(const Rounding&) = delete;
  Rounding& operator=(const Rounding&) = delete;
  ~Rounding();

 private:
  Decoder& decoder_;
  const int mode_;
};

// An f16, bf16 or f32 as an f32. Of a pair it takes the low half.
Row ToSingle(Decoder& decoder, const Type& type, Row value);
// Any real number as an f64.
Row ToDouble(Decoder& decoder, const Type& type, Row value);
// An f64 as a real `type`, under the current Rounding.
Row FromDouble(Decoder& decoder, const Type& type, Row value);

Row PackHalves(Decoder& decoder, Row low, Row high);

// What .ftz does to an f32 or f16. It leaves other types alone.
Row FlushSubnormal(Decoder& decoder, const Type& type, Row value);
// What .sat and .relu do to an f64.
Row Saturate(Decoder& decoder, Row value);
Row Rectify(Decoder& decoder, Row value);

// Sets a register to a value of `type`, extended to the register's width.
void WriteExtended(Decoder& decoder, const Type& type, Row value, Register out);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_NUMBERS_H_
