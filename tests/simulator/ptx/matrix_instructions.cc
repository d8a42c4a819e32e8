// ldmatrix and mma.
//
// Both work on 8x8 matrices of 16-bit values that fill one register of a warp:
// lane l has row l / 4, and in it columns 2 * (l % 4) and the next.

#include <bit>
#include <cstring>

#include "tests/simulator/ptx/addresses.h"
#include "tests/simulator/ptx/instructions.h"
#include "tests/simulator/ptx/numbers.h"

namespace lockstep::simulator {
namespace {

constexpr int kSide = 8;

template <typename T>
using Square = std::array<std::array<T, kSide>, kSide>;

template <typename T>
Square<T> Transposed(const Square<T>& square) {
  Square<T> result;
  for (int i = 0; i < kSide; ++i) {
    for (int j = 0; j < kSide; ++j) result[i][j] = square[j][i];
  }
  return result;
}

bool GatherWholeWarp(Warp& warp) {
  if (!warp.Gather(kEveryLane)) return false;
  if (warp.enabled() == kEveryLane) return true;
  warp.Fail(std::countr_zero(warp.enabled()),
            {cudaErrorIllegalInstruction,
             "the warp diverges: a matrix instruction needs all 32 lanes"});
  return false;
}

// Rows: the address, then a result for each matrix, up to a kNoRow.
template <bool kTransposed>
void LoadMatrices(const Instruction& instruction, Warp& warp) {
  if (!GatherWholeWarp(warp)) return;
  Memory& memory = warp.memory();
  const uint32_t* const base = warp.row(instruction.rows[0]);
  std::array<Square<uint16_t>, 4> matrices;
  int count = 0;
  for (; instruction.rows[count + 1] != kNoRow; ++count) {
    for (int row = 0; row < kSide; ++row) {
      const int lane = count * kSide + row;
      const std::byte* const data = memory.Locate<Space::kShared>(
          {AddressOf<Space::kShared>(base, lane, instruction.immediate), 16,
           Access::kRead, kSeveralThreads});
      if (data == nullptr) {
        warp.Fail(lane, memory.fault());
        return;
      }
      std::memcpy(matrices[count][row].data(), data, 16);
    }
  }
  for (int i = 0; i < count; ++i) {
    if (kTransposed) matrices[i] = Transposed(matrices[i]);
    std::memcpy(warp.row(instruction.rows[i + 1]), &matrices[i],
                sizeof(matrices[i]));
  }
}

template <float (*kValue)(uint32_t)>
Square<float> Unpacked(const uint32_t* row) {
  std::array<uint16_t, kSide * kSide> bits;
  std::memcpy(bits.data(), row, sizeof(bits));
  std::array<float, kSide * kSide> values;
  for (int i = 0; i < kSide * kSide; ++i) values[i] = kValue(bits[i]);
  return std::bit_cast<Square<float>>(values);
}

// Adds and rounds toward zero, as tensor cores do.
float AddTruncating(float a, float b) {
  constexpr uint64_t kBitsOfFloat = ~uint64_t{0} << 29;
  const auto sum = std::bit_cast<uint64_t>(double{a} + double{b});
  return static_cast<float>(std::bit_cast<double>(sum & kBitsOfFloat));
}

// Rows: D in 0-3, A in 4-7, B in 8-9 and C in 10-13.
//
// PTX leaves the order and rounding open. Here eight products are summed, and
// then added to the accumulator. So the bits change if terms move between
// instructions or change places, as they may on a GPU.
template <float (*kValue)(uint32_t)>
void MultiplyMatrices(const Instruction& instruction, Warp& warp) {
  using Eight = float __attribute__((vector_size(kSide * sizeof(float))));
  if (!GatherWholeWarp(warp)) return;
  const auto& rows = instruction.rows;

  // The upper and the lower eight rows of the sum, each by row and column.
  std::array<std::array<float, kSide * kSide>, 2> sums;
  for (int half = 0; half < 2; ++half) {
    const uint32_t* const even = warp.row(rows[10 + 2 * half]);
    const uint32_t* const odd = warp.row(rows[11 + 2 * half]);
    for (int lane = 0; lane < kLanes; ++lane) {
      sums[half][2 * lane] = ReadLane<float>(even, lane);
      sums[half][2 * lane + 1] = ReadLane<float>(odd, lane);
    }
  }
  for (int depth = 0; depth < 2; ++depth) {
    // A register of B has a column in each of its rows.
    const auto b = std::bit_cast<std::array<Eight, kSide>>(
        Transposed(Unpacked<kValue>(warp.row(rows[8 + depth]))));
    for (int half = 0; half < 2; ++half) {
      const Square<float> a =
          Unpacked<kValue>(warp.row(rows[4 + 2 * depth + half]));
      std::array<Eight, kSide> product = {};
      for (int k = 0; k < kSide; ++k) {
#pragma GCC unroll 8
        for (int m = 0; m < kSide; ++m) product[m] += a[m][k] * b[k];
      }
      const auto terms =
          std::bit_cast<std::array<float, kSide * kSide>>(product);
      for (int i = 0; i < kSide * kSide; ++i) {
        sums[half][i] = AddTruncating(sums[half][i], terms[i]);
      }
    }
  }
  for (int half = 0; half < 2; ++half) {
    uint32_t* const even = warp.row(rows[2 * half]);
    uint32_t* const odd = warp.row(rows[1 + 2 * half]);
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane) {
      WriteLane(even, lane, sums[half][2 * lane]);
      WriteLane(odd, lane, sums[half][2 * lane + 1]);
    }
  }
}

}  // namespace

void DecodeMatrixLoad(Decoder& decoder) {
  for (const char* const modifier : {"sync", "aligned", "m8n8", "b16"}) {
    decoder.Require(modifier);
  }
  if (TakeSpace(decoder) != Space::kShared) decoder.Require("shared");
  const std::string_view count = decoder.TakeAny({"x1", "x2", "x4"});
  std::vector<Row> rows = {kNoRow};
  for (const Operand& out :
       decoder.TakeList(count.empty() ? 0 : count[1] - '0')) {
    rows.push_back(decoder.Output(out, Holding::kWord));
  }
  const Address address = TakeAddress(decoder, Space::kShared);
  rows[0] = address.base;
  decoder.Emit(decoder.Take("trans") ? LoadMatrices<true> : LoadMatrices<false>,
               rows, address.offset);
}

void DecodeMatrixProduct(Decoder& decoder) {
  const std::string form = decoder.TakeRest();
  Handler run = MultiplyMatrices<HalfValue>;
  if (form == ".sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32") {
    run = MultiplyMatrices<BfloatValue>;
  } else if (form != ".sync.aligned.m16n8k16.row.col.f32.f16.f16.f32") {
    decoder.Fail("unknown instruction mma" + form);
  }
  std::vector<Row> rows;
  for (const Operand& out : decoder.TakeList(4)) {
    rows.push_back(decoder.Output(out, Holding::kWord));
  }
  for (const int count : {4, 2, 4}) {
    for (const Operand& input : decoder.TakeList(count)) {
      rows.push_back(decoder.Input(input, Holding::kSingle));
    }
  }
  decoder.Emit(run, rows);
}

}  // namespace lockstep::simulator
