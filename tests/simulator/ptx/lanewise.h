#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_LANEWISE_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_LANEWISE_H_

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "tests/simulator/ptx/warp.h"

// Turns a function of scalars into an instruction that runs it on each lane.
namespace lockstep::simulator {

// How an operand is held, and how a literal is read for it.
enum class Holding { kWord, kTwoWords, kSingle, kDouble, kPredicate };

// Its instruction has the result in rows[0], and the inputs after it.
struct Operation {
  Handler run = nullptr;
  int input_count = 0;
  Holding result = Holding::kWord;
  std::array<Holding, 4> inputs = {};
};

template <typename T>
constexpr Holding HoldingOf() {
  if (std::is_same_v<T, bool>) return Holding::kPredicate;
  if (std::is_same_v<T, float>) return Holding::kSingle;
  if (std::is_same_v<T, double>) return Holding::kDouble;
  return sizeof(T) == 8 ? Holding::kTwoWords : Holding::kWord;
}

template <typename T>
[[gnu::always_inline]] inline T ReadLane(const uint32_t* row, int lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(row[lane] | uint64_t{row[kLanes + lane]} << 32);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(row[lane]);
  } else {
    return static_cast<T>(row[lane]);
  }
}

template <typename T>
[[gnu::always_inline]] inline void WriteLane(uint32_t* row, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    row[lane] = std::bit_cast<uint64_t>(value);
    row[kLanes + lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    row[lane] = std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    row[lane] = value ? ~0U : 0;
  } else {
    row[lane] = value;
  }
}

template <typename Call>
struct LanewiseHandler;

template <typename Function, typename Result, typename... Inputs>
struct LanewiseHandler<Result (Function::*)(Inputs...) const> {
  template <size_t... kIndex>
  static void Run(const Instruction& instruction, Warp& warp) {
    const bool whole = warp.enabled() == kEveryLane;
    const Row result = instruction.rows[0];
    uint32_t* const out = warp.row(whole ? result : Row{kScratchRows});
    const std::array in = {warp.row(instruction.rows[kIndex + 1])...};
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane) {
      WriteLane(out, lane, Function()(ReadLane<Inputs>(in[kIndex], lane)...));
    }
    if (whole) return;
    warp.Write(result, out);
    if (sizeof(Result) == 8) warp.Write(result + 1, out + kLanes);
  }

  template <size_t... kIndex>
  static constexpr Operation Describe(std::index_sequence<kIndex...> /*all*/) {
    return {Run<kIndex...>,
            sizeof...(Inputs),
            HoldingOf<Result>(),
            {HoldingOf<Inputs>()...}};
  }

  static constexpr Operation kOperation =
      Describe(std::index_sequence_for<Inputs...>());
};

// The lambda also gets the stale values of disabled lanes, and must not trap.
template <typename Lambda>
constexpr const Operation& Lanewise(Lambda /*function*/) {
  return LanewiseHandler<decltype(&Lambda::operator())>::kOperation;
}

// Operations by their spelling in PTX, such as "mul.lo.s32".
class Operations {
 public:
  // Those of the files *_instructions.cc.
  static const Operations& All();

  // `types` are the suffixes that it is spelled with, parted by spaces.
  void Add(const char* name, const char* types, const Operation& operation);
  template <typename Lambda>
  void Add(const char* name, const char* types, Lambda function) {
    Add(name, types, Lanewise(function));
  }

  const Operation* Find(std::string_view spelling) const;

 private:
  std::unordered_map<std::string, const Operation*> operations_;
};

void AddIntegerOperations(Operations& operations);
void AddRealOperations(Operations& operations);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_LANEWISE_H_
