// Instructions on integers, bits and predicates. The build lets signed
// arithmetic wrap here.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tests/simulator/ptx/instructions.h"

namespace lockstep::simulator {
namespace {

template <typename T>
constexpr uint32_t kWidth = sizeof(T) * 8;

// Twice as wide as T, and as signed.
template <typename T>
using Doubled = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t,
                       std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>>,
    std::conditional_t<
        sizeof(T) == 2, uint32_t,
        std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>>>;

template <typename T>
T ShiftLeft(T value, uint32_t count) {
  return count < kWidth<T> ? value << count : 0;
}

template <typename T>
T ShiftRight(T value, uint32_t count) {
  if (std::is_signed_v<T>) return value >> std::min(count, kWidth<T> - 1);
  return count < kWidth<T> ? value >> count : 0;
}

template <typename T>
T HighProduct(T a, T b) {
  return Doubled<T>{a} * b >> kWidth<T>;
}

// Division by zero gives an unspecified value.
template <typename T>
T Quotient(T a, T b) {
  if (b == 0) return -1;
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? -a : a / b;
}

template <typename T>
T ExtractField(T value, uint32_t start, uint32_t length) {
  using Unsigned = std::make_unsigned_t<T>;
  length &= 0xFF;
  if (length == 0) return 0;
  const T shifted = ShiftRight(value, start & 0xFF);
  const uint32_t spare = kWidth<T> - std::min(length, kWidth<T>);
  return static_cast<T>(static_cast<Unsigned>(shifted) << spare) >> spare;
}

template <typename T>
uint32_t HighestBit(T value) {
  if constexpr (std::is_signed_v<T>) value = value < 0 ? ~value : value;
  return std::bit_width(static_cast<std::make_unsigned_t<T>>(value)) - 1;
}

uint32_t PermuteBytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const uint32_t selector = selectors >> (4 * i);
    const uint32_t source = (selector & 4) != 0 ? b : a;
    const uint32_t byte = source >> (8 * (selector & 3)) & 0xFF;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << (8 * i);
  }
  return result;
}

uint32_t FunnelRight(uint32_t low, uint32_t high, uint32_t count) {
  return ShiftRight(low, count) | ShiftLeft(high, 32 - count);
}

// What does not depend on the sign. T is unsigned.
template <typename T>
void AddSignless(Operations& all, const char* types) {
  all.Add("mov", types, [](T a) { return a; });
  all.Add("selp", types, [](T a, T b, bool first) { return first ? a : b; });
  all.Add("add", types, [](T a, T b) -> T { return a + b; });
  all.Add("sub", types, [](T a, T b) -> T { return a - b; });
  all.Add("neg", types, [](T a) -> T { return -a; });
  all.Add("mul.lo", types, [](T a, T b) -> T { return a * b; });
  all.Add("mad.lo", types, [](T a, T b, T c) -> T { return a * b + c; });
  all.Add("and", types, [](T a, T b) -> T { return a & b; });
  all.Add("or", types, [](T a, T b) -> T { return a | b; });
  all.Add("xor", types, [](T a, T b) -> T { return a ^ b; });
  all.Add("not", types, [](T a) -> T { return ~a; });
  all.Add("shl", types, [](T a, uint32_t n) { return ShiftLeft(a, n); });
  all.Add("setp.eq", types, [](T a, T b) { return a == b; });
  all.Add("setp.ne", types, [](T a, T b) { return a != b; });
}

template <typename T>
void AddOrdered(Operations& all, const char* types) {
  all.Add("shr", types, [](T a, uint32_t n) { return ShiftRight(a, n); });
  all.Add("min", types, [](T a, T b) { return a < b ? a : b; });
  all.Add("max", types, [](T a, T b) { return a < b ? b : a; });
  all.Add("mul.hi", types, [](T a, T b) { return HighProduct(a, b); });
  all.Add("div", types, [](T a, T b) { return Quotient(a, b); });
  all.Add("rem", types, [](T a, T b) -> T { return a - Quotient(a, b) * b; });
  all.Add("setp.lt", types, [](T a, T b) { return a < b; });
  all.Add("setp.le", types, [](T a, T b) { return a <= b; });
  all.Add("setp.gt", types, [](T a, T b) { return a > b; });
  all.Add("setp.ge", types, [](T a, T b) { return a >= b; });
  if constexpr (std::is_signed_v<T>) {
    all.Add("abs", types, [](T a) -> T { return a < 0 ? -a : a; });
  }
  if constexpr (sizeof(T) < 8) {
    using Wide = Doubled<T>;
    all.Add("mul.wide", types, [](T a, T b) { return Wide{a} * b; });
    all.Add("mad.wide", types,
            [](T a, T b, Wide c) { return Wide{a} * b + c; });
  }
  if constexpr (sizeof(T) > 2) {
    all.Add("mad.hi", types,
            [](T a, T b, T c) { return HighProduct(a, b) + c; });
    all.Add("bfind", types, [](T a) { return HighestBit(a); });
    all.Add("bfind.shiftamt", types, [](T a) {
      return HighestBit(a) == ~0U ? ~0U : kWidth<T> - 1 - HighestBit(a);
    });
    all.Add("bfe", types, [](T a, uint32_t start, uint32_t length) {
      return ExtractField(a, start, length);
    });
  }
}

template <typename T>
void AddBitCounts(Operations& all, const char* type) {
  all.Add("clz", type, [](T a) { return std::countl_zero(a); });
  all.Add("popc", type, [](T a) { return std::popcount(a); });
  all.Add("brev", type, [](T a) {
    T reversed = 0;
    for (uint32_t i = 0; i < kWidth<T>; ++i) {
      reversed = reversed << 1 | (a >> i & 1);
    }
    return reversed;
  });
  all.Add("bfi", type, [](T field, T base, uint32_t start, uint32_t length) {
    const T mask = ShiftLeft(~ShiftLeft(~T{0}, length & 0xFF), start & 0xFF);
    return (base & ~mask) | (ShiftLeft(field, start & 0xFF) & mask);
  });
}

void AddWordOperations(Operations& all) {
  using U = uint32_t;
  all.Add("prmt", "b32", [](U a, U b, U c) { return PermuteBytes(a, b, c); });
  all.Add("shf.r.wrap", "b32",
          [](U a, U b, U n) { return FunnelRight(a, b, n & 31); });
  all.Add("shf.r.clamp", "b32",
          [](U a, U b, U n) { return FunnelRight(a, b, std::min(n, 32U)); });
  all.Add("shf.l.wrap", "b32",
          [](U a, U b, U n) { return FunnelRight(a, b, 32 - (n & 31)); });
  all.Add("shf.l.clamp", "b32", [](U a, U b, U n) {
    return FunnelRight(a, b, 32 - std::min(n, 32U));
  });
}

void AddPredicateOperations(Operations& all) {
  all.Add("mov", "pred", [](bool a) { return a; });
  all.Add("not", "pred", [](bool a) { return !a; });
  all.Add("xor", "pred", [](bool a, bool b) { return a != b; });
  all.Add("and", "pred", [](bool a, bool b) { return a ? b : a; });
  all.Add("or", "pred", [](bool a, bool b) { return a ? a : b; });
}

// mov.b32 a, {b, c}, and the like.
void Pack(Decoder& decoder, const Type& type, Row out, size_t count) {
  const int part_bits = type.bits / count;
  const std::span<const Operand> parts = decoder.TakeList(count);
  std::array<Row, 2> words = {};
  for (size_t i = 0; i < count; ++i) {
    const int start = i * part_bits;
    const Row part = decoder.Input(parts[i], Holding::kWord);
    Row& word = words[start / 32];
    word = start % 32 == 0
               ? part
               : decoder.Apply("bfi.b32",
                               {part, word, decoder.Constant(start % 32),
                                decoder.Constant(part_bits)});
  }
  decoder.Apply("mov.b32", {words[0]}, out);
  if (type.bits == 64) decoder.Apply("mov.b32", {words[1]}, out + 1);
}

void Unpack(Decoder& decoder, const Type& type, size_t count) {
  const std::span<const Operand> parts = decoder.TakeList(count);
  const Row whole = decoder.TakeInput(HoldingOf(type));
  for (size_t i = 0; i < count; ++i) {
    const int start = i * type.bits / count;
    decoder.Apply(
        "shr.u32",
        {static_cast<Row>(whole + start / 32), decoder.Constant(start % 32)},
        decoder.Output(parts[i], Holding::kWord));
  }
}

}  // namespace

void AddIntegerOperations(Operations& operations) {
  AddSignless<uint16_t>(operations, "b16 u16 s16");
  AddSignless<uint32_t>(operations, "b32 u32 s32");
  AddSignless<uint64_t>(operations, "b64 u64 s64");
  AddOrdered<uint16_t>(operations, "b16 u16");
  AddOrdered<uint32_t>(operations, "b32 u32");
  AddOrdered<uint64_t>(operations, "b64 u64");
  AddOrdered<int16_t>(operations, "s16");
  AddOrdered<int32_t>(operations, "s32");
  AddOrdered<int64_t>(operations, "s64");
  AddBitCounts<uint32_t>(operations, "b32");
  AddBitCounts<uint64_t>(operations, "b64");
  AddWordOperations(operations);
  AddPredicateOperations(operations);
}

void DecodePlain(Decoder& decoder) {
  const Operation& operation =
      decoder.Find(std::string(decoder.opcode()) + decoder.TakeRest());
  const Row out = decoder.TakeOutput(operation.result);
  std::array<Row, 4> inputs = {};
  for (int i = 0; i < operation.input_count; ++i) {
    inputs[i] = decoder.TakeInput(operation.inputs[i]);
  }
  decoder.Apply(operation, inputs, out);
}

void DecodeMove(Decoder& decoder) {
  const Type type = decoder.TakeType();
  const auto parts = [&] {
    return std::min<size_t>(decoder.PeekOperand().elements.size(), 4);
  };
  if (parts() > 0) {
    Unpack(decoder, type, parts());
    return;
  }
  const Row out = decoder.TakeOutput(HoldingOf(type));
  if (parts() > 0) {
    Pack(decoder, type, out, parts());
    return;
  }
  decoder.Apply(type.bits == 64 ? "mov.b64" : "mov.b32",
                {decoder.TakeInput(HoldingOf(type))}, out);
}

void DecodeLogic(Decoder& decoder) {
  decoder.Require("b32");
  const Row out = decoder.TakeOutput(Holding::kWord);
  std::array<Row, 4> inputs = {};
  for (Row& input : inputs) input = decoder.TakeInput(Holding::kWord);
  decoder.Apply(
      Lanewise([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
        uint32_t result = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) {
          result |= -(table >> i & 1) & ((i & 4) != 0 ? a : ~a) &
                    ((i & 2) != 0 ? b : ~b) & ((i & 1) != 0 ? c : ~c);
        }
        return result;
      }),
      inputs, out);
}

}  // namespace lockstep::simulator
